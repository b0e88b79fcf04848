"""The corpus: families of stories in which every two make a labelled pair."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from random import Random
from typing import Literal

from pydantic import BaseModel, ValidationError

from a3e.errors import A3EError
from a3e.schema import Pair

from .examples import Example, Truth

Lesson = list[Example]
"""Examples that are learnt from in the same step."""

_HELD_OUT_EVERY = 10
_SHARE_PAIRED_WITH_ITSELF = 0.05


class Story(BaseModel):
    domain: str
    plot: Literal["main", "variant", "other"]
    text: str


class Family(BaseModel):
    family: int
    stories: list[Story]
    subtle: bool = False
    """Long tales whose variants differ in a sentence or two. They are learnt second."""

    @property
    def held_out(self) -> bool:
        return self.family % _HELD_OUT_EVERY == 0

    def example(self, base: Story, target: Story) -> Example:
        events = "other" not in (base.plot, target.plot)
        truth = Truth(base.domain == target.domain, events, events and base.plot == target.plot)
        return Example(Pair.of(base.text, target.text), truth, f"family-{self.family}")

    def copy_example(self) -> Example:
        """A story beside itself, lest shared wording be learnt as the mark of a close variant."""
        return self.example(self.stories[0], self.stories[0])

    def examples(self) -> list[Example]:
        return [self.example(*stories) for stories in combinations(self.stories, 2)]

    def lessons(self, random: Random) -> Iterator[Lesson]:
        """Each story beside one with its causes and one without, so only that contrast pays."""
        told = [story for story in self.stories if story.plot != "other"]
        for story in self.stories:
            partners = [self.example(story, other) for other in told if other is not story]
            contrast = "entities" if story.plot == "other" else "causes"
            sides = (
                [each for each in partners if getattr(each.truth, contrast) is side]
                for side in (True, False)
            )
            yield [random.choice(side) for side in sides if side]
        if random.random() < _SHARE_PAIRED_WITH_ITSELF:
            yield [self.copy_example()]


def read_families(path: Path) -> list[Family]:
    try:
        return [Family.model_validate_json(line) for line in path.read_bytes().splitlines()]
    except ValidationError as error:
        raise A3EError(f"{path} has a line that is not a family: {error}") from None


def first_families(families: list[Family], count: int | None) -> list[Family]:
    """The held-out ones all stay, so that every point of a learning curve has the same test."""
    return [each for each in families if count is None or each.family <= count or each.held_out]
