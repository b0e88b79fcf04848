"""A pair of stories with what is known about it."""

from __future__ import annotations

from typing import NamedTuple

from a3e.models import embedded
from a3e.schema import Label, Pair
from a3e.stimuli import split_sentences


class Truth(NamedTuple):
    """None where a source does not say: `is_analogy`, for one, is silent about entities."""

    entities: bool | None
    events: bool | None
    causes: bool

    @classmethod
    def of(cls, gold: Label | bool) -> Truth:
        return cls(*gold.judgements) if isinstance(gold, Label) else cls(None, gold or None, gold)

    def allows(self, label: Label) -> bool:
        return all(own in (None, other) for own, other in zip(self, label.judgements, strict=True))


class Example(NamedTuple):
    pair: Pair
    truth: Truth
    group: str
    """Examples of one group share a story or a plot, so a split never parts them."""

    @property
    def stories(self) -> embedded.Stories:
        return tuple(split_sentences(self.pair.base)), tuple(split_sentences(self.pair.target))
