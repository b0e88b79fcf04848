"""The encoder and the judge behind one door, loaded once in a process."""

import threading
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from .encoder import Encoder
from .hardware import Hardware
from .hub import JUDGE
from .judge import Scores, adapted_judge
from .matching import Links, link_sentences, pair_entities, surface_features
from .memory import Memory
from .reading import Reading, Stories
from .saved import ADAPTER, WEIGHTS
from .transformer import Deberta

_PAIRS_REMEMBERED = 8192
_CHARACTERS_AT_ONCE = 500_000
"""Bounds the token states held in memory when a batch is all long stories."""


class Comparison(NamedTuple):
    entities: list[tuple[str, str]]
    links: Links
    scores: Scores
    inputs: Tensor
    """The row that the heads weigh."""


class EmbeddedModel:
    def __init__(self, adapter: Path, hardware: Hardware) -> None:
        self.hardware, self._lock = hardware, threading.Lock()
        self._encoder = Encoder(hardware)
        self._judge = adapted_judge(Deberta(JUDGE, hardware), load_file(adapter))
        self._compared = Memory(self._compare, _PAIRS_REMEMBERED)

    def compare(self, pairs: Sequence[Stories]) -> list[Comparison]:
        """Each step of the graph asks for its own part; only the first to ask pays."""
        # One call at a time, because each already uses every core.
        with self._lock, torch.no_grad():
            return self._compared(pairs)

    def _compare(self, pairs: list[Stories]) -> Iterator[Comparison]:
        for share in _shares(pairs):
            alone = self._encoder.read([story for pair in share for story in pair])
            judged = self._judge.weigh(share)
            for base, target, together in zip(alone[::2], alone[1::2], judged, strict=True):
                yield _comparison(surface_features(base, target), *together)


@cache
def shipped_model() -> EmbeddedModel:
    return EmbeddedModel(WEIGHTS / ADAPTER, Hardware.best())


def _comparison(
    surface: list[float], scores: Scores, readings: tuple[Reading, Reading]
) -> Comparison:
    links, linked = link_sentences(*readings)
    inputs = torch.cat([scores.logits, torch.tensor(surface + linked), scores.state])
    return Comparison(pair_entities(*readings), links, scores, inputs)


def _shares(pairs: list[Stories]) -> Iterator[list[Stories]]:
    start = characters = 0
    for end, (base, target) in enumerate(pairs, 1):
        characters += sum(map(len, base + target))
        if characters > _CHARACTERS_AT_ONCE or end == len(pairs):
            yield pairs[start:end]
            start, characters = end, 0
