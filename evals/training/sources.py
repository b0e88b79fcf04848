"""What the shipped model learns from, and which part of it is held out from the judge."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from random import Random

from a3e import stimuli
from a3e.errors import A3EError, RowError
from a3e.jsontext import digest

from .examples import Example, Truth
from .families import Family, Lesson

_KINDS = {
    "analogy": Truth(None, True, True),
    "target": Truth(None, True, True),
    "distractor": Truth(None, True, False),
    "noun": Truth(None, False, False),
    "random": Truth(None, False, False),
}
"""What the `kind` of a ParallelPARC or StoryAnalogy row says. Neither rates entities."""
_HELD_OUT_SHARE = 0.3
_HELD_OUT_PAIRS_PER_FAMILY = 10


@dataclass(frozen=True)
class Sources:
    families: list[Family]
    public: dict[str, list[Example]]

    def lessons(self, random: Random) -> Iterator[Lesson]:
        """One round: every story of the corpus with new partners, and every public row."""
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
        return {"corpus": corpus} | public

    def examples(self) -> Iterator[Example]:
        for examples in (*(each.examples() for each in self.families), *self.public.values()):
            yield from examples


def read_public(path: Path, leave_out: frozenset[str] = frozenset()) -> list[Example]:
    """Rows with `base`, `target`, `kind` and `group`, but for the groups in `leave_out`."""
    columns = stimuli.Columns((("base", "target", "kind", "group"),))
    examples = []
    for record in stimuli.read_records(path, columns):
        try:
            examples.append(_example(record, columns))
        except RowError as error:
            raise A3EError(f"{path}, {record.place}: {record.error or error}") from None
    return [example for example in examples if example.group not in leave_out]


def read_groups(path: Path) -> frozenset[str]:
    columns = stimuli.Columns((("group",),))
    return frozenset(str(each.fields.get("group")) for each in stimuli.read_records(path, columns))


def _example(record: stimuli.Record, columns: stimuli.Columns) -> Example:
    *_, kind, group = (str(record.fields[name]) for name in columns.require(record.fields))
    if kind not in _KINDS:
        raise RowError(f"the kind {kind!r} is not one of {', '.join(_KINDS)}")
    return Example(stimuli.pair_in(record.fields, stimuli.pair_columns()), _KINDS[kind], group)


def _is_held_out(example: Example) -> bool:
    return int(digest(example.group)[:8], 16) < _HELD_OUT_SHARE * 16**8
