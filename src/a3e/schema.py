"""A pair of stories, the six labels, and the annotation that joins them."""

from __future__ import annotations

from enum import StrEnum
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from .errors import A3EError, RowError
from .jsontext import evened, keyword, printable

MAX_STORY_CHARACTERS = 50_000

Item = dict[str, Any]
"""A JSON object, such as a graph's input or its result."""

Verdict = Literal["similar", "dissimilar", "irrelevant"]
FilterOutcome = Literal["kept", "rejected", "undecided", "failed"]


class Pair(NamedTuple):
    base: str
    target: str

    @classmethod
    def of(cls, base: object, target: object) -> Pair:
        """Check both stories and even out their spacing, so that equal stories compare equal."""
        return cls(clean_story(base, "base"), clean_story(target, "target"))


def clean_story(story: object, name: str) -> str:
    """A story given as text, or as a list of its sentences."""
    if hasattr(story, "tolist"):  # NumPy's strings and arrays, as DataFrames hold them.
        story = story.tolist()
    if isinstance(story, list | tuple) and all(isinstance(each, str) for each in story):
        story = " ".join(story)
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
    return evened(story)


class Judgements(NamedTuple):
    entities_similar: bool
    events_similar: bool
    causes_similar: bool


class Label(StrEnum):
    """The six kinds of likeness, by whether entities, events and causes are shared."""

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
            return _SPELLINGS[keyword(name)]
        except KeyError:
            raise A3EError(f"{name!r} is not a label. Choose from: {', '.join(cls)}.") from None


_TABLE = {
    Label.LITERALLY_SIMILAR: Judgements(True, True, True),
    Label.TRUE_ANALOGY: Judgements(False, True, True),
    Label.SURFACE_SIMILAR: Judgements(True, True, False),
    Label.FALSE_ANALOGY: Judgements(False, True, False),
    Label.MERE_APPEARANCE: Judgements(True, False, False),
    Label.ANOMALY: Judgements(False, False, False),
}
_LABELS = {judgements: label for label, judgements in _TABLE.items()}
_SPELLINGS = {keyword(label): label for label in Label} | {
    "literalsimilarity": Label.LITERALLY_SIMILAR,
    "literalsimilar": Label.LITERALLY_SIMILAR,
    "surfacesimilarity": Label.SURFACE_SIMILAR,
}


class EntityPair(BaseModel):
    """A character or object of the base, and the one that plays its part in the target."""

    base: str
    target: str


class Link(BaseModel):
    """Sentences that tell the same event. A side is None where the other has no counterpart.

    `base_number` and `target_numbers` count a story's sentences from 1.
    """

    base: str | None
    target: str | None
    base_number: int | None = None
    target_numbers: list[int] = []
    verdict: Verdict
    reason: str


class Annotation(BaseModel):
    """The label of a pair of stories, with the evidence.

    Attributes:
        status: `failed` where the pair could not be judged, and `screened` where a filter turned
            it away unjudged. Neither has a label.
        label: One of the six. It follows from the three judgements `entities_similar`,
            `events_similar` and `causes_similar`.
        score: From 0 to 1, how strong an analogy the pair is. The embedded model gives its
            probability that the causes are shared, and a language model its own rating.
        confidence: The label's probability, by the embedded model or the share of the votes.
        probabilities: The same for all six labels.
        needs_review: The embedded model is unsure, the votes split, or the judgement
            contradicts its own links.
        doubt: Why it needs review whatever its probabilities say, such as an untested language.
        entities: The paired characters and objects.
        mapping: The linked sentences, each with its verdict.
        reason: Why the judgements fell as they did.
        annotator: `embedded`, or `<method>:<model>`.
        error: The cause of a failure.
    """

    status: Literal["ok", "failed", "screened"] = "ok"
    label: Label | None = None
    entities_similar: bool | None = None
    events_similar: bool | None = None
    causes_similar: bool | None = None
    score: float | None = None
    confidence: float | None = None
    probabilities: dict[Label, float] | None = None
    needs_review: bool = False
    doubt: str | None = None
    entities: list[EntityPair] = []
    mapping: list[Link] = []
    reason: str | None = None
    annotator: str
    error: str | None = None

    @classmethod
    def failed(cls, annotator: str, cause: str) -> Item:
        """The result of a pair that could not be judged, as plain JSON."""
        return cls(status="failed", annotator=annotator, error=cause).model_dump()

    def explain(self) -> str:
        """The label and its evidence, laid out for reading."""
        unjudged = f"{self.status.title()}: {self.error or self.reason}"
        return "\n".join(map(printable, self._evidence() if self.label else [unjudged]))

    def _evidence(self) -> list[str]:
        notes = [f"by {self.annotator}"]
        if self.score is not None:
            notes.append(f"score {self.score:.2f}")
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
