"""The whole training of the shipped model: two adapters, then the heads on top of them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from a3e.models.embedded.cross_encoder import ENTITIES, CrossEncoder
from a3e.models.embedded.entities import Array
from a3e.models.embedded.fitted import FEATURES, INPUTS, FittedModel, Heads, adapter_file, pair_hash
from a3e.models.embedded.hub import BASES
from a3e.models.embedded.linear import Hardware
from a3e.models.embedded.model import align_all, load_encoder
from a3e.models.embedded.network import Deberta
from a3e.store.outputs import replacing

from .corpus import Group
from .figures import TestSet
from .mixture import Mixture
from .public import ARN, Row, public_contrasts
from .regression import Features, refit
from .sampling import examples
from .tuning import measure_ranges, tune

RELEASED = bytes.fromhex("a5c309d8f477dc218dc92a97f26f897650f8a3cd280caa092f3d1fd9965955f3")
"""The hash of release 0.1.0's adapter, from which the English one goes on."""
_REVIEW_THRESHOLD = 0.9
_UNUSED = ["in order", "like sentences", "shared words", "like words", "like subject"]
_UNUSED += ["linked", "linked * events", "loose * events"]
"""These help on a user's own data, but mislead from one source to another."""
_CONTRASTS_FOR_RANGES, _READOUT_TOKENS, _STYLE_STRIDE = 50, 60_000, 6
_CALIBRATION_WEIGHTS = {ARN: 2, "parallelparc-silver": 0.5}
"""How much a row counts. The silver set is easy, and stories by people are scarce."""


class Recipe(NamedTuple):
    tokens: int
    shares: Mapping[str, float]
    """How much of the text comes from each brief or public set."""
    calibration_shares: Mapping[str, float]
    calibration_contrasts: int
    near_miss_weight: float = 1
    """Passing a near miss as an analogy is the worse error, so near misses may count for more."""
    entities_shift: float = 0
    """Added to the log-odds that entities match, which the corpus's loose settings raise."""


_ENGLISH: dict[str, float]
_ENGLISH = {"marked-short": 15, "marked-tales": 12, "retellings": 7, "generated": 8, "families": 17}
_ENGLISH |= {"anecdotes": 14, "lessons": 10, "morals": 2, "sayings": 8, "analobench": 0.6}
_ENGLISH |= {"parallelparc-silver": 1.7, "parallelparc-voted": 1.2, "storyanalogy": 0.8}
_MULTILINGUAL = {"languages": 42, "families": 25, "marked-short": 11, "marked-tales": 4}
_MULTILINGUAL |= {"retellings": 4, "anecdotes": 8, "sayings": 3, "generated": 3}
RECIPES = {
    "english": Recipe(4_500_000, _ENGLISH, _ENGLISH | {"families": 60}, 350, 2.5, -1.25),
    "multilingual": Recipe(3_000_000, _MULTILINGUAL, {"languages": 1}, 150),
}


class TrainingData(NamedTuple):
    groups: Sequence[Group]
    public: Sequence[Row]
    calibration: TestSet
    """Pairs from another source than the groups, on which no adapter is tuned."""


def train(data: TrainingData, folder: Path, scale: float = 1) -> None:
    """Write the weights to `folder`, where progress is saved too. `scale` shortens every stage."""
    heads = {}
    for name in RECIPES:
        rows = list(calibration_rows(name, data, scale))
        adapter = train_adapter(name, data, rows, folder, scale)
        encoder = load_encoder(BASES[name], adapter_file(adapter, folder))
        aligned = align_all(encoder, [row.example.stories for row in rows])
        heads[name] = fit_heads(RECIPES[name], rows, [each.inputs for each in aligned], adapter)
    FittedModel(heads, frozenset(trained_hashes(data))).write(folder / "heads.safetensors")


