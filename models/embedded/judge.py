"""The entailment model that reads two stories together and scores every sentence."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import ceil, log
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .hub import JUDGE
from .transformer import LONGEST, Deberta

Sentences = Sequence[str]
ENTITIES, EVENTS, CAUSES = range(3)

_Read = tuple[Tensor, Tensor]
"""A window's three scores for each token, and its mean token state."""
_START, _END, _UNKNOWN = 1, 2, 3
_ROOM = LONGEST - 5
_CLEAR = 3.0
"""Log-odds that a second reading seldom overturns."""


class Window(NamedTuple):
    """What the model reads at once: both stories, or a corresponding part of each."""

    ids: list[int]
    owners: list[int]
    """Each token's sentence, counted through both stories from 1. Markers have 0."""


class Scores(NamedTuple):
    sentences: Tensor
    """For each sentence, base first: the log-odds that entities, events and causes match."""
    state: Tensor
    """The mean token state, in which `fit` looks for what a user's labels add."""
    windows: int

    @property
    def logits(self) -> Tensor:
        """One broken link breaks a chain of causes, so that score is a soft minimum."""
        weakest = log(len(self.sentences)) - torch.logsumexp(-self.sentences[:, CAUSES:], 0)
        return torch.cat([self.sentences[:, :CAUSES].mean(0), weakest])

    @property
    def is_close_call(self) -> bool:
        _, events, causes = self.logits.tolist()
        return bool(events > -_CLEAR and abs(causes) < _CLEAR)

    def averaged(self, other: Self) -> Self:
        sentences, state = self.sentences + other.sentences, self.state + other.state
        return self._replace(sentences=sentences / 2, state=state / 2)


class Judge:
    def __init__(self, network: Deberta, readout: Tensor) -> None:
        self._network = network
        self._readout = readout.to(network.hardware.device, torch.float32)
        self._tokenizer = JUDGE.tokenizer()

    def weigh(self, pairs: Sequence[tuple[Sentences, Sentences]]) -> list[Scores]:
        """Close calls are read in both directions. Which story is the base changes nothing."""
        backwards = [list(base) > list(target) for base, target in pairs]
        first = self._directed(pairs, backwards)
        close = [index for index, scores in enumerate(first) if scores.is_close_call]
        again = self._directed([pairs[i] for i in close], [not backwards[i] for i in close])
        for index, second in zip(close, again, strict=True):
            first[index] = first[index].averaged(second)
        return first

    def _directed(
        self, pairs: Sequence[tuple[Sentences, Sentences]], backwards: list[bool]
    ) -> list[Scores]:
        turned = list(zip(pairs, backwards, strict=True))
        scores = self.score([(b, a) if back else (a, b) for (a, b), back in turned])
        return [
            each._replace(sentences=each.sentences.roll(len(base) * back, 0))
            for each, ((base, _), back) in zip(scores, turned, strict=True)
        ]

    def score(self, pairs: Sequence[tuple[Sentences, Sentences]]) -> list[Scores]:
        parts = [self.windows(*pair) for pair in pairs]
        windows = [window for part in parts for window in part]
        read: dict[int, _Read] = {}
        for batch, width in self._network.hardware.batches([len(each.ids) for each in windows]):
            read.update(zip(batch, self._read([windows[i] for i in batch], width), strict=True))
        return _pool_all(parts, (read[index] for index in range(len(windows))))

    def score_at_once(self, parts: Sequence[list[Window]]) -> list[Scores]:
        """One pass whatever the lengths, for a trainer that makes its own batches."""
        windows = [window for part in parts for window in part]
        width = -(-max(len(window.ids) for window in windows) // 8) * 8
        return _pool_all(parts, iter(self._read(windows, width)))

    def windows(self, base: Sentences, target: Sentences) -> list[Window]:
        """Stories too long for one window are cut into equally many parts; nothing is dropped."""
        first, second = self._tokens(base, 1), self._tokens(target, 1 + len(base))
        count = ceil((len(first) + len(second)) / _ROOM)
        joined = [
            [(_START, 0), *one, (_END, 0), *other, (_END, 0)]
            for one, other in zip(_cut(first, count), _cut(second, count), strict=True)
        ]
        return [Window([token for token, _ in each], [at for _, at in each]) for each in joined]

    def _read(self, windows: Sequence[Window], width: int) -> list[_Read]:
        states = self._network([window.ids for window in windows], width).float()
        lengths = torch.tensor([[len(window.ids)] for window in windows])
        shares = ((torch.arange(width) < lengths) / lengths).to(states.device)
        scores = (states @ self._readout[:-1] + self._readout[-1]).cpu()
        means = (shares[:, None] @ states.detach())[:, 0].cpu()
        return [(scores[row, : len(each.ids)], means[row]) for row, each in enumerate(windows)]

    def _tokens(self, sentences: Sentences, first: int) -> list[tuple[int, int]]:
        encoded = (self._tokenizer.encode(each, add_special_tokens=False) for each in sentences)
        # A sentence of control characters has no tokens, but it still needs a score.
        ids = (each.ids or [_UNKNOWN] for each in encoded)
        return [(token, owner) for owner, tokens in enumerate(ids, first) for token in tokens]


def _pool_all(parts: Sequence[list[Window]], read: Iterator[_Read]) -> list[Scores]:
    return [_pool(windows, [next(read) for _ in windows]) for windows in parts]


def _pool(windows: list[Window], read: list[_Read]) -> Scores:
    owners = torch.tensor([owner for window in windows for owner in window.owners])
    sizes = owners.bincount()
    sums = torch.zeros(len(sizes), 3).index_add(0, owners, torch.cat([each for each, _ in read]))
    state = torch.stack([mean for _, mean in read]).mean(0)
    return Scores((sums / sizes[:, None])[1:], state, len(windows))


def adapted_judge(network: Deberta, adapter: Mapping[str, Tensor]) -> Judge:
    """Adds the low-rank adapter into the network's weights, so that it costs nothing in use."""
    for name in (key.removesuffix(".down") for key in adapter if key.endswith(".down")):
        up, down = (adapter[f"{name}.{part}"].to(*network.hardware) for part in ("up", "down"))
        network.weights[f"{name}.weight"] = network.weights[f"{name}.weight"].addmm(up, down)
    return Judge(network, adapter["readout"])


def _cut(tokens: list[tuple[int, int]], count: int) -> list[list[tuple[int, int]]]:
    edges = [len(tokens) * part // count for part in range(count + 1)]
    return [tokens[start:end] for start, end in pairwise(edges)]
