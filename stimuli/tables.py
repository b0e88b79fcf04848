"""Reading CSV and TSV, and naming the cells of any table from its header."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from a3e.errors import A3EError, RowError

from .records import MAX_ROW_CHARACTERS, Columns, Record, check_decoded, check_row_size

ROWS_TO_FIND_HEADER = 50
_DELIMITERS = ",;\t|"


class Header:
    def __init__(self, cells: Iterable[object]) -> None:
        self.titles = ["" if cell is None else str(cell).strip() for cell in cells]
        self.names: dict[str, None] = {}
        for position, title in enumerate(self.titles, 1):
            while title in self.names:
                title = f"{title}_{position}"
            self.names[title] = None

    def record(self, place: str, cells: Sequence[Any], blank: str | None) -> Record:
        """Name the cells. A column with neither a title nor a value is only padding."""
        padded = [*cells, *[blank] * (len(self.names) - len(cells))]
        fields = {
            name: cell
            for name, title, cell in zip(self.names, self.titles, padded, strict=False)
            if title or cell != blank
        }
        return Record.of(place, fields)


def is_blank(cells: Iterable[object]) -> bool:
    return all(cell is None or not str(cell).strip() for cell in cells)


def read_delimited(lines: Iterable[str], columns: Columns) -> Iterator[Record]:
    # The csv module's own limit is process-wide, and lower than ours.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_CHARACTERS))
    source = _Lines(lines)
    header, delimiter = _find_header(source, columns)
    reader = csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        place = source.start_row()
        try:
            cells = _next_cells(reader, source, delimiter, len(header.names))
        except StopIteration:
            return
        except RowError as error:
            yield Record.unreadable(place, source.row_text(), str(error))
        else:
            if not is_blank(cells):
                yield header.record(place, cells, "")


class _Lines:
    """Feeds the csv module, keeping the lines of the row in hand so that none is ever lost."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = iter(lines)
        self._returned: deque[str] = deque()
        self._row: list[str] = []
        self._row_size = 0
        self._first = 1

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        line = self._returned.popleft() if self._returned else next(self._lines)
        self._row.append(line)
        self._row_size += len(line)
        check_row_size(self._row_size, f"the row at line {self._first}")
        return line

    def start_row(self) -> str:
        self._first += len(self._row)
        self._row, self._row_size = [], 0
        return f"line {self._first}"

    def row_text(self) -> str:
        return "".join(self._row).rstrip("\r\n")

    def keep_only_first_line(self) -> None:
        self._returned.extendleft(reversed(self._row[1:]))
        del self._row[1:]


def _find_header(source: _Lines, columns: Columns) -> tuple[Header, str]:
    """The header is the first row that holds the column names, and they show the delimiter."""
    tried = []
    for _, line in zip(range(ROWS_TO_FIND_HEADER), source, strict=False):
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                header = Header(cells)
                if columns.find(header.names):
                    # A lone column has no delimiter, so its commas are only text.
                    return header, delimiter if len(cells) > 1 else "\t"
                tried.append(header)
    if not tried:
        raise A3EError("there are no rows.")
    raise A3EError(f"{columns.not_found(likeliest_titles(tried))} A table needs a header row.")


def likeliest_titles(rows: Iterable[Header]) -> list[str]:
    """The titles to show when no row fits: those of the first row with several."""
    titled = [[title for title in row.titles if title] for row in rows]
    return max(titled, key=lambda titles: min(len(titles), 2), default=[])


def _next_cells(
    reader: Iterator[list[str]], source: _Lines, delimiter: str, width: int
) -> list[str]:
    try:
        cells = next(reader)
    except csv.Error as error:
        # A stray quote swallows the lines after it, which are read again as rows of their own.
        source.keep_only_first_line()
        cells = source.row_text().split(delimiter)
        # Plain TSV has no quoting, so there a quote is only text.
        if delimiter != "\t" or len(cells) != width:
            raise RowError(f"a quotation mark is unclosed or not doubled ({error})") from None
    check_decoded(source.row_text())
    if not is_blank(cells[width:]):
        raise RowError(f"{len(cells)} cells under {width} columns; quote text with {delimiter!r}")
    return cells