def train_adapter(
    name: str, data: TrainingData, rows: Sequence[Row], folder: Path, scale: float
) -> bytes:
    """Returns the adapter's hash. New readouts are learnt first, lest they upset the rest."""
    base, (tokens, shares, *_) = BASES[name], RECIPES[name]
    seen = [group for group in data.groups if not group.held_out]
    draw = Mixture(shares, seen, public_contrasts(data.public))
    count = max(2, int(_CONTRASTS_FOR_RANGES * scale))
    sample = [each.stories for seed in range(count) for each in draw(Random(seed))]
    weights = load_file(adapter_file(RELEASED)) if name == "english" else {}
    if not weights:
        weights = measure_ranges(base, weights, sample)
        weights = tune(
            base, weights, draw, int(_READOUT_TOKENS * scale), folder / "readouts.pt", True
        )
    weights = tune(base, weights, draw, int(tokens * scale), folder / f"{name}.pt")
    weights |= measure_ranges(base, weights, sample)
    if any(row.source == ARN for row in rows):
        encoder = CrossEncoder(Deberta(base, Hardware.best(), weights), base.tokenizer(), weights)
        # With no other one-line stories by people to learn from, it would take those for ARN's.
        rows = [*rows, *[row for row in data.public if row.use == "train"][::_STYLE_STRIDE]]
        weights["style"] = fit_style(rows, [_mean_state(encoder, row) for row in rows])
    return save_adapter(weights, folder)


def _mean_state(encoder: CrossEncoder, row: Row) -> Tensor:
    (read,) = encoder.read([encoder.tokenize(row.example.stories, False)])
    return read.aligning.mean(0)


def fit_style(rows: Sequence[Row], states: Sequence[Tensor]) -> Tensor:
    """A logistic regression that tells ARN's stories, which people wrote, from the others."""
    inputs = torch.stack(list(states))
    mean, scale = inputs.mean(0), inputs.std(0)
    regression = LogisticRegression(C=0.01, class_weight="balanced", max_iter=300)
    regression.fit((inputs - mean) / scale, [row.source == ARN for row in rows])
    weights = torch.tensor(regression.coef_[0]).float() / scale
    # Steep, so that it acts as a switch and adds no noise to the order of a story's candidates.
    return 4 * torch.cat([weights, torch.tensor(regression.intercept_).float() - mean @ weights])


def save_adapter(weights: Mapping[str, Tensor], folder: Path) -> bytes:
    content = save({name: each.half().contiguous() for name, each in weights.items()})
    adapter = hashlib.sha256(content).digest()
    with replacing(adapter_file(adapter, folder)) as draft:
        draft.write_bytes(content)
    return adapter


def fit_heads(
    recipe: Recipe, rows: Sequence[Row], inputs: Sequence[Array], adapter: bytes
) -> Heads:
    """The heads start from the network's own log-odds, and stay near them."""
    truths, groups = (row.example.truth for row in rows), [row.group for row in rows]
    weights = [_weight(row, recipe) for row in rows]
    features = Features.of(inputs, truths, groups, weights)
    identity = np.eye(INPUTS, 3, dtype=np.float32), np.zeros(3, np.float32)
    start = Heads(*identity, _REVIEW_THRESHOLD, adapter)
    penalties = np.where(np.isin(FEATURES, _UNUSED), np.inf, 5)
    heads = refit(start, features, feature_penalty=penalties)
    heads.bias[ENTITIES] += recipe.entities_shift
    # Loose stories have weights of their own, which need no shift.
    heads.weights[FEATURES.index("loose"), ENTITIES] -= recipe.entities_shift
    return heads


def _weight(row: Row, recipe: Recipe) -> float:
    is_near_miss = row.example.truth.events is not False and not row.example.truth.causes
    return _CALIBRATION_WEIGHTS.get(row.source, 1) * (
        recipe.near_miss_weight if is_near_miss else 1
    )


def calibration_rows(name: str, data: TrainingData, scale: float) -> Iterator[Row]:
    """The network is too sure of what it has seen, so the heads are fitted on other pairs."""
    recipe = RECIPES[name]
    draw = Mixture(recipe.calibration_shares, [each for each in data.groups if each.held_out], {})
    for seed in range(max(2, int(recipe.calibration_contrasts * scale))):
        yield from (Row("corpus", "calibration", "", each) for each in draw(Random(seed)))
    yield from (Row("left-out", "calibration", "", each) for _, each in data.calibration)
    if name == "english":
        yield from (row for row in data.public if row.use == "calibration")


def trained_hashes(data: TrainingData) -> Iterator[int]:
    learnt = [group for group in data.groups if not group.brief.startswith("test-")]
    for group in learnt:
        yield from (pair_hash(each.pair) for each in examples(group))
    yield from (pair_hash(row.example.pair) for row in data.public if row.use != "test")
