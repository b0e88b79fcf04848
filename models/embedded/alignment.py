"""From the network's outputs to sentence links, entity pairs, and the features that heads weigh.

Structure-mapping asks for one mapping of entities that holds in every linked sentence (Gentner
1983). The network says who has whose role in each sentence; the rule itself is checked here.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, pairwise
from math import log
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from . import cross_encoder as outputs
from .cross_encoder import Outputs, Tokens, match, means, pool
from .language import PRONOUNS, head_word

Array = NDArray[np.float32]

_LOOSE_LINK, _CLOSE_LINK = -3.0, 0.5
"""The log-odds from which two sentences are linked, and from which one that is left over joins."""
_SAME_ENTITY, _SAME_NAME, _PARTNERS = -0.5, 4.0, -2.0
_MOST_ENTITIES, _MENTION_BIAS = 6, 0.7
_COMMON_TOKENS = 400
"""Vocabularies start with their commonest tokens, which all stories share."""
_SAMPLE = slice(2000, 2128)
"""Some tokens whose mean is what all embeddings have in common."""


class Mention(NamedTuple):
    sentence: int
    rows: tuple[int, int]
    text: str


class Conflict(NamedTuple):
    """In the linked sentences, `base` has the role that `actor` has, though it is `partner`."""

    strength: float
    sentences: tuple[int, int]
    base: str
    partner: str
    actor: str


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


def align(tokens: Tokens, read: Outputs, embeddings: Tensor, english: bool) -> Alignment:
    split, sentences = len(tokens.stories[0]), list(pairwise(tokens.edges))
    likeness = _matches(read, sentences)[outputs.EVENT, :split, split:]
    best = _best_first(likeness, _LOOSE_LINK)
    links: dict[int, list[int]] = {}
    for one, other in sorted({*best, *_leftovers(likeness, best)}):
        links.setdefault(one, []).append(split + other)
    cast, scores = _Cast(tokens, read, likeness, english), means(read.scores, sentences)
    conflicts = sorted(cast.conflicts(), reverse=True)
    scores[:, outputs.MISPLACED] = torch.from_numpy(cast.misplaced(len(sentences)))
    features = [
        *_judged_features(scores, _chance(likeness), conflicts),
        *_order_features(*means(read.aligning, sentences).tensor_split([split])),
        *_word_features(tokens, embeddings),
    ]
    inputs = np.concatenate([features, read.state.numpy()], dtype=np.float32)
    return Alignment(links, cast.pairs(), conflicts, scores.numpy(), inputs, tokens.window_count)


def _judged_features(scores: Tensor, links: Array, conflicts: list[Conflict]) -> list[float]:
    """The network's verdicts. How far they can be trusted depends on the links and the length."""
    entities, events, causes = pool(scores).tolist()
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
    links = combinations(sorted(_best_first(likeness, 0.05)), 2)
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


def _cosines(ones: Tensor, others: Tensor) -> Array:
    return (normalize(ones) @ normalize(others).T).numpy()


def _coverage(likeness: Array) -> float:
    return float(likeness.max(0).mean() + likeness.max(1).mean()) / 2


