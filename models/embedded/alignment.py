"""From the network's outputs to sentence links, entity pairs, and the features for the heads."""

from itertools import combinations, pairwise
from math import log
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from . import cross_encoder as outputs
from .cross_encoder import CrossEncoder, Outputs, Tokens, match, means, pool, story_points
from .entities import Array, Conflict, EntityMapping, best_first

_LOOSE_LINK, _CLOSE_LINK = -2.5, 0.5
"""The log-odds from which two sentences are linked, and from which one that is left over joins."""
_CLOSE_EVENTS = 5.5
"""The log-odds for events from which two stories run parallel enough to compare causes."""
_COMMON_TOKENS = 400
"""Vocabularies start with their commonest tokens, which all stories share."""
_SAMPLE = slice(2000, 2128)
"""Some tokens whose mean is what all embeddings have in common."""


class Alignment(NamedTuple):
    """Sentences are counted from 0 through the base and on through the target."""

    links: dict[int, list[int]]
    entities: list[tuple[str, str]]
    conflicts: list[Conflict]
    scores: Array
    """For each sentence, the columns of `Outputs.scores`."""
    inputs: Array
    """The row that the heads weigh: `fitted.FEATURES`, then the mean token state."""
    windows: int


def align(tokens: Tokens, read: Outputs, encoder: CrossEncoder, english: bool) -> Alignment:
    split, sentences = len(tokens.stories[0]), list(pairwise(tokens.edges))
    likeness = match(means(read.vectors, sentences))[outputs.EVENT, :split, split:]
    chances, scores = likeness.sigmoid().numpy(), means(read.scores, sentences)
    mapping = EntityMapping(tokens, read, chances, english)
    conflicts = sorted(mapping.conflicts(), reverse=True)
    scores[:, outputs.MISPLACED] = torch.from_numpy(mapping.misplaced(len(sentences)))
    order = _order_features(*means(read.aligning, sentences).tensor_split([split]))
    words, logits = _word_features(tokens, encoder.network.embeddings), pool(scores)
    _, informal, process = encoder.styles(read)
    proverb = encoder.same_proverb(story_points(tokens, read))
    features = [
        *_judged_features(logits, scores, chances, conflicts),
        *order,
        *words,
        *(informal * each for each in _informal_features(logits, proverb, len(sentences))),
        *(process, process * float(logits[outputs.EVENTS])),
    ]
    inputs = np.concatenate([features, read.state.numpy()], dtype=np.float32)
    links = _links(likeness.numpy())
    return Alignment(links, mapping.pairs(), conflicts, scores.numpy(), inputs, tokens.window_count)


def _judged_features(
    logits: Tensor, scores: Tensor, links: Array, conflicts: list[Conflict]
) -> list[float]:
    """The network's verdicts. How far they can be trusted depends on the links and the length."""
    entities, events, causes = logits.tolist()
    linked, length = _coverage(links), log(len(scores))
    misplaced = max(float(scores[:, outputs.MISPLACED].max()), -2)
    return [
        *(entities, events, causes, misplaced, sum(each.strength for each in conflicts[:2])),
        *(linked, linked * events, linked * causes, length, (length - 2) * causes),
    ]


def _order_features(base: Tensor, target: Tensor) -> list[float]:
    """How well like sentences keep their order, from -1 to 1, and how alike they are."""
    if min(len(base), len(target)) == 1:
        return [0, 0.2]
    # Without its mean, which is its domain, a story's sentences differ by their parts in it.
    likeness = _cosines(base - base.mean(0), target - target.mean(0))
    links = combinations(sorted(best_first(likeness, 0.05)), 2)
    kept = [1 if earlier[1] < later[1] else -1 for earlier, later in links]
    return [sum(kept) / (len(kept) + 1), _coverage(likeness)]


def _word_features(tokens: Tokens, embeddings: Tensor) -> list[float]:
    """How far the stories share their rarer words, words like those, and their subject."""
    split, sentences = len(tokens.stories[0]), tokens.sentences
    base, target = (
        {token for sentence in story for token in sentence if token > _COMMON_TOKENS} or {0}
        for story in (sentences[:split], sentences[split:])
    )
    common = embeddings[_SAMPLE].float().mean(0)
    words = [embeddings[sorted(story)].float() - common for story in (base, target)]
    subjects = _cosines(*(each.mean(0, keepdim=True) for each in words))
    return [len(base & target) / len(base | target), _coverage(_cosines(*words)), subjects.item()]


def _informal_features(logits: Tensor, proverb: float, sentences: int) -> list[float]:
    """Everyday stories can share a point without sharing events, and then all scores run low."""
    loose = float((2 * (_CLOSE_EVENTS - logits[outputs.EVENTS])).sigmoid())
    causes, one_line = float(logits[outputs.CAUSES]), sentences < 5
    return [1, *logits.tolist(), proverb, one_line, one_line * proverb, loose, loose * causes]


def _cosines(ones: Tensor, others: Tensor) -> Array:
    return (normalize(ones) @ normalize(others).T).numpy()


def _coverage(likeness: Array) -> float:
    return float(likeness.max(0).mean() + likeness.max(1).mean()) / 2


def _links(likeness: Array) -> dict[int, list[int]]:
    best, links = best_first(likeness, _LOOSE_LINK), dict[int, list[int]]()
    for one, other in sorted({*best, *_leftovers(likeness, best)}):
        links.setdefault(one, []).append(len(likeness) + other)
    return links


def _leftovers(likeness: Array, best: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """A sentence left over joins its closest one, where a retelling has merged or split them."""
    ones, others = {one for one, _ in best}, {other for _, other in best}
    merged = [link for link in enumerate(likeness.argmax(1).tolist()) if link[0] not in ones]
    split = [(one, at) for at, one in enumerate(likeness.argmax(0).tolist()) if at not in others]
    return [link for link in merged + split if likeness[link] > _CLOSE_LINK]
