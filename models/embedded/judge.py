"""The entailment model that reads two stories together and scores every sentence."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import ceil, log
from typing import NamedTuple, Self

import torch
from tokenizers import Encoding
from torch import Tensor

from .hub import JUDGE
from .reading import Reading, Sentences, Stories
from .transformer import LONGEST, Deberta

ENTITIES, EVENTS, CAUSES = range(3)

_START, _END, _UNKNOWN = 1, 2, 3
_ROOM = LONGEST - 5
_CLEAR = 3.0
"""Log-odds that a second reading seldom overturns."""
_ALIGNING_LAYERS = slice(4, 9, 2)
"""Where corresponding words look most alike. The layers above turn to the verdict."""


class Window(NamedTuple):
    """What the model reads at once: both stories, or a corresponding part of each."""

    ids: list[int]
    owners: list[int]
    """Each token's sentence, counted from 1 through the base, then the target. Markers have 0."""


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


class _Read(NamedTuple):
    """A window's three scores and aligning state for each token, and its mean last state."""

    scores: Tensor
    aligning: Tensor
    state: Tensor


class Judge:
    def __init__(self, network: Deberta, readout: Tensor) -> None:
        self._network = network
        self._readout = readout.to(network.hardware.device, torch.float32)
        self._tokenizer = JUDGE.tokenizer()

    def weigh(self, pairs: Sequence[Stories]) -> list[tuple[Scores, tuple[Reading, Reading]]]:
        """Close calls are read in both orders. Which story is the base changes no score."""
        backwards = [base > target for base, target in pairs]
        parts = list(map(self.windows, pairs, backwards))
        reads = self._read_all(parts)
        scores = list(map(_pool, parts, reads))
        close = [index for index, each in enumerate(scores) if each.is_close_call]
        turned = [self.windows(pairs[index], not backwards[index]) for index in close]
        for index, again in zip(close, map(_pool, turned, self._read_all(turned)), strict=True):
            scores[index] = scores[index].averaged(again)
        return list(zip(scores, map(self._readings, pairs, parts, reads), strict=True))

    def score_at_once(self, parts: Sequence[list[Window]]) -> list[Scores]:
        """One pass whatever the lengths, for a trainer that makes its own batches."""
        windows = [window for part in parts for window in part]
        width = ceil(max(len(window.ids) for window in windows) / 8) * 8
        return list(map(_pool, parts, _regroup(iter(self._read(windows, width)), parts)))

    def windows(self, stories: Stories, backwards: bool) -> list[Window]:
        """Stories too long for one window are cut into equally many parts; nothing is dropped."""
        base, target = self._tokens(stories[0], 1), self._tokens(stories[1], 1 + len(stories[0]))
        first, second = (target, base) if backwards else (base, target)
        count = ceil((len(first) + len(second)) / _ROOM)
        joined = [
            [(_START, 0), *one, (_END, 0), *other, (_END, 0)]
            for one, other in zip(_cut(first, count), _cut(second, count), strict=True)
        ]
        return [Window([token for token, _ in each], [at for _, at in each]) for each in joined]

    def _read_all(self, parts: Sequence[list[Window]]) -> list[list[_Read]]:
        windows = [window for part in parts for window in part]
        read: dict[int, _Read] = {}
        for batch, width in self._network.hardware.batches([len(each.ids) for each in windows]):
            read.update(zip(batch, self._read([windows[i] for i in batch], width), strict=True))
        return _regroup((read[index] for index in range(len(windows))), parts)

    def _read(self, windows: Sequence[Window], width: int) -> list[_Read]:
        layers = self._network([window.ids for window in windows], width)
        last, sizes = layers[-1].float(), [len(window.ids) for window in windows]
        lengths = torch.tensor(sizes)[:, None]
        shares = ((torch.arange(width) < lengths) / lengths).to(last.device)
        scores = (last @ self._readout[:-1] + self._readout[-1]).cpu()
        means = (shares[:, None] @ last.detach())[:, 0].cpu()
        aligning = torch.stack(layers[_ALIGNING_LAYERS]).detach().sum(0).cpu()
        return [_Read(scores[i, :n], aligning[i, :n], means[i]) for i, n in enumerate(sizes)]

    def _readings(
        self, stories: Stories, windows: list[Window], reads: list[_Read]
    ) -> tuple[Reading, Reading]:
        (base, target), owners = stories, _owners(windows)
        states = torch.cat([read.aligning for read in reads]).float()[owners.argsort(stable=True)]
        sentences = states.split_with_sizes(owners.bincount().tolist())[1:]
        return (
            Reading.of(base, self._encode(base), sentences[: len(base)]),
            Reading.of(target, self._encode(target), sentences[len(base) :]),
        )

    def _tokens(self, story: Sentences, first: int) -> list[tuple[int, int]]:
        # A sentence of control characters has no tokens, but it still needs a score.
        ids = (each.ids or [_UNKNOWN] for each in self._encode(story))
        return [(token, owner) for owner, tokens in enumerate(ids, first) for token in tokens]

    def _encode(self, story: Sentences) -> list[Encoding]:
        return [self._tokenizer.encode(each, add_special_tokens=False) for each in story]


def adapted_judge(network: Deberta, adapter: Mapping[str, Tensor]) -> Judge:
    """Adds the low-rank adapter into the network's weights, so that it costs nothing in use."""
    for name in (key.removesuffix(".down") for key in adapter if key.endswith(".down")):
        up, down = (adapter[f"{name}.{part}"].to(*network.hardware) for part in ("up", "down"))
        network.weights[f"{name}.weight"] = network.weights[f"{name}.weight"].addmm(up, down)
    return Judge(network, adapter["readout"])


def _pool(windows: list[Window], reads: list[_Read]) -> Scores:
    owners = _owners(windows)
    sizes = owners.bincount()
    sums = torch.zeros(len(sizes), 3).index_add(0, owners, torch.cat([r.scores for r in reads]))
    state = torch.stack([read.state for read in reads]).mean(0)
    return Scores((sums / sizes[:, None])[1:], state, len(windows))


def _owners(windows: list[Window]) -> Tensor:
    return torch.tensor([owner for window in windows for owner in window.owners])


def _regroup(reads: Iterator[_Read], parts: Sequence[list[Window]]) -> list[list[_Read]]:
    return [[next(reads) for _ in windows] for windows in parts]


def _cut(tokens: list[tuple[int, int]], count: int) -> list[list[tuple[int, int]]]:
    edges = [len(tokens) * part // count for part in range(count + 1)]
    return [tokens[start:end] for start, end in pairwise(edges)]
