"""The encoder and the judge behind one door, loaded once in a process."""

import threading
from collections.abc import Callable, Sequence
from functools import cache, wraps
from pathlib import Path
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor

from .encoder import Encoder, Reading
from .hardware import Hardware
from .hub import JUDGE
from .judge import Scores, Sentences, adapted_judge
from .matching import EntityMatch, SentenceMatch, match_entities, match_sentences
from .saved import ADAPTER, WEIGHTS
from .transformer import Deberta

Stories = tuple[Sentences, Sentences]
P = ParamSpec("P")
T = TypeVar("T")


class Observation(NamedTuple):
    inputs: Tensor
    """The row that the heads weigh."""
    scores: Scores


def _alone(
    method: Callable[Concatenate["EmbeddedModel", P], T],
) -> Callable[Concatenate["EmbeddedModel", P], T]:
    """One call at a time: each already uses every core, and they share the encoder's memory."""

    @wraps(method)
    def locked(self: "EmbeddedModel", /, *arguments: P.args, **options: P.kwargs) -> T:
        with self.lock, torch.no_grad():
            return method(self, *arguments, **options)

    return locked


class EmbeddedModel:
    def __init__(self, adapter: Path, hardware: Hardware) -> None:
        self.hardware, self.lock = hardware, threading.Lock()
        self._encoder = Encoder(hardware)
        self._judge = adapted_judge(Deberta(JUDGE, hardware), load_file(adapter))

    @_alone
    def match_entities(self, pairs: Sequence[Stories]) -> list[EntityMatch]:
        return [match_entities(*readings) for readings in self._read(pairs)]

    @_alone
    def match_sentences(self, pairs: Sequence[Stories]) -> list[SentenceMatch]:
        return [match_sentences(*readings) for readings in self._read(pairs)]

    @_alone
    def judge(self, pairs: Sequence[Stories], features: Sequence[list[float]]) -> list[Observation]:
        """`features` are each pair's entity match's, then its sentence match's."""
        return [
            Observation(torch.cat([scores.logits, torch.tensor(own), scores.state]), scores)
            for scores, own in zip(self._judge.weigh(pairs), features, strict=True)
        ]

    def inputs(self, pairs: Sequence[Stories]) -> Tensor:
        """The three steps without their evidence, for fitting the heads."""
        matches = zip(self.match_entities(pairs), self.match_sentences(pairs), strict=True)
        features = [entities.features + links.features for entities, links in matches]
        return torch.stack([each.inputs for each in self.judge(pairs, features)])

    def _read(self, pairs: Sequence[Stories]) -> list[tuple[Reading, Reading]]:
        readings = self._encoder.read([story for pair in pairs for story in pair])
        return list(zip(readings[::2], readings[1::2], strict=True))


@cache
def shipped_model() -> EmbeddedModel:
    return EmbeddedModel(WEIGHTS / ADAPTER, Hardware.best())
