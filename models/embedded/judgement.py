"""A pair's label with its evidence, in the stories' own words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from a3e.schema import Label, Verdict

from .alignment import Alignment
from .cross_encoder import CAUSES, EVENTS, MISPLACED, Stories
from .entities import Array, Conflict
from .fitted import LABELS, Heads, label_probabilities
from .language import TESTED, is_prose, languages

_FEWEST_WORDS, _BYTES_PER_WORD = 4, 6
_IN_DOUBT = 0.25
"""Shrinks the log-odds of a pair unlike those calibrated on, lest a filter rule a label out."""
_ALSO_BROKEN = 1.5
"""A broken sentence drags its neighbours down, so only links this near the weakest are blamed."""
_LONGEST_QUOTE = 160


class JudgedLink(NamedTuple):
    """A base sentence and the target sentences that tell its event, counted from 1."""

    base: int
    targets: list[int]
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class Judgement:
    """All that the embedded model says about a pair."""

    entities: list[tuple[str, str]]
    links: list[JudgedLink]
    label: Label
    probabilities: dict[Label, float]
    score: float
    """The probability that the causes are shared."""
    needs_review: bool
    doubt: str | None
    entities_reason: str
    events_reason: str
    causes_reason: str


def judge(stories: Stories, alignment: Alignment, heads: Heads) -> Judgement:
    doubt = doubt_about(stories, alignment)
    logits = heads.logits(alignment.inputs) * np.float32(_IN_DOUBT if doubt else 1)
    chances = dict(zip(LABELS, label_probabilities(logits).tolist(), strict=True))
    label = max(chances, key=chances.__getitem__)
    evidence = _Evidence(stories, alignment, logits, label)
    return Judgement(
        entities=alignment.entities,
        links=list(evidence.links()),
        label=label,
        probabilities={each: round(chance, 4) for each, chance in chances.items()},
        score=round(sum(chance for each, chance in chances.items() if each.is_analogy), 6),
        needs_review=bool(doubt) or chances[label] < heads.review_threshold,
        doubt=doubt,
        entities_reason=evidence.on_entities(),
        events_reason=evidence.on_events(),
        causes_reason=evidence.on_causes(),
    )


def doubt_about(stories: Stories, alignment: Alignment) -> str | None:
    """Why the confidence, which was measured on other kinds of text, may not hold for this."""
    if alignment.windows > 1:
        return f"the stories are so long that they were compared in {alignment.windows} parts"
    if any(map(_is_tiny, stories)):
        return "a story is only a few words long"
    if untested := sorted((languages(stories[0]) | languages(stories[1])) - TESTED):
        return f"the model has not been tested in a story's language ({', '.join(untested)})"
    if any(languages(story) == {"en"} and not is_prose(story) for story in stories):
        return "a story reads like a list of words"
    return None


def _is_tiny(story: tuple[str, ...]) -> bool:
    text = " ".join(story)
    unspaced = not text.isascii() and len(text.encode()) >= _FEWEST_WORDS * _BYTES_PER_WORD
    return len(text.split()) < _FEWEST_WORDS and not unspaced


class _Evidence:
    def __init__(self, stories: Stories, alignment: Alignment, logits: Array, label: Label) -> None:
        self._texts, self._split = stories[0] + stories[1], len(stories[0])
        self._alignment, self._label = alignment, label
        # Shifted so that the sentences' scores pool to the final judgements, and cannot belie them.
        shifted = alignment.scores[:, :MISPLACED] + (logits - alignment.inputs[:MISPLACED])
        links = {base: [base, *targets] for base, targets in alignment.links.items()}
        self._events = {base: shifted[each, EVENTS].mean() for base, each in links.items()}
        self._causes = {base: shifted[each, CAUSES].mean() for base, each in links.items()}
        self._weakest = min(self._causes, key=self._causes.__getitem__, default=None)
        self._weakest_sentence = int(shifted[:, CAUSES].argmin())

    def links(self) -> Iterator[JudgedLink]:
        for base, targets in self._alignment.links.items():
            numbers = [each - self._split + 1 for each in targets]
            yield JudgedLink(base + 1, numbers, *self._verdict(base))

    def on_entities(self) -> str:
        kinds = "the same kinds" if self._label.judgements.entities_similar else "other kinds"
        pairs = [f"{base} and {target}" for base, target in self._alignment.entities[:3]]
        reason = f"the stories are about {kinds} of character and thing"
        return f"{reason} ({'; '.join(pairs)})" if pairs else reason

    def on_events(self) -> str:
        if not self._label.judgements.events_similar:
            lacking = min(range(self._split), key=lambda at: self._events.get(at, -np.inf))
            return f"nothing in the target plays the part of {self._quote(lacking)}"
        if not self._events:
            return "the stories take the same course, though not sentence by sentence"
        best = max(self._events, key=self._events.__getitem__)
        return f"{self._quote(best)} answers to {self._quote(*self._alignment.links[best])}"

    def on_causes(self) -> str:
        if not self._label.judgements.events_similar:
            return "without shared events there is no shared chain of causes"
        if self._label.is_analogy:
            return "the same things lead to the same kind of outcome"
        if self._weakest is None or not self._is_linked(self._weakest_sentence):
            return (
                f"the other story has nothing that works like {self._quote(self._weakest_sentence)}"
            )
        base, target = (
            self._quote(self._weakest),
            self._quote(*self._alignment.links[self._weakest]),
        )
        if conflict := self._conflict(self._weakest):
            return f"{_in_words(conflict)}: {target} against {base}"
        return f"the base has {base}, but the target has {target}"

    def _verdict(self, base: int) -> tuple[Verdict, str]:
        if self._is_broken(base):
            conflict = self._conflict(base)
            return "dissimilar", _in_words(conflict) if conflict else "another cause or outcome"
        if self._events[base] < 0 and not self._label.is_analogy:
            return "irrelevant", "not the same event"
        return "similar", "the same event, with the same roles"

    def _is_broken(self, base: int) -> bool:
        if self._weakest is None or not self._label.judgements.events_similar:
            return False
        if base == self._weakest and self._is_linked(self._weakest_sentence):
            return not self._label.is_analogy or self._causes[base] < 0
        return bool(self._causes[base] < min(0, self._causes[self._weakest] + _ALSO_BROKEN))

    def _is_linked(self, sentence: int) -> bool:
        return any(sentence in (base, *each) for base, each in self._alignment.links.items())

    def _conflict(self, base: int) -> Conflict | None:
        sentences = [base, *self._alignment.links[base]]
        misplaced = self._alignment.scores[sentences, MISPLACED].max() > 0
        own = (each for each in self._alignment.conflicts if each.sentence == base)
        return next((each for each in own if misplaced or each.strength > 0.5), None)

    def _quote(self, *sentences: int) -> str:
        text = " ".join(self._texts[each] for each in sentences).rstrip(".。")
        return f'"{text}"' if len(text) <= _LONGEST_QUOTE else f'"{text[:_LONGEST_QUOTE]}…"'


def _in_words(conflict: Conflict) -> str:
    base, partner, actor = conflict[2:]
    return f"{base} is {partner}, but here {actor} has the role of {base}"
