"""What the encoder's vectors say about a pair: which words and sentences match, and how well."""

from itertools import combinations
from math import log
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .encoder import Reading

_MOST_ENTITIES = 6
_SAME_ROLE = 0.4
_LOOSE_LINK, _CLOSE_LINK = 0.1, 0.3


class EntityMatch(NamedTuple):
    pairs: list[tuple[str, str]]
    features: list[float]


class SentenceMatch(NamedTuple):
    links: list[tuple[int, list[int]]]
    """A base sentence's number and its target sentences' numbers, from 1."""
    features: list[float]


def match_entities(base: Reading, target: Reading) -> EntityMatch:
    """Nouns are paired when they are alike, or play their parts in matching sentences."""
    words = base.words @ target.words.T
    nouns = words[list(base.nouns)][:, list(target.nouns)]
    fit = nouns + _roles(base) @ _roles(target).T / 2
    # Of two equally good pairs, the one that the stories speak of more often matters more.
    weight = torch.minimum(_mentions(base)[:, None], _mentions(target)).log() / 5
    ones, others = ([story.spellings[at] for at in story.nouns] for story in (base, target))
    best = _best_first(fit + weight, _SAME_ROLE, _MOST_ENTITIES)
    gist = float(base.gist @ target.gist)
    features = [gist, _coverage(nouns), _coverage(words), _overlap(base, target)]
    return EntityMatch([(ones[one], others[other]) for one, other in best], features)


def match_sentences(base: Reading, target: Reading) -> SentenceMatch:
    similarity = base.sentences @ target.sentences.T
    best = sorted(_best_first(similarity, _LOOSE_LINK, min(similarity.shape)))
    links: dict[int, list[int]] = {}
    for one, other in sorted({*best, *_leftovers(similarity, best)}):
        links.setdefault(one + 1, []).append(other + 1)
    features = [_coverage(similarity), _in_order(best), log(sum(similarity.shape))]
    return SentenceMatch(list(links.items()), features)


def _leftovers(similarity: Tensor, best: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """A sentence left over joins its closest one, where a retelling has merged or split them."""
    ones, others = {one for one, _ in best}, {other for _, other in best}
    merged = [link for link in enumerate(similarity.argmax(1).tolist()) if link[0] not in ones]
    split = [(one, at) for at, one in enumerate(similarity.argmax(0).tolist()) if at not in others]
    return [link for link in merged + split if similarity[link] > _CLOSE_LINK]


def _in_order(links: list[tuple[int, int]]) -> float:
    """From -1, where the target tells the events backwards, to 1, where it keeps their order."""
    kept = [1 if earlier[1] < later[1] else -1 for earlier, later in combinations(links, 2)]
    return sum(kept) / (len(kept) + 1)


def _roles(story: Reading) -> Tensor:
    """Each noun's sentences, less what the whole story has in common, which is its domain."""
    events = story.sentences - story.sentences.mean(0)
    roles = [events[sentences].mean(0) for sentences in story.nouns.values()]
    return normalize(torch.stack(roles), eps=0.1) if roles else events[:0]


def _mentions(story: Reading) -> Tensor:
    return torch.tensor([float(len(sentences)) for sentences in story.nouns.values()])


def _overlap(base: Reading, target: Reading) -> float:
    ones, others = ({each.lower() for each in story.spellings} for story in (base, target))
    return len(ones & others) / max(len(ones | others), 1)


def _coverage(similarity: Tensor) -> float:
    if not similarity.numel():
        return 0
    return float(similarity.amax(0).mean() + similarity.amax(1).mean()) / 2


def _best_first(similarity: Tensor, least: float, most: int) -> list[tuple[int, int]]:
    """Rows paired with columns, each used once."""
    left = similarity.numpy().copy()
    pairs: list[tuple[int, int]] = []
    while len(pairs) < most and left.size and left.max() > least:
        row, column = divmod(int(left.argmax()), left.shape[1])
        left[row, :] = left[:, column] = -float("inf")
        pairs.append((row, column))
    return pairs
