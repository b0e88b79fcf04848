"""What the shipped model learns from, and which part of it is held out from the judge."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter
from random import Random

from a3e.jsontext import digest

from .examples import Example
from .families import Family, Lesson

_HELD_OUT_SHARE = 0.3
_REVISION_SHARE = 0.35
_HELD_OUT_PAIRS_PER_FAMILY = 10


@dataclass(frozen=True)
class Sources:
    families: list[Family]
    public: dict[str, list[Example]]

    def lessons(self, pairs: int, random: Random) -> Iterator[Lesson]:
        return _rounds(self._round, pairs, random)

    def subtle_lessons(self, pairs: int, random: Random) -> Iterator[Lesson]:
        """A part goes to the first lessons again, so that they are not forgotten."""
        revision = int(pairs * _REVISION_SHARE)
        yield from _rounds(partial(self._of_families, subtle=True), pairs - revision, random)
        yield from self.lessons(revision, random)

    def _of_families(self, random: Random, subtle: bool) -> Iterator[Lesson]:
        for family in self.families:
            if not family.held_out and family.subtle == subtle:
                yield from family.lessons(random)

    def _round(self, random: Random) -> Iterator[Lesson]:
        """Every story of the plainer families with new partners, and every public row."""
        yield from self._of_families(random, subtle=False)
        for examples in self.public.values():
            kept = sorted((e for e in examples if not _is_held_out(e)), key=attrgetter("group"))
            for _, group in groupby(kept, attrgetter("group")):
                rows = list(group)
                yield from (rows[start : start + 3] for start in range(0, len(rows), 3))

    def held_out(self) -> dict[str, list[Example]]:
        """The judge is too sure of what it has seen, so the heads are fitted on these."""
        pairs = (sorted(each.examples(), key=digest) for each in self.families if each.held_out)
        corpus = [example for each in pairs for example in each[:_HELD_OUT_PAIRS_PER_FAMILY]]
        public = {name: list(filter(_is_held_out, rows)) for name, rows in self.public.items()}
        copies = [each.copy_example() for each in self.families if each.held_out]
        return {"corpus": corpus, "copies": copies} | public

    def examples(self) -> Iterator[Example]:
        for examples in (*(each.examples() for each in self.families), *self.public.values()):
            yield from examples
        yield from (each.copy_example() for each in self.families)


def _rounds(
    one_round: Callable[[Random], Iterator[Lesson]], pairs: int, random: Random
) -> Iterator[Lesson]:
    """Shuffled rounds, until they have held this many pairs."""
    while pairs > 0 and (lessons := list(filter(None, one_round(random)))):
        for lesson in random.sample(lessons, len(lessons)):
            if pairs > 0:
                yield lesson
            pairs -= len(lesson)


def _is_held_out(example: Example) -> bool:
    """A public row's group is eight hexadecimal digits of a hash."""
    return int(example.group, 16) < _HELD_OUT_SHARE * 16**8
