"""Which nouns and sentences of two stories correspond, and how alike the stories are."""

from itertools import combinations
from math import inf, log

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from .reading import Reading

Links = list[tuple[int, list[int]]]
"""A base sentence's number and its target sentences' numbers, from 1."""

_MOST_ENTITIES = 6
_SAME_ROLE = 0.25
_LOOSE_LINK, _CLOSE_LINK = 0.05, 0.2


def pair_entities(base: Reading, target: Reading) -> list[tuple[str, str]]:
    # Of two equally good pairs, the one that the stories speak of more often matters more.
    weight = torch.minimum(base.mentions[:, None], target.mentions).log() / 10
    best = _best_first(_likeness_within(base.nouns, target.nouns) + weight, _SAME_ROLE)
    return [(base.names[one], target.names[other]) for one, other in best[:_MOST_ENTITIES]]


def link_sentences(base: Reading, target: Reading) -> tuple[Links, list[float]]:
    """The links; and as features, how well they keep the order and how strong they are."""
    likeness = _likeness_within(base.sentences, target.sentences)
    best = sorted(_best_first(likeness, _LOOSE_LINK))
    links: dict[int, list[int]] = {}
    for one, other in sorted({*best, *_leftovers(likeness, best)}):
        links.setdefault(one + 1, []).append(other + 1)
    strength = _coverage(likeness) if min(likeness.shape) > 1 else _CLOSE_LINK
    return list(links.items()), [_in_order(best), strength]


def surface_features(base: Reading, target: Reading) -> list[float]:
    """How alike the stories' subjects, nouns, words and sentences are, and how long they are."""
    stories = (base, target)
    sentences, nouns = (
        [normalize(s.sentences) for s in stories],
        [normalize(s.nouns) for s in stories],
    )
    casts = base.mentions @ nouns[0], target.mentions @ nouns[1]
    return [
        float(cosine_similarity(sentences[0].mean(0), sentences[1].mean(0), 0)),
        _coverage(nouns[0] @ nouns[1].T),
        float(cosine_similarity(*casts, dim=0)),
        len(base.words & target.words) / max(len(base.words | target.words), 1),
        _coverage(sentences[0] @ sentences[1].T),
        log(len(base.sentences) + len(target.sentences)),
    ]


def _likeness_within(ones: Tensor, others: Tensor) -> Tensor:
    """Cosines once each story's mean, which is its domain, is taken away and roles remain."""
    if min(len(ones), len(others)) > 1:
        ones, others = ones - ones.mean(0), others - others.mean(0)
    return normalize(ones) @ normalize(others).T


def _leftovers(likeness: Tensor, best: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """A sentence left over joins its closest one, where a retelling has merged or split them."""
    ones, others = {one for one, _ in best}, {other for _, other in best}
    merged = [link for link in enumerate(likeness.argmax(1).tolist()) if link[0] not in ones]
    split = [(one, at) for at, one in enumerate(likeness.argmax(0).tolist()) if at not in others]
    return [link for link in merged + split if likeness[link] > _CLOSE_LINK]


def _in_order(links: list[tuple[int, int]]) -> float:
    """From -1, where the target tells the events backwards, to 1, where it keeps their order."""
    kept = [1 if earlier[1] < later[1] else -1 for earlier, later in combinations(links, 2)]
    return sum(kept) / (len(kept) + 1)


def _coverage(likeness: Tensor) -> float:
    if not likeness.numel():
        return 0
    return float(likeness.amax(0).mean() + likeness.amax(1).mean()) / 2


def _best_first(likeness: Tensor, least: float) -> list[tuple[int, int]]:
    """Rows paired with columns, each used once."""
    left, pairs = likeness.numpy().copy(), []
    while left.size and left.max() > least:
        row, column = divmod(int(left.argmax()), left.shape[1])
        left[row, :] = left[:, column] = -inf
        pairs.append((row, column))
    return pairs
