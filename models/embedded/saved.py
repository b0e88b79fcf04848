"""The file that holds what was learnt on top of the judge: the shipped one, or one from `fit`."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from a3e.errors import A3EError, RowError
from a3e.jsontext import digest
from a3e.schema import Pair
from a3e.store import replacing

WEIGHTS = Path(__file__).parent / "weights"
ADAPTER, HEADS = "adapter.safetensors", "heads.safetensors"
INPUTS = 779

_SHAPES = {"weights": (INPUTS, 3), "bias": (3,), "sure_from": (), "adapter": (32,)}


@dataclass(frozen=True)
class Saved:
    weights: NDArray[np.float32]
    bias: NDArray[np.float32]
    sure_from: float
    trained: frozenset[int]
    """A hash of each pair that was learnt from; the stories themselves are not kept."""
    adapter: bytes
    """The hash of the judge's adapter, without which the weights mean nothing."""

    @property
    def digest(self) -> str:
        return digest(self.weights.tolist(), self.bias.tolist(), self.sure_from, self.adapter.hex())

    def write(self, path: Path) -> None:
        arrays = {
            "weights": np.ascontiguousarray(self.weights),
            "bias": self.bias,
            "sure_from": np.array(self.sure_from),
            "trained": np.array(sorted(self.trained), np.uint64),
            "adapter": np.frombuffer(self.adapter, np.uint8),
        }
        with replacing(path) as draft:
            draft.write_bytes(safetensors.numpy.save(arrays))


def read_saved(path: str | os.PathLike[str] | None = None) -> Saved:
    """The fitted model at `path`, or else the shipped one."""
    file = Path(path) if path else WEIGHTS / HEADS
    try:
        status = file.stat()
        saved = _read(file.resolve(), status.st_ino, status.st_mtime_ns)
    except OSError as error:
        cause = error.strerror or error
        raise A3EError(f"Cannot read the embedded model {file}: {cause}.") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise A3EError(f"{file} is not a model made by `a3e fit`, or it is damaged.") from error
    if saved.adapter != adapter_hash(WEIGHTS / ADAPTER):
        raise A3EError(f"{file} was fitted to another version of the embedded model. Fit it again.")
    return saved


@lru_cache(maxsize=8)
def _read(path: Path, *version: int) -> Saved:
    """`version` makes a rewritten file miss the cache."""
    arrays = safetensors.numpy.load(path.read_bytes())
    weights, bias = (arrays[name].astype(np.float32) for name in ("weights", "bias"))
    sure_from = float(arrays["sure_from"])
    misshapen = any(arrays[name].shape != shape for name, shape in _SHAPES.items())
    if misshapen or not np.isfinite(weights.sum() + bias.sum()) or np.isnan(sure_from):
        raise ValueError("the arrays have other shapes, or hold what is not a number")
    trained = frozenset(arrays["trained"].tolist())
    return Saved(weights, bias, sure_from, trained, arrays["adapter"].tobytes())


@cache
def adapter_hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def pair_hash(pair: Pair) -> int:
    """The same in both directions and in any letter case."""
    return int(digest(sorted(story.casefold() for story in pair))[:16], 16)


def trained_on(base: str, target: str, path: str | os.PathLike[str] | None = None) -> bool:
    """Whether the shipped model, or the fitted one at `path`, learnt from this pair."""
    trained = read_saved(path).trained
    try:
        return pair_hash(Pair.of(base, target)) in trained
    except RowError:
        return False
