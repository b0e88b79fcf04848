"""The cross-encoder, which reads two stories together and gives outputs for every token."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from math import ceil, log
from typing import NamedTuple

import torch
from tokenizers import Encoding, Tokenizer
from torch import Tensor
from torch.nn.functional import normalize

from .network import LONGEST, Deberta

Stories = tuple[tuple[str, ...], tuple[str, ...]]
"""The base's sentences and the target's."""

ENTITIES, EVENTS, CAUSES, MISPLACED = range(4)
"""The columns of `Outputs.scores`. The last is for a mention that has another entity's role."""
OUTSIDE, BEGINS, CONTINUES = range(3)
"""The columns of `Outputs.tags`: a token's place in a mention of an entity."""
EVENT, ENTITY, PARTNER, ROLE = range(4)
"""The vectors in `Outputs.vectors`. They are alike for sentences that tell one event; for mentions
of one entity; for mentions of corresponding entities; and for those with one role in an event."""

SCORE_ROWS, MIDDLE_ROWS, VECTOR_SIZE, POINT_SIZE = 768 + 1, 2 * 768 + 1, 96, 128
POINT_SHARPNESS = 14
_MIDDLE_LAYERS, _ALIGNING_LAYERS = (5, 8), (4, 6, 8)
"""Where corresponding words look most alike. The layers above turn to the verdict."""
_POINT_LAYERS = (7, 8)
_START, _END, _UNKNOWN = 1, 2, 3


class Tokens(NamedTuple):
    """A pair of stories as tokens."""

    stories: Stories
    encodings: list[Encoding]
    """One for each sentence, base first."""
    backwards: bool
    """Whether the target is read first."""

    @property
    def sentences(self) -> list[list[int]]:
        # A sentence of control characters has no tokens, but it still needs a score.
        return [each.ids or [_UNKNOWN] for each in self.encodings]

    @property
    def edges(self) -> list[int]:
        """The row of `Outputs` at which each sentence starts, and at which the last one ends."""
        return [0, *accumulate(max(len(each), 1) for each in self.encodings)]

    @property
    def window_count(self) -> int:
        return ceil(self.edges[-1] / (LONGEST - 5))

    def windows(self) -> list[tuple[list[int], list[int]]]:
        """What the network reads at once: token ids, and each one's row (-1 for a marker).

        Stories too long for one window are cut into equally many parts; nothing is dropped.
        """
        ids = [token for sentence in self.sentences for token in sentence]
        middle = self.edges[len(self.stories[0])]
        stories = [range(middle), range(middle, len(ids))][:: -1 if self.backwards else 1]
        first, second = (_cut(each, self.window_count) for each in stories)
        windows = [[-1, *one, -1, *other, -1] for one, other in zip(first, second, strict=True)]
        return [([_START, *(ids[r] if r >= 0 else _END for r in w[1:])], w) for w in windows]


class Outputs(NamedTuple):
    """All but the last have a row for each token, base first."""

    scores: Tensor
    tags: Tensor
    vectors: Tensor
    points: Tensor
    """Their mean over a story says what point it makes."""
    aligning: Tensor
    """The sum of some middle layers, with no readout."""
    state: Tensor
    """The mean token state, in which `fit` looks for what a user's labels add."""


