"""Reading CSV and TSV, and naming the cells of any table from its header."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import Any

from a3e.errors import A3EError, RowError

from .records import (
    FENCE,
    MAX_ROW_CHARACTERS,
    Columns,
    NoRowsError,
    Record,
    check_decoded,
    check_row_size,
)

ROWS_TO_FIND_HEADER = 50
_LINES_OF_A_HEADER = 20
_DELIMITERS = ",;\t|"
_GUARDED = re.compile(r"'+\s*[=+\-@]")
"""Text behind the apostrophe that keeps a spreadsheet from running it as a formula."""


class Header:
    def __init__(self, cells: Iterable[object]) -> None:
        self.titles = list(map(_title, cells))
        self._folded = {title.casefold() for title in self.titles}
        self.names: dict[str, None] = {}
        for position, title in enumerate(self.titles, 1):
            while title in self.names:
                title = f"{title}_{position}"
            self.names[title] = None

    def after(self, cells: Sequence[Any]) -> "Header | None":
        """Where tables were joined, a row repeats the header, perhaps in another order."""
        if _title(cells[0]).strip('"').casefold() not in self._folded:
            return None
        other = Header(_title(cell).strip('"') for cell in cells)
        if other._folded - {""} != self._folded - {""}:
            return None
        spelt = {title.casefold(): title for title in self.titles}
        return Header(spelt.get(title.casefold()) for title in other.titles)

    def record(self, place: str, cells: Sequence[Any], blank: str | None) -> Record:
        """Name the cells. A column with neither a title nor a value is only padding."""
        padded = [*cells, *[blank] * (len(self.names) - len(cells))]
        fields = {
            name: cell[1:]
            if type(cell) is str and cell[:1] == "'" and _GUARDED.match(cell)
            else cell
            for name, title, cell in zip(self.names, self.titles, padded, strict=False)
            if title or cell != blank
        }
        return Record.of(place, fields)


def _title(cell: object) -> str:
    title = "" if cell is None else str(cell).lstrip("\ufeff").strip()
    return title[1:] if _GUARDED.match(title) else title


def is_blank(cells: Iterable[object]) -> bool:
    return not any(cell is not None and str(cell).strip() for cell in cells)


def read_delimited(lines: Iterable[str], columns: Columns) -> Iterator[Record]:
    with closing(_Lines(lines)) as source:
        yield from _records(source, columns)


def _records(source: "_Lines", columns: Columns) -> Iterator[Record]:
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
            continue
        if is_blank(cells) or (len(cells) == 1 and FENCE.fullmatch(cells[0])):
            continue
        if repeated := header.after(cells):
            header = repeated
        else:
            yield header.record(place, cells, "")


class _Lines:
    """Feeds the csv module, keeping the lines of the row in hand so that none is ever lost."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = iter(lines)
        self._returned: deque[str] = deque()
        self.row: list[str] = []
        self._row_size = 0
        self._first = 1
        self._usual_limit = csv.field_size_limit()
        self._has_raised_limit = False

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        line = self._returned.popleft() if self._returned else next(self._lines)
        self.row.append(line)
        self._row_size += len(line)
        check_row_size(self._row_size, f"the row at line {self._first}")
        if self._row_size > self._usual_limit:
            # The csv module's limit on a cell is process-wide, so it is raised only where needed.
            csv.field_size_limit(2 * MAX_ROW_CHARACTERS)
            self._has_raised_limit = True
        return line

    def close(self) -> None:
        if self._has_raised_limit:
            csv.field_size_limit(self._usual_limit)

    def start_row(self) -> str:
        self._first += len(self.row)
        self.row, self._row_size = [], 0
        return f"line {self._first}"

    def row_text(self) -> str:
        return "".join(self.row).rstrip("\r\n")

    def give_back(self, *, keep: int) -> None:
        """Have the row's lines, but for the first few, read again."""
        self._returned.extendleft(reversed(self.row[keep:]))
        del self.row[keep:]
        self._row_size = sum(map(len, self.row))


def _find_header(source: _Lines, columns: Columns) -> tuple[Header, str]:
    """The header is the first row that holds the column names, and they show the delimiter."""
    tried = []
    for _ in range(ROWS_TO_FIND_HEADER):
        for delimiter in _DELIMITERS:
            header = Header(_header_cells(source, delimiter))
            if columns.find(header.names):
                # A lone column has no delimiter, so its commas are only text.
                return header, delimiter if len(header.titles) > 1 else "\t"
            tried.append(header)
            source.give_back(keep=0)
        next(source, None)
        source.start_row()
    if not (titles := likeliest_titles(tried)):
        raise NoRowsError("there are no rows.")
    raise A3EError(f"{columns.not_found(titles)} A table needs a header row.")


def _header_cells(source: _Lines, delimiter: str) -> list[str]:
    """A title may hold a line break, but a stray quote must not swallow the rows."""
    for lines, strict in ((_LINES_OF_A_HEADER, True), (1, False)):
        source.give_back(keep=0)
        options: dict[str, Any] = {"delimiter": delimiter, "strict": strict}
        with suppress(csv.Error):
            return next(csv.reader(islice(source, lines), skipinitialspace=True, **options), [])
    return []


def likeliest_titles(rows: Iterable[Header]) -> list[str]:
    """The titles to show when no row fits: those of the first row with several."""
    titled = [[title for title in row.titles if title] for row in rows]
    return max(titled, key=lambda titles: min(len(titles), 2), default=[])


def _next_cells(
    reader: Iterator[list[str]], source: _Lines, delimiter: str, width: int
) -> list[str]:
    try:
        cells = next(reader)
        if len(source.row) > 1 and _are_whole_rows(source.row, delimiter, width):
            source.give_back(keep=1)
            cells = source.row_text().split(delimiter)
    except csv.Error as error:
        # A stray quote swallows the lines after it, which are read again as rows of their own.
        source.give_back(keep=1)
        cells = source.row_text().split(delimiter)
        # Plain TSV has no quoting, so there a quote is only text.
        if delimiter != "\t" or len(cells) != width:
            raise RowError(f"a quotation mark is unclosed or not doubled ({error})") from None
    check_decoded(source.row_text())
    if len(cells) > width and not is_blank(cells[width:]):
        raise RowError(f"{len(cells)} cells under {width} columns; quote text with {delimiter!r}")
    return cells


def _are_whole_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether two stray quotes have joined lines that each have a row's cells.

    A comma in prose has a space or a quote after it, or stands inside a number.
    """
    prose = re.compile(r"(?!)" if delimiter == "\t" else r'[,;|]["\s]|\d,\d{3}')
    counts = (line.count(delimiter) for line in lines if line.strip())
    if width < 2 or any(count != width - 1 for count in counts):
        return False
    return not any(delimiter in found for line in lines for found in prose.findall(line))
