"""Reading any of the study's files: responses, labels, survey answers and forms' exports."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from a3e.errors import A3EError

from ..reading import read_records
from ..records import Columns, Record
from .verbs import verb_named

_CONTENT = {"response", "analogy", "label", "choice", "choice_letter"}
_FORM_COLUMNS = {"timestamp", "start_time", "participant", "item", "id"}
_NESTED = ("options", "id_to_direction", "id_to_direction_drawn", "rejected", "arrow_check")


class Table(NamedTuple):
    name: str
    rows: list[tuple[str, dict[str, Any]]]
    """Each row's place, and its fields under lower-case names."""

    @property
    def columns(self) -> set[str]:
        return {name for _, row in self.rows for name in row}

    def fault(self, place: str, problem: object) -> A3EError:
        return A3EError(f"{self.name}, {place}: {problem}.")


@dataclass(frozen=True)
class _StudyColumns(Columns):
    """A form names its columns freely, so no fixed set of names would find its header."""

    def find(self, names: Iterable[str]) -> tuple[str, ...] | None:
        found = [name for name in map(_plain, names) if name]
        asks = sum(bool(re.search("choice|analogy", name)) for name in found)
        is_form = len(found) > 1 and (asks > 1 or not _FORM_COLUMNS.isdisjoint(found))
        return tuple(found) if is_form or not _CONTENT.isdisjoint(found) else None


_COLUMNS = _StudyColumns(
    (("verb", "response"), ("verb", "choice"), ("analogy",), ("label",)),
    "A form's export needs a column such as 'fled: choice' for each verb.",
)


def read_table(path: Path) -> Table:
    """A damaged row stops the reading: leaving it out would change the figures unseen."""
    table = Table(str(path), [])
    table.rows.extend(_rows(table, read_records(path, _COLUMNS)))
    return table


def _rows(table: Table, records: Iterable[Record]) -> Iterator[tuple[str, dict[str, Any]]]:
    for record in records:
        if record.error:
            raise table.fault(record.place, record.error)
        row = {_plain(name): value for name, value in record.fields.items()}
        if row.get("verb") is not None:
            row["verb"] = verb_named(row["verb"])
        for name in _NESTED:
            # A CSV holds lists and mappings as JSON text.
            if isinstance(row.get(name), str):
                with suppress(ValueError, RecursionError):
                    row[name] = json.loads(row[name] or "null")
        yield record.place, row


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().casefold())
