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

from a3e.models.embedded.cross_encoder import CAUSES, EVENTS, CrossEncoder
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
from .tuning import Weights, measure_ranges, tune

RELEASED = bytes.fromhex("a5c309d8f477dc218dc92a97f26f897650f8a3cd280caa092f3d1fd9965955f3")
"""The hash of release 0.1.0's adapter, from which the English one goes on."""
_CONTRASTS_FOR_RANGES, _READOUT_TOKENS = 50, 60_000
_USED = (
    ("entities", "events", "informal", "informal * entities"),
    (
        *("events", "causes", "informal", "informal * events", "informal * causes"),
        *("one-line", "one-line * same proverb"),
        *("process", "process * events"),
    ),
    (
        *("causes", "misplaced mention", "loose", "loose * causes"),
        "process",
    ),
)
"""What each head weighs. The rest helps on a user's own data, but misleads between sources."""
_PROVERB_WEIGHT = 3
"""Set, because a fit would lower it to suit the corpus, where the network's verdict suffices."""
_INFORMAL, _INFORMAL_MARGIN = {"proverbs", "sayings", ARN, "analobench"}, 4
"""Informal stories are judged more leniently, so a pair must be plainly so, by these log-odds."""
_PROCESSES = {"generated", "parallelparc-silver", "parallelparc-voted"}
_CALIBRATION_WEIGHTS = {
    ARN: 5,
    "analobench": 0.7,
    "parallelparc-voted": 2,
    "parallelparc-silver": 0.5,
}
_CALIBRATION_WEIGHTS |= {"proverbs": 0.3, "anecdotes": 0.5, "sayings": 0.3, "motives": 0.3}
"""How much a row counts. Stories by people are scarce, and harder than the corpus's."""


class Recipe(NamedTuple):
    tokens: int
    shares: Mapping[str, float]
    """How much of the text comes from each brief or public set."""
    calibration: Mapping[str, int]
    """How many contrasts are drawn from each brief's held-out groups."""
    review_threshold: float = 0.9
    near_miss_weights: tuple[float, float] = (1, 1)
    """Passing a near miss is the worse error. For one in any tale, and for one broken sentence."""
    averaged_with: float = 1
    """As for `tune`."""
    weighs_length: bool = False
    """Not where broken sentences count for more: those stories are short, and would bias it."""


