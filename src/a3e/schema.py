"""A pair of stories, the six labels, and the annotation that joins them."""

from __future__ import annotations

import re
import unicodedata
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from .errors import A3EError, RowError

MAX_STORY_CHARACTERS = 50_000

Item = dict[str, Any]
"""One row on its way through a graph. It is plain JSON, so that a checkpoint can hold it."""

Verdict = Literal["similar", "dissimilar", "irrelevant"]
Fate = Literal["kept", "rejected", "undecided", "failed"]


class Pair(NamedTuple):
    base: str
    target: str

    @classmethod
    def of(cls, base: object, target: object) -> Pair:
        """Check both stories and even out their spacing, so that equal stories compare equal."""
        return cls(clean_story(base, "base"), clean_story(target, "target"))


def clean_story(story: object, name: str) -> str:
    if story is not None and not isinstance(story, str):
        raise RowError(f"the {name} story must be text, not {type(story).__name__}")
    if story and len(story) > MAX_STORY_CHARACTERS:
        raise RowError(
            f"the {name} story has {len(story):,} characters; the limit is {MAX_STORY_CHARACTERS:,}"
        )
    if not story or not any(map(str.isalpha, story)):
        raise RowError(f"the {name} story is empty or has no words")
    try:
        story.encode()
    except UnicodeEncodeError:
        raise RowError(f"the {name} story holds half of a Unicode surrogate pair") from None
    return unicodedata.normalize("NFC", " ".join(story.split()))


class Judgements(NamedTuple):
    entities_similar: bool
    events_similar: bool
    causes_similar: bool


class Label(StrEnum):
    LITERALLY_SIMILAR = "Literally Similar"
    TRUE_ANALOGY = "True Analogy"
    SURFACE_SIMILAR = "Surface Similar"
    FALSE_ANALOGY = "False Analogy"
    MERE_APPEARANCE = "Mere Appearance"
    ANOMALY = "Anomaly"

    @property
    def judgements(self) -> Judgements:
        return _TABLE[self]

    @property
    def is_analogy(self) -> bool:
        return self.judgements.causes_similar

    @classmethod
    def from_judgements(cls, entities: bool, events: bool, causes: bool) -> Label:
        """Shared causes imply shared events, so every combination has a label."""
        return _LABELS[Judgements(entities, events or causes, causes)]

    @classmethod
    def parse(cls, name: str) -> Label:
        """Read a label in any usual spelling, such as `true_analogy` or `Literal Similarity`."""
        try:
            return _SPELLINGS[_letters(name)]
        except KeyError:
            raise A3EError(f"{name!r} is not a label. Choose from: {', '.join(cls)}.") from None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


_TABLE = {
    Label.LITERALLY_SIMILAR: Judgements(True, True, True),
    Label.TRUE_ANALOGY: Judgements(False, True, True),
    Label.SURFACE_SIMILAR: Judgements(True, True, False),
    Label.FALSE_ANALOGY: Judgements(False, True, False),
    Label.MERE_APPEARANCE: Judgements(True, False, False),
    Label.ANOMALY: Judgements(False, False, False),
}
_LABELS = {judgements: label for label, judgements in _TABLE.items()}
_SPELLINGS = {_letters(label): label for label in Label} | {
    "literalsimilarity": Label.LITERALLY_SIMILAR,
    "literalsimilar": Label.LITERALLY_SIMILAR,
    "surfacesimilarity": Label.SURFACE_SIMILAR,
}


class EntityPair(BaseModel):
    base: str
    target: str


class Link(BaseModel):
    """Sentences that tell the same event. A side is None where the other has no counterpart."""

    base: str | None
    target: str | None
    verdict: Verdict
    reason: str


class Annotation(BaseModel):
    status: Literal["ok", "failed"] = "ok"
    label: Label | None = None
    entities_similar: bool | None = None
    events_similar: bool | None = None
    causes_similar: bool | None = None
    confidence: float | None = None
    probabilities: dict[Label, float] | None = None
    needs_review: bool = False
    entities: list[EntityPair] = []
    mapping: list[Link] = []
    reason: str | None = None
    annotator: str
    error: str | None = None

    def explain(self) -> str:
        """The label and its evidence, laid out for reading."""
        lines = self._evidence() if self.label else [f"Failed: {self.error}"]
        # Stories and replies must not be able to steer the terminal that shows them.
        return "\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines)

    def _evidence(self) -> list[str]:
        notes = [f"by {self.annotator}"]
        if self.confidence is not None:
            notes.append(f"confidence {self.confidence:.2f}")
        if self.needs_review:
            notes.append("needs review")
        lines = [f"{self.label} ({', '.join(notes)})", self.reason or ""]
        if self.entities:
            lines += ["", "Entities", *(f"  {e.base} ~ {e.target}" for e in self.entities)]
        for link in self.mapping:
            lines += ["", f"{link.verdict}: {link.reason}"]
            lines += [f"  base:   {link.base or '-'}", f"  target: {link.target or '-'}"]
        return lines
