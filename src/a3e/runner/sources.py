"""A source is ordered records with a digest: a file, a pipe, rows in memory or a stored run."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from a3e.errors import RowError
from a3e.jsontext import digest
from a3e.schema import Item
from a3e.stimuli.pairs import PairLayout
from a3e.stimuli.reading import Data, is_stream, path_of, source_schema
from a3e.stimuli.records import Record
from a3e.store.outputs import file_digest
from a3e.store.runs import Row, Run

Prepare = Callable[[dict[str, Any]], Item]
"""Picks from a row's fields all that the graph sees of it, or raises RowError.

It may instead give `{"result": ...}`, for a row that needs no graph.
"""


@dataclass(frozen=True)
class Source:
    name: str
    digest: str | None
    """A hash of the content. A stream, which can be read only once, has none."""
    records: Iterable[Record]
    prepare: Prepare
    schema: bytes | None = None
    """The column types of a Parquet file or of a table in memory."""
    file_digest: str | None = None
    """Of the file that the rows come from, by which `resume` can tell that it has changed."""
    is_stored: bool = False
    """Whether the rows come from a run, and so have been sliced or planned already."""

    @classmethod
    def of(cls, data: Data | None, records: Iterable[Record], prepare: Prepare) -> Self:
        """`records` reads `data` lazily. A file is not opened yet, except to hash it."""
        if data is None:
            return cls("rows", None, (), prepare)
        if (path := path_of(data)) is None:
            return replace(cls.listed("rows", list(records), prepare), schema=source_schema(data))
        content = file_digest(path) if path.is_file() and not is_stream(path) else None
        return cls(str(path), content, records, prepare, file_digest=content)

    @classmethod
    def listed(cls, name: str, records: list[Record], prepare: Prepare = dict) -> Self:
        return cls(name, digest([record.text for record in records]), records, prepare)

    def opened(self) -> Self:
        """Read one row now, which reports a wrong file before any model is loaded."""
        if isinstance(self.records, list):
            return self
        records = iter(self.records)
        records = chain(list(islice(records, 1)), records)
        schema = source_schema(Path(self.name)) if self.digest else None
        return replace(self, records=records, schema=schema)

    def stored_in(self, run: Run) -> Self:
        """The same rows, as the run has them."""
        records = (Record(row.place, row.fields, row.body, row.error) for row in run.rows())
        name, content, file = (
            run.input or "",
            run.key.partition(":")[2],
            run.rerun.get("file_digest"),
        )
        return type(self)(name, content, records, self.prepare, run.schema, file, is_stored=True)

    def item(self, row: Row) -> Item:
        try:
            if row.error:
                raise RowError(row.error)
            return self.prepare(json.loads(row.body))
        except RowError as problem:
            return {"error": f"{row.place}: {problem}"}


def pair_source(data: Data | None, layout: PairLayout) -> Source:
    records = () if data is None else layout.read(data)
    return Source.of(data, records, lambda row: layout.pair_in(row)._asdict())
