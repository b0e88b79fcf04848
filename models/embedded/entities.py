"""Which entities of two stories correspond, and where a sentence goes against that mapping.

Structure-mapping asks for one mapping of entities that holds in every linked sentence (Gentner
1983). The network says who has whose role in each sentence; the rule itself is checked here.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import cross_encoder as outputs
from .cross_encoder import Outputs, Tokens, match, means
from .language import head_word, is_name

Array = NDArray[np.float32]

# All in log-odds, and chosen on the corpus's held-out groups.
_MENTION_BIAS = 0.7
_SAME_ENTITY, _SAME_NAME, _OTHER_NAME = 1.2, 4.0, -1.0
_VOTE, _NAMELESS = 4.0, -4.0
_MAPPED, _SHOWN = -4.0, 0.5
_MOST_SHOWN = 6


class Mention(NamedTuple):
    sentence: int
    rows: tuple[int, int]
    name: str


class Conflict(NamedTuple):
    """In a linked sentence, `actor` has the role of `base`, whose counterpart is `partner`."""

    strength: float
    sentence: int
    """The base's sentence, from 0."""
    base: str
    partner: str
    actor: str


class _Entities:
    """One story's mentions, grouped by average linkage."""

    def __init__(self, names: list[str], coreference: Array, english: bool) -> None:
        lower, named = (
            np.array([n.lower() for n in names], str),
            np.array(list(map(is_name, names))),
        )
        by_name = np.where(lower == lower[:, None], _SAME_NAME, _OTHER_NAME * english)
        groups = _clusters(coreference + by_name * np.outer(named, named))
        self.members = np.zeros((len(groups), len(names)), np.float32)
        """A row for each entity, with a one for each of its mentions."""
        for row, group in zip(self.members, groups, strict=True):
            row[group] = 1
        self.titles = [_title([names[each] for each in group], english) for group in groups]
        self.priors = np.array([0 if is_name(title) else _NAMELESS for title in self.titles])


class EntityMapping:
    """`links` is the probability that each base sentence tells the event of each target one."""

    def __init__(self, tokens: Tokens, read: Outputs, links: Array, english: bool) -> None:
        mentions = list(_mentions(tokens, read, english))
        spans, names = [each.rows for each in mentions], [each.name for each in mentions]
        self._misplaced = means(read.scores, spans)[:, outputs.MISPLACED].numpy()
        self._places = places = np.array([each.sentence for each in mentions], int)
        split, matches = int((places < len(links)).sum()), match(means(read.vectors, spans))
        partners = matches[outputs.PARTNER].numpy()
        same = 0.7 * matches[outputs.ENTITY].numpy() + 0.3 * partners
        self._base = _Entities(names[:split], same[:split, :split], english)
        self._target = _Entities(names[split:], same[split:, split:], english)
        linked = links[places[:split]][:, places[split:] - len(links)]
        self._roles = matches[outputs.ROLE, :split, split:].sigmoid().numpy() * linked
        self._fit = self._fit_of_entities(partners[:split, split:])
        self._partner = dict(best_first(self._fit, _MAPPED))

    def _fit_of_entities(self, partners: Array) -> Array:
        """Two entities correspond as the network says, and by the roles that they share."""
        base, target = self._base.members, self._target.members
        said = base @ partners @ target.T / np.outer(base.sum(1), target.sum(1))
        votes = _VOTE * np.log1p(base @ self._roles @ target.T)
        return np.asarray(said + votes + self._base.priors[:, None] + self._target.priors)

    def pairs(self) -> list[tuple[str, str]]:
        """The corresponding entities, in the order in which the base brings them in."""
        shown = [pair for pair in self._partner.items() if self._fit[pair] > _SHOWN][:_MOST_SHOWN]
        titles = ((self._base.titles[i], self._target.titles[j]) for i, j in sorted(shown))
        return list(dict.fromkeys(titles))

    def conflicts(self) -> Iterator[Conflict]:
        """Mentions that share a role, although the mapping gives their entities other partners."""
        members, titles = self._target.members, self._target.titles
        for one, other in np.argwhere(self._roles > 0.3).tolist():
            base, actor = int(self._base.members[:, one].argmax()), int(members[:, other].argmax())
            partner = self._partner.get(base, actor)
            if titles[partner] != titles[actor] and actor in self._partner.values():
                strength = max(self._roles[one, other] - self._roles[one] @ members[partner], 0)
                names = self._base.titles[base], titles[partner], titles[actor]
                yield Conflict(float(strength), int(self._places[one]), *names)

    def misplaced(self, sentences: int) -> Array:
        """For each sentence, the highest log-odds that a mention in it has another's role."""
        highest = np.full(sentences, -10, np.float32)
        np.maximum.at(highest, self._places, self._misplaced)
        return highest


def best_first(likeness: Array, least: float) -> list[tuple[int, int]]:
    """Rows paired with columns, each used once."""
    left, pairs = likeness.copy(), []
    while left.size and left.max() > least:
        row, column = divmod(int(left.argmax()), left.shape[1])
        left[row, :] = left[:, column] = -np.inf
        pairs.append((row, column))
    return pairs


def _mentions(tokens: Tokens, read: Outputs, english: bool) -> Iterator[Mention]:
    """An entity that is missed cannot be checked, so doubtful tokens count as mentions."""
    leaning = read.tags.numpy() - np.eye(3)[outputs.OUTSIDE] * _MENTION_BIAS
    marks = "".join(".bc"[tag] for tag in leaning.argmax(1).tolist())
    texts, edges = tokens.stories[0] + tokens.stories[1], tokens.edges
    for at, (text, encoding) in enumerate(zip(texts, tokens.encodings, strict=True)):
        offsets, first = encoding.offsets, edges[at]
        for found in re.finditer("[bc]c*", marks[first : first + len(offsets)]):
            words = _whole_words(text, offsets[found.start()][0], offsets[found.end() - 1][1])
            name = head_word(words) if english else words
            if any(map(str.isalpha, name)):
                yield Mention(at, (first + found.start(), first + found.end()), name)


def _whole_words(text: str, start: int, end: int) -> str:
    """Scripts that have capitals also have spaces, so a mention must not stop inside a word."""
    while start and _is_cased(text[start - 1]) and _is_cased(text[start : start + 1]):
        start -= 1
    while _is_cased(text[end : end + 2].removeprefix("-")[:1]):
        end += 1
    return text[start:end].strip()


def _is_cased(letter: str) -> bool:
    return letter.lower() != letter.upper()


def _clusters(likeness: Array) -> list[list[int]]:
    groups: list[list[int]] = []
    for mention, row in enumerate(likeness.tolist()):
        fits = [sum(row[each] for each in group) / len(group) for group in groups]
        if fits and max(fits) > _SAME_ENTITY:
            groups[fits.index(max(fits))].append(mention)
        else:
            groups.append([mention])
    return groups


def _title(names: list[str], english: bool) -> str:
    """The commonest name that is no pronoun. In other languages, length marks it out."""
    counts = Counter(names)
    return max(counts, key=lambda name: (is_name(name), counts[name] if english else len(name)))
