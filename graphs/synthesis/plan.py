"""From base stories to a run's rows: one for each target that may be written."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

from a3e.errors import RowError
from a3e.jsontext import digest
from a3e.schema import Item, Label, clean_story
from a3e.stimuli import Columns, Record

from ..pipeline import Pipeline
from ..runs import Source, file_source
from ..workspace import Workspace

_USUAL_NAMES = ("base", "story", "text", "source", "story_a", "s1", "source_paragraph")
_ROWS_FOR_EACH_WANTED = 4


@dataclass(frozen=True)
class Plan:
    labels: Sequence[Label]
    column: str | None = None
    per_label: int | None = None
    count: int | None = None

    @property
    def columns(self) -> Columns:
        names = (self.column,) if self.column else _USUAL_NAMES
        return Columns(tuple((name,) for name in names), "Name it with --base-column.")

    def source(self, bases: Source, pipeline: Pipeline) -> Source:
        """Every base comes up before any comes again, and all labels of one base together."""
        if bases.digest is None:
            return bases
        records = list(bases.records)
        passes = self.per_label or self._passes_for_count(len(records))
        origin = {
            "file": Path(bases.name).name,
            "generator": pipeline.recipe["generator"]["name"],
            "recipe": pipeline.fingerprint,
        }
        rows = self._rows(records, passes, origin)
        return replace(bases, digest=digest(bases.digest, self.labels, passes), records=rows)

    def _passes_for_count(self, bases: int) -> int:
        return ceil(_ROWS_FOR_EACH_WANTED * (self.count or 0) / (bases * len(self.labels))) or 1

    def _rows(self, records: list[Record], passes: int, origin: Item) -> Iterator[Record]:
        takes: Counter[str | None] = Counter()
        for turn in range(1, passes + 1):
            for number, record in enumerate(records, 1):
                base, fields, error = self._story_in(record)
                takes[base] += 1
                whence = origin | {"row": number, "take": takes[base], "fields": fields}
                for label in self.labels:
                    name = f"{number}-{label.name.lower()}-{turn}"
                    row = {"id": name, "base": base, "wanted": label.value, "origin": whence}
                    yield Record.of(record.place, row, error)

    def _story_in(self, record: Record) -> tuple[str | None, Item, str | None]:
        """The base and the other fields; or no base, all the fields, and what is wrong."""
        try:
            if record.error:
                raise RowError(record.error)
            (column,) = self.columns.require(record.fields)
            base = clean_story(record.fields[column], "base")
        except RowError as error:
            return None, record.fields, str(error)
        return base, {name: value for name, value in record.fields.items() if name != column}, None


async def read_bases(workspace: Workspace, path: Path, plan: Plan) -> Source:
    """Read all of the input now, so that a wrong file is reported before a model is loaded."""
    source = replace(file_source(workspace, path, plan.columns, _job_in), schema=None)
    if source.digest is None and workspace.resuming:
        return source  # The input is gone, and the database has the rows.
    records = await asyncio.to_thread(lambda: list(source.records))
    return replace(source, records=records, digest=digest([record.text for record in records]))


def _job_in(row: Item) -> Item:
    return {"base": row["base"], "wanted": row["wanted"], "take": row["origin"]["take"]}