class _Cast:
    """The mentions in both stories, grouped into entities, and the one mapping between those."""

    def __init__(self, tokens: Tokens, read: Outputs, likeness: Array, english: bool) -> None:
        self._mentions = mentions = list(_mentions(tokens, read.tags))
        self._english, spans = english, [each.rows for each in mentions]
        self._misplaced = means(read.scores, spans)[:, outputs.MISPLACED].numpy()
        self._places = places = np.array([each.sentence for each in mentions], int)
        self._split = split = int((places < len(likeness)).sum())
        matches, names = _matches(read, spans), np.array(list(map(self._name, mentions)), str)
        nouns = np.array([name.lower() not in PRONOUNS or name == "I" for name in names], bool)
        same = matches[outputs.ENTITY] + _SAME_NAME * (names == names[:, None]) * nouns
        self._base, self._target = _entities(same[:split, :split]), _entities(same[split:, split:])
        linked = _chance(likeness)[places[:split]][:, places[split:] - len(likeness)]
        self._roles = _chance(matches[outputs.ROLE, :split, split:]) * linked
        self._votes = self._base @ self._roles @ self._target.T
        sizes = np.outer(self._base.sum(1), self._target.sum(1))
        partners = self._base @ matches[outputs.PARTNER, :split, split:] @ self._target.T / sizes
        self._mapping = dict(_best_first(partners + np.log1p(self._votes), _PARTNERS))

    def pairs(self) -> list[tuple[str, str]]:
        """The corresponding entities, in the order in which the base brings them in."""
        chosen = sorted(list(self._mapping.items())[:_MOST_ENTITIES])
        return list(dict.fromkeys((self._title(0, i), self._title(1, j)) for i, j in chosen))

    def conflicts(self) -> Iterator[Conflict]:
        """Mentions that share a role, although the mapping gives their entities other partners."""
        for one, other in np.argwhere(self._roles > 0.3).tolist():
            base, actor = int(self._base[:, one].argmax()), int(self._target[:, other].argmax())
            partner = self._mapping.get(base, actor)
            if partner != actor and actor in self._mapping.values():
                own = self._roles[one] @ self._target[partner]
                strength = float(max(self._roles[one, other] - own, 0))
                places = int(self._places[one]), int(self._places[self._split + other])
                titles = self._title(0, base), self._title(1, partner), self._title(1, actor)
                yield Conflict(strength, places, *titles)

    def misplaced(self, sentences: int) -> Array:
        """For each sentence, the highest log-odds that a mention in it has another's role."""
        highest = np.full(sentences, -10, np.float32)
        np.maximum.at(highest, self._places, self._misplaced)
        return highest

    def _title(self, story: int, entity: int) -> str:
        """An entity's commonest name, if possible one that is no pronoun."""
        members = (self._base, self._target)[story][entity].nonzero()[0] + story * self._split
        names = Counter(self._name(self._mentions[each]) for each in members)
        if not self._english:
            return max(names, key=len)
        return max(
            names, key=lambda name: (name.lower() not in PRONOUNS, name in ("I", "we"), names[name])
        )

    def _name(self, mention: Mention) -> str:
        return head_word(mention.text) if self._english else mention.text


def _mentions(tokens: Tokens, tags: Tensor) -> Iterator[Mention]:
    """An entity that is missed cannot be checked, so doubtful tokens count as mentions."""
    leaning = tags.numpy() - np.eye(3)[outputs.OUTSIDE] * _MENTION_BIAS
    marks = "".join(".bc"[tag] for tag in leaning.argmax(1).tolist())
    texts, edges = tokens.stories[0] + tokens.stories[1], tokens.edges
    for at, (text, encoding) in enumerate(zip(texts, tokens.encodings, strict=True)):
        offsets, first = encoding.offsets, edges[at]
        for found in re.finditer("[bc]c*", marks[first : first + len(offsets)]):
            words = _whole_words(text, offsets[found.start()][0], offsets[found.end() - 1][1])
            if any(map(str.isalpha, words)) and words.lower() not in ("a", "an", "the"):
                yield Mention(at, (first + found.start(), first + found.end()), words)


def _whole_words(text: str, start: int, end: int) -> str:
    """Scripts that have capitals also have spaces, so a mention must not stop inside a word."""
    while start and _is_cased(text[start - 1]) and _is_cased(text[start : start + 1]):
        start -= 1
    while _is_cased(text[end : end + 2].removeprefix("-")[:1]):
        end += 1
    return text[start:end].strip()


def _is_cased(letter: str) -> bool:
    return letter.lower() != letter.upper()


def _entities(same: Array) -> Array:
    """A row for each entity, with a one for each of its mentions: average-linkage clustering."""
    members: list[list[int]] = []
    for mention, row in enumerate(same):
        likeness = [row[each].mean() for each in members]
        if max(likeness, default=-np.inf) > _SAME_ENTITY:
            members[int(np.argmax(likeness))].append(mention)
        else:
            members.append([mention])
    table = np.zeros((len(members), len(same)), np.float32)
    for entity, each in enumerate(members):
        table[entity, each] = 1
    return table


def _matches(read: Outputs, spans: list[tuple[int, int]]) -> Array:
    return match(means(read.vectors, spans)).numpy()


def _leftovers(likeness: Array, best: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """A sentence left over joins its closest one, where a retelling has merged or split them."""
    ones, others = {one for one, _ in best}, {other for _, other in best}
    merged = [link for link in enumerate(likeness.argmax(1).tolist()) if link[0] not in ones]
    split = [(one, at) for at, one in enumerate(likeness.argmax(0).tolist()) if at not in others]
    return [link for link in merged + split if likeness[link] > _CLOSE_LINK]


def _best_first(likeness: Array, least: float) -> list[tuple[int, int]]:
    """Rows paired with columns, each used once."""
    left, pairs = likeness.copy(), []
    while left.size and left.max() > least:
        row, column = divmod(int(left.argmax()), left.shape[1])
        left[row, :] = left[:, column] = -np.inf
        pairs.append((row, column))
    return pairs


def _chance(logits: Array) -> Array:
    return torch.from_numpy(logits).sigmoid().numpy()
