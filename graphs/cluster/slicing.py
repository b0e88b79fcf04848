"""One of N consecutive slices of a file, for a task of a job array."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Self

from a3e import stimuli
from a3e.errors import A3EError
from a3e.jsontext import digest

if TYPE_CHECKING:
    from ..runs import Source


@dataclass(frozen=True)
class Shard:
    number: int
    """From 1."""
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """0/N is N/N, so that an array covers every row once whether it counts from 0 or 1."""
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
        if not match or not max(1, int(match[1])) <= int(match[2]):
            raise A3EError(f"--shard must be I/N with I at most N, such as 2/8; not {text!r}.")
        return cls(int(match[1]) or int(match[2]), int(match[2]))

    def own(self, path: Path) -> Path:
        """This shard's own file of that name. The names sort in the order of the rows."""
        tag = f".shard-{self.number:0{len(str(self.total))}}-of-{self.total}"
        return path if tag in path.name else path.with_name(f"{path.stem}{tag}{path.suffix}")

    def of(self, source: Source, columns: stimuli.Columns) -> Source:
        if source.digest is None:
            return source  # A resumed run whose file is gone has just its own rows stored.
        records = self._slice(source, columns)
        return replace(source, digest=digest(source.digest, vars(self)), records=records)

    def _slice(self, source: Source, columns: stimuli.Columns) -> Iterator[stimuli.Record]:
        rows = sum(1 for _ in stimuli.read_records(Path(source.name), columns))
        first, end = (rows * number // self.total for number in (self.number - 1, self.number))
        yield from islice(source.records, first, end)