_ENGLISH: dict[str, float]
_ENGLISH = {"marked-short": 14, "marked-tales": 11, "retellings": 5, "generated": 8, "families": 13}
_ENGLISH |= {"motives": 4, "casts": 6, "proverbs": 12, "anecdotes": 10, "lessons": 6, "morals": 1}
_ENGLISH |= {"sayings": 6, "analobench": 0.5, "storyanalogy": 0.8}
_ENGLISH |= {"parallelparc-silver": 1.5, "parallelparc-voted": 1.2}
_MULTILINGUAL = {"languages": 38, "world-tales": 8, "families": 21, "marked-short": 14}
_MULTILINGUAL |= {"marked-tales": 6, "retellings": 3, "anecdotes": 5, "sayings": 2, "generated": 3}
_ENGLISH_CALIBRATION = {"proverbs": 70, "anecdotes": 25, "sayings": 30, "generated": 30}
_ENGLISH_CALIBRATION |= {"families": 40, "motives": 25, "casts": 70}
_ENGLISH_CALIBRATION |= {"marked-short": 70, "marked-tales": 30}
RECIPES = {
    "english": Recipe(
        9_300_000,
        _ENGLISH,
        _ENGLISH_CALIBRATION,
        review_threshold=0.83,
        near_miss_weights=(1.5, 4.5),
        averaged_with=0.72,
    ),
    "multilingual": Recipe(
        5_200_000,
        _MULTILINGUAL,
        {"languages": 90, "world-tales": 90},
        averaged_with=0.8,
        weighs_length=True,
    ),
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
        weights = train_adapter(name, data, folder, scale)
        rows = list(calibration_rows(name, data, scale))
        encoder = CrossEncoder(
            Deberta(BASES[name], Hardware.best(), weights), BASES[name].tokenizer(), weights
        )
        weights["styles"] = fit_styles(rows, [_mean_state(encoder, row) for row in rows])
        adapter = save_adapter(weights, folder)
        encoder = load_encoder(BASES[name], adapter_file(adapter, folder))
        aligned = align_all(encoder, [row.example.stories for row in rows])
        heads[name] = fit_heads(RECIPES[name], rows, [each.inputs for each in aligned], adapter)
    FittedModel(heads, frozenset(trained_hashes(data))).write(folder / "heads.safetensors")


def train_adapter(name: str, data: TrainingData, folder: Path, scale: float) -> Weights:
    """New readouts are learnt first, lest they upset the rest."""
    base, recipe = BASES[name], RECIPES[name]
    seen = [group for group in data.groups if not group.held_out]
    draw = Mixture(recipe.shares, seen, public_contrasts(data.public))
    proverbs = sorted({s.proverb for group in data.groups for s in group.stories if s.proverb})
    count = max(2, int(_CONTRASTS_FOR_RANGES * scale))
    sample = [each.stories for seed in range(count) for each in draw(Random(seed))]
    weights = load_file(adapter_file(RELEASED)) if name == "english" else {}
    if not weights:
        weights = measure_ranges(base, weights, sample)
        weights = tune(
            base,
            weights,
            draw,
            proverbs,
            int(_READOUT_TOKENS * scale),
            folder / "readouts.pt",
            readouts_only=True,
        )
    progress, tokens = folder / f"{name}.pt", int(recipe.tokens * scale)
    weights = tune(base, weights, draw, proverbs, tokens, progress, recipe.averaged_with)
    return weights | measure_ranges(base, weights, sample)


def _mean_state(encoder: CrossEncoder, row: Row) -> Tensor:
    (read,) = encoder.read([encoder.tokenize(row.example.stories, False)])
    return read.aligning.mean(0)


def fit_styles(rows: Sequence[Row], states: Sequence[Tensor]) -> Tensor:
    """A logistic regression for `CrossEncoder.styles`, from the rows' sources."""
    styles = [(row.source in _INFORMAL) + 2 * (row.source in _PROCESSES) for row in rows]
    inputs = torch.stack(list(states))
    if len(set(styles)) < 3:
        return torch.tensor([[0.0, 0, 0]] * inputs.shape[1] + [[0, -100, -100]])
    mean, scale = inputs.mean(0), inputs.std(0)
    regression = LogisticRegression(C=0.01, max_iter=300).fit((inputs - mean) / scale, styles)
    weights = torch.tensor(regression.coef_).float().T / scale[:, None]
    # Steep, so that it acts as a switch and adds no noise to the order of a story's candidates.
    readout = 3 * torch.vstack(
        [weights, torch.tensor(regression.intercept_).float() - mean @ weights]
    )
    readout[-1, 1] -= _INFORMAL_MARGIN
    return readout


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
    start = Heads(*identity, recipe.review_threshold, adapter)
    start.weights[FEATURES.index("informal * same proverb"), EVENTS] = _PROVERB_WEIGHT
    free = np.stack([np.isin(FEATURES, each) for each in _USED], 1)
    free[FEATURES.index("length"), CAUSES] = recipe.weighs_length
    return refit(start, features, free=free)


def _weight(row: Row, recipe: Recipe) -> float:
    weight, truth = _CALIBRATION_WEIGHTS.get(row.source, 1), row.example.truth
    if truth.causes or truth.events is False or row.source in {"analobench", *_PROCESSES}:
        return weight
    is_broken = row.source.startswith("marked") and bool(row.example.breaks)
    return weight * recipe.near_miss_weights[is_broken]


def calibration_rows(name: str, data: TrainingData, scale: float) -> Iterator[Row]:
    """The network is too sure of what it has seen, so the heads are fitted on other pairs."""
    held_out = [group for group in data.groups if group.held_out]
    for brief, contrasts in RECIPES[name].calibration.items():
        draw = Mixture({brief: 1}, held_out, {})
        for seed in range(max(2, int(contrasts * scale))):
            yield from (Row(brief, "calibration", "", each) for each in draw(Random(seed)))
    yield from (Row("left-out", "calibration", "", each) for _, each in data.calibration)
    if name == "english":
        yield from (row for row in data.public if row.use == "calibration")


def trained_hashes(data: TrainingData) -> Iterator[int]:
    learnt = [group for group in data.groups if not group.brief.startswith("test-")]
    for group in learnt:
        yield from (pair_hash(each.pair) for each in examples(group))
    yield from (pair_hash(row.example.pair) for row in data.public if row.use != "test")
