"""The state and the runtime context of the annotation graph.

The state is plain JSON, so that any checkpointer can store it.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, NotRequired, TypedDict

from a3e.models.model import Model
from a3e.prompts.loader import Prompt
from a3e.schema import Item

if TYPE_CHECKING:
    from a3e.models.embedded.model import EmbeddedModel

_ABSENT: Any = None


class PairInput(TypedDict):
    base: str
    target: str
    vote_number: NotRequired[int]
    """Which of several votes this is."""


class PairOutput(TypedDict):
    annotation: Item


class AnnotatedPair(PairOutput):
    base: str
    target: str


class Votes(TypedDict):
    votes: Annotated[dict[str, Item], operator.or_]
    """The annotations by their number, so that a thread's next pair replaces them all."""


class VotingState(AnnotatedPair, Votes):
    pass


class SentenceLink(TypedDict):
    """A base sentence's number, and those of the target sentences that tell the same event."""

    base: int
    targets: list[int]


class PairState(TypedDict, total=False):
    base: str
    target: str
    vote_number: int
    errors: Annotated[dict[str, str | None], operator.or_]
    """For each stage, why it failed, or None."""

    # From entity_analysis.
    entities: list[Item]
    entities_similar: bool
    entities_reason: str

    # From sentence_mapping.
    base_sentences: list[str]
    target_sentences: list[str]
    links: list[SentenceLink]

    # From relational_alignment.
    mapping: list[Item]
    events_similar: bool
    events_reason: str
    causes_similar: bool
    causes_reason: str
    score: float | None
    probabilities: dict[str, float]
    needs_review: bool
    doubt: str | None

    # From the stages of the paper's method, and from the baselines.
    similarity: dict[str, bool]
    sentence_pairs: list[list[str | None]]
    counts: dict[str, int]
    reason: str

    # From conclusion.
    annotation: Item


@dataclass(frozen=True)
class Context:
    """What the nodes ask. A cascade has both models; any other graph has only the one it needs."""

    model: Model = _ABSENT
    prompts: Mapping[str, Prompt] = field(default_factory=dict)
    """By the name of the stage."""
    annotator: str = ""
    """The name under which the language model's annotations go."""
    embedded: EmbeddedModel = _ABSENT
