"""What the shipped model learns from, and which part of it is held out from the judge."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from random import Random

from a3e.jsontext import digest

from .examples import Example
from .families import Family, Lesson

_HELD_OUT_SHARE = 0.3
_HELD_OUT_PAIRS_PER_FAMILY = 10


@dataclass(frozen=True)
class Sources:
    families: list[Family]
    public: dict[str, list[Example]]

    def lessons(self, pairs: int, random: Random) -> Iterator[Lesson]:
        """Shuffled rounds, until they have held this many pairs."""
        while pairs > 0 and (lessons := list(filter(None, self._round(random)))):
            for lesson in random.sample(lessons, len(lessons)):
                if pairs > 0:
                    yield lesson
                pairs -= len(lesson)

    def _round(self, random: Random) -> Iterator[Lesson]:
        """Every story of the corpus with new partners, and every public row."""
        for family in self.families:
            if not family.held_out:
                yield from family.lessons(random)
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


def _is_held_out(example: Example) -> bool:
    """A public row's group is eight hexadecimal digits of a hash."""
    return int(example.group, 16) < _HELD_OUT_SHARE * 16**8
