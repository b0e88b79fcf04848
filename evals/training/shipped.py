"""The whole training of the shipped model: two adapters, then the heads on top of them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from safetensors.torch import load_file, save
from torch import Tensor

from a3e.models.embedded.entities import Array
from a3e.models.embedded.fitted import INPUTS, FittedModel, Heads, adapter_file, pair_hash
from a3e.models.embedded.hub import BASES
from a3e.models.embedded.model import align_all, load_encoder
from a3e.store.outputs import replacing

from .corpus import Group
from .figures import TestSet
from .mixture import Mixture
from .public import Row, public_contrasts
from .regression import Features, refit
from .sampling import examples
from .tuning import measure_ranges, tune

RELEASED = bytes.fromhex("a5c309d8f477dc218dc92a97f26f897650f8a3cd280caa092f3d1fd9965955f3")
"""The hash of release 0.1.0's adapter, from which the English one goes on."""
_REVIEW_THRESHOLD, _FEATURE_PENALTY = 0.85, 30.0
_CONTRASTS_FOR_RANGES, _READOUT_TOKENS = 50, 60_000
_CALIBRATION_WEIGHTS = {"arn-clear": 2.5, "parallelparc-silver": 0.5}
"""How much a row counts. The silver set is easy, and stories by people are scarce."""


class Recipe(NamedTuple):
    tokens: int
    shares: Mapping[str, float]
    """How much of the text comes from each brief or public set."""
    calibration_shares: Mapping[str, float]
    calibration_contrasts: int


_ENGLISH = (
    {"marked-short": 14, "marked-tales": 10, "retellings": 8, "generated": 8, "families": 12}
    | {"anecdotes": 13, "lessons": 20, "morals": 3.5, "sayings": 7}
    | {
        "parallelparc-silver": 1.5,
        "parallelparc-voted": 1.2,
        "storyanalogy": 0.8,
        "analobench": 0.6,
    }
)
_MULTILINGUAL = {
    "languages": 42,
    "families": 25,
    "marked-short": 11,
    "marked-tales": 4,
    "retellings": 4,
} | {"anecdotes": 8, "sayings": 3, "generated": 3}
RECIPES = {
    "english": Recipe(4_850_000, _ENGLISH, _ENGLISH, 300),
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
        adapter = train_adapter(name, data, folder, scale)
        heads[name] = train_heads(name, adapter, data, folder, scale)
    FittedModel(heads, frozenset(trained_hashes(data))).write(folder / "heads.safetensors")


def train_adapter(name: str, data: TrainingData, folder: Path, scale: float) -> bytes:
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
    return save_adapter(weights | measure_ranges(base, weights, sample), folder)


def save_adapter(weights: Mapping[str, Tensor], folder: Path) -> bytes:
    content = save({name: each.half().contiguous() for name, each in weights.items()})
    adapter = hashlib.sha256(content).digest()
    with replacing(adapter_file(adapter, folder)) as draft:
        draft.write_bytes(content)
    return adapter


def train_heads(name: str, adapter: bytes, data: TrainingData, folder: Path, scale: float) -> Heads:
    rows = list(calibration_rows(name, data, scale))
    encoder = load_encoder(BASES[name], adapter_file(adapter, folder))
    aligned = align_all(encoder, [row.example.stories for row in rows])
    return fit_heads(rows, [each.inputs for each in aligned], adapter)


def fit_heads(rows: Sequence[Row], inputs: Sequence[Array], adapter: bytes) -> Heads:
    """The heads start from the network's own log-odds, and stay near them."""
    features = Features.of(inputs, (row.example.truth for row in rows), [r.group for r in rows])
    weights = np.array([_CALIBRATION_WEIGHTS.get(row.source, 1) for row in rows])
    identity = np.eye(INPUTS, 3, dtype=np.float32), np.zeros(3, np.float32)
    start = Heads(*identity, _REVIEW_THRESHOLD, adapter)
    return refit(start, features, weights=weights, feature_penalty=_FEATURE_PENALTY)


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
