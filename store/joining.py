"""An output row: the input row, untouched, plus its result."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from a3e.jsontext import to_json

from .runs import Run


@dataclass
class Joiner:
    key: str | None
    """The field that holds the result. Without one, its fields join the row's own."""
    renamed: set[str] = field(default_factory=set)
    """The names under which rows have kept a field of their own that was called `key`."""

    def lines(self, run: Run, **positions: int) -> Iterator[str]:
        return (self.join(row.body, row.outcome.body) for row in run.rows.settled(**positions))

    def join(self, row: str, result: str) -> str:
        if self.key and f'"{self.key}' in row:
            row = self._make_room(row, self.key)
        # Splicing text keeps the input as it was written, down to the format of its numbers.
        opening = row[:-1].rstrip()
        closing = f'"{self.key}": {result}}}' if self.key else result[1:]
        return f"{opening}{'' if opening == '{' else ', '}{closing}"

    def _make_room(self, row: str, key: str) -> str:
        fields: dict[str, Any] = json.loads(row)
        # A table holds the result as the columns `<key>.<field>`.
        taken = {name.partition(".")[0] for name in fields}
        if key not in taken:
            return row
        prefix = "input_"
        while prefix + key in taken:
            prefix += "input_"
        self.renamed.add(prefix + key)
        return to_json(
            {
                prefix + name if name.partition(".")[0] == key else name: value
                for name, value in fields.items()
            }
        )