class CrossEncoder:
    """A network with linear readouts: `scores` on its last layer, the others on earlier ones."""

    def __init__(self, network: Deberta, tokenizer: Tokenizer, readouts: Mapping[str, Tensor]):
        self.network, self._tokenizer = network, tokenizer
        device = network.hardware.device
        self._scores, self._middle = (readouts[n].to(device).float() for n in ("scores", "middle"))
        # Release 0.1.0's adapter has none of the next three.
        self._points = readouts.get("points", torch.zeros(MIDDLE_ROWS, POINT_SIZE)).to(device)
        self._proverbs = readouts.get("proverbs", torch.zeros(1, POINT_SIZE))
        self._styles = readouts.get("styles", torch.zeros(SCORE_ROWS, 3)).float()

    def styles(self, read: Outputs) -> list[float]:
        """The probabilities that a pair reads like tales, everyday stories, or processes."""
        return (read.aligning.mean(0) @ self._styles[:-1] + self._styles[-1]).softmax(0).tolist()

    def same_proverb(self, points: Tensor) -> float:
        """The correlation, over the corpus's proverbs, of how well each fits the two stories."""
        fits = proverb_logits(points, self._proverbs.float()).softmax(1).sqrt()
        return float(torch.dot(*normalize(fits - fits.mean(1, keepdim=True))))

    def tokenize(self, stories: Stories, backwards: bool) -> Tokens:
        encode, sentences = self._tokenizer.encode, stories[0] + stories[1]
        return Tokens(stories, [encode(s, add_special_tokens=False) for s in sentences], backwards)

    def read(self, pairs: Sequence[Tokens]) -> list[Outputs]:
        """Run the network, on batches of like length that fit the hardware."""
        windows = [pair.windows() for pair in pairs]
        texts = [ids for each in windows for ids, _ in each]
        read: dict[int, tuple[Tensor, Tensor]] = {}
        for batch in self.batches(list(map(len, texts))):
            read.update(zip(batch, self._forward([texts[i] for i in batch]), strict=True))
        results = (read[index] for index in range(len(texts)))
        return [_join([rows for _, rows in w], [next(results) for _ in w]) for w in windows]

    def batches(self, lengths: Sequence[int]) -> list[list[int]]:
        """The indexes of texts of like length. The longest go first, so threads end together."""
        room, batches = self.network.hardware.tokens_per_batch(), list[list[int]]()
        used = room
        for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
            if used >= room:
                batches.append([])
                used = 0
            batches[-1].append(index)
            used += lengths[index]
        return batches

    def _forward(self, texts: list[list[int]]) -> list[tuple[Tensor, Tensor]]:
        """For each text, its tokens' readouts and its mean last state."""
        layers = list(self.network(texts))
        last = layers[-1].float()
        columns = [
            last @ self._scores[:-1] + self._scores[-1],
            _readout(self._middle, [layers[at] for at in _MIDDLE_LAYERS]),
            _readout(self._points, [layers[at] for at in _POINT_LAYERS]),
            torch.stack([layers[at].detach() for at in _ALIGNING_LAYERS]).sum(0).float(),
        ]
        rows = torch.cat(columns, 1).cpu()
        sizes = [n for t in texts for n in (len(t), self.network.padded(len(t)) - len(t))]
        own_rows, own_states = (
            each[: sum(sizes)].split_with_sizes(sizes)[::2] for each in (rows, last.detach())
        )
        pooled = torch.stack([each.mean(0) for each in own_states]).cpu()
        return list(zip(own_rows, pooled, strict=True))


def _readout(weights: Tensor, layers: list[Tensor]) -> Tensor:
    weights = weights.to(layers[0].dtype)
    return torch.addmm(weights[-1], torch.cat(layers, 1), weights[:-1]).float()


def story_points(tokens: Tokens, read: Outputs) -> Tensor:
    """A unit vector for each story's point."""
    stories = read.points.tensor_split([tokens.edges[len(tokens.stories[0])]])
    return normalize(torch.stack([each.mean(0) for each in stories]))


def proverb_logits(points: Tensor, proverbs: Tensor) -> Tensor:
    return POINT_SHARPNESS * points @ normalize(proverbs.cpu()).T


def means(rows: Tensor, spans: Sequence[tuple[int, int]]) -> Tensor:
    """The mean of each span of rows."""
    start, end = torch.tensor(spans, dtype=torch.long).view(-1, 2, 1).unbind(1)
    at = torch.arange(len(rows))
    return (((at >= start) & (at < end)) / (end - start)) @ rows


def pool(sentences: Tensor) -> Tensor:
    """The log-odds for entities, events and causes, from each sentence's scores.

    One broken link breaks a chain of causes, so that one is a soft minimum.
    """
    weakest = log(len(sentences)) - torch.logsumexp(-sentences[:, CAUSES : CAUSES + 1], 0)
    return torch.cat([sentences[:, :CAUSES].mean(0), weakest])


def match(vectors: Tensor) -> Tensor:
    """For each of the four kinds of vector, the log-odds that each two rows go together."""
    unit = normalize(vectors.view(len(vectors), 4, VECTOR_SIZE).transpose(0, 1), dim=-1)
    return 20 * unit @ unit.mT - 10


def _join(rows: list[list[int]], windows: list[tuple[Tensor, Tensor]]) -> Outputs:
    order = torch.tensor([row for window in rows for row in window]).argsort()[3 * len(rows) :]
    tokens = torch.cat([tokens for tokens, _ in windows]).index_select(0, order)
    state = torch.stack([state for _, state in windows]).mean(0)
    edges = list(accumulate([4, 3, 4 * VECTOR_SIZE, POINT_SIZE]))
    scores, tags, vectors, points, aligning = tokens.tensor_split(edges, 1)
    return Outputs(scores, tags, vectors, points, aligning, state)


def _cut(rows: range, count: int) -> list[range]:
    edges = [len(rows) * part // count for part in range(count + 1)]
    return [rows[start:end] for start, end in pairwise(edges)]
