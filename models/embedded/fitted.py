"""The file of heads that turn features into labels: the shipped one, or one that `fit` wrote."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from a3e.errors import A3EError, RowError
from a3e.jsontext import digest
from a3e.schema import Label, Pair
from a3e.store.outputs import replacing

WEIGHTS = Path(__file__).parent / "weights"
SHIPPED = WEIGHTS / "heads.safetensors"
FEATURES = (
    *("entities", "events", "causes", "misplaced mention", "role conflict"),
    *("linked", "linked * events", "linked * causes", "length", "length * causes"),
    *("in order", "like sentences", "shared words", "like words", "like subject"),
    *("informal", "informal * entities", "informal * events", "informal * causes"),
    *("informal * same proverb", "one-line", "one-line * same proverb", "loose", "loose * causes"),
    *("process", "process * events"),
)
READERS = ("english", "multilingual")
INPUTS = len(FEATURES) + 768

LABELS = tuple(Label)
SIGNS = np.array([label.judgements for label in LABELS], np.float32) * 2 - 1
# Causes are judged given that the events match, so they count only for labels where those do.
COUNTED = np.array([(1, 1, label.judgements.events_similar) for label in LABELS], np.float32)

Arrays = Mapping[str, NDArray[Any]]


class Heads(NamedTuple):
    """A logistic regression for each of the three judgements, on one adapter's features."""

    weights: NDArray[np.float32]
    bias: NDArray[np.float32]
    review_threshold: float
    """A label with a lower probability needs review."""
    adapter: bytes
    """The adapter's hash."""

    def logits(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        return inputs @ self.weights + self.bias


@dataclass(frozen=True)
class FittedModel:
    heads: Mapping[str, Heads]
    """For each of READERS, the two cross-encoders."""
    trained: frozenset[int]
    """A hash of each pair that was learnt from; the stories themselves are not kept."""

    @property
    def digest(self) -> str:
        return digest({name: each.tobytes().hex() for name, each in self._arrays().items()})

    def to_bytes(self) -> bytes:
        trained = np.array(sorted(self.trained), np.uint64)
        return safetensors.numpy.save({**self._arrays(), "trained": trained})

    def write(self, path: Path) -> None:
        with replacing(path) as draft:
            draft.write_bytes(self.to_bytes())

    def _arrays(self) -> Arrays:
        return {
            f"{name}.{field}": np.array(
                bytearray(value) if field == "adapter" else value, order="C"
            )
            for name, heads in sorted(self.heads.items())
            for field, value in heads._asdict().items()
        }


def label_probabilities(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """A column for each of LABELS, from the log-odds for entities, events and causes."""
    losses = np.logaddexp(0, -logits[..., None, :] * SIGNS)
    return np.asarray(np.exp(-(losses * COUNTED).sum(-1)))


def adapter_file(adapter: bytes, folder: Path = WEIGHTS) -> Path:
    return folder / f"adapter-{adapter.hex()[:12]}.safetensors"


def read_fitted(path: str | os.PathLike[str] | None = None) -> FittedModel:
    """The fitted model at `path`, or else the shipped one."""
    file = Path(path) if path else SHIPPED
    try:
        status = file.stat()
        fitted = _read(file.absolute(), status.st_ino, status.st_mtime_ns)
    except OSError as error:
        cause = error.strerror or error
        raise A3EError(f"Cannot read the embedded model {file}: {cause}.") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise A3EError(f"{file} is not a model made by `a3e fit`, or it is damaged.") from error
    if not all(_is_shipped(heads.adapter) for heads in fitted.heads.values()):
        raise A3EError(f"{file} was fitted to another version of the embedded model. Fit it again.")
    return fitted


@cache
def _is_shipped(adapter: bytes) -> bool:
    return adapter_file(adapter).exists()


@lru_cache(maxsize=8)
def _read(path: Path, *version: int) -> FittedModel:
    """`version` makes a rewritten file miss the cache."""
    arrays = safetensors.numpy.load(path.read_bytes())
    trained = frozenset(arrays["trained"].tolist())
    if "sure_from" in arrays:
        arrays = {**safetensors.numpy.load_file(SHIPPED), **_migrated(arrays)}
    return FittedModel({name: _heads(arrays, name) for name in READERS}, trained)


def _heads(arrays: Arrays, name: str) -> Heads:
    weights, bias, threshold, adapter = (arrays[f"{name}.{field}"] for field in Heads._fields)
    misshapen = (weights.shape, bias.shape, adapter.shape) != ((INPUTS, 3), (3,), (32,))
    if misshapen or not np.isfinite(weights.sum() + bias.sum()) or np.isnan(float(threshold)):
        raise ValueError("the arrays have other shapes, or hold what is not a number")
    return Heads(
        weights.astype(np.float32), bias.astype(np.float32), float(threshold), adapter.tobytes()
    )


def _migrated(arrays: Arrays) -> Arrays:
    """Release 0.1.0's heads, on today's features.

    Eight of its features came from a second encoder. A stored regression predicts them from
    today's inputs, so their weights can be spread over those.
    """
    regression = safetensors.numpy.load_file(WEIGHTS / "migration.safetensors")
    judgements, dropped, state = np.split(arrays["weights"], [3, 11])
    kept = np.concatenate([judgements, np.zeros((len(FEATURES) - 3, 3)), state])
    return {
        "english.weights": kept + regression["weights"] @ dropped,
        "english.bias": arrays["bias"] + regression["bias"] @ dropped,
        "english.review_threshold": arrays["sure_from"],
        "english.adapter": arrays["adapter"],
    }


def pair_hash(pair: Pair) -> int:
    """The same in both directions and in any letter case."""
    return int(digest(sorted(story.casefold() for story in pair))[:16], 16)


def trained_on(base: str, target: str, path: str | os.PathLike[str] | None = None) -> bool:
    """Whether the shipped model, or the fitted one at `path`, learnt from this pair."""
    trained = read_fitted(path).trained
    try:
        return pair_hash(Pair.of(base, target)) in trained
    except RowError:
        return False
