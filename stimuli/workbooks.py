"""Reading Excel workbooks."""

import logging
import re
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import column_index_from_string
from openpyxl.utils.escape import unescape
from pydantic_core import to_jsonable_python

from a3e.errors import A3EError

from .records import Columns, Record
from .tables import ROWS_TO_FIND_HEADER, Header, is_blank, likeliest_titles

log = logging.getLogger("a3e")

MAX_UNPACKED_BYTES = 2**30
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")

_SheetRows = Iterator[tuple[int, list[Any]]]


def read_workbook(path: Path, columns: Columns) -> Iterator[Record]:
    """Read every visible sheet that has the columns."""
    try:
        reader = _load(path)
        with closing(reader.wb):
            yield from _read_sheets(reader, columns)
    except (BadZipFile, KeyError, SyntaxError, ValueError, zlib.error) as error:
        raise A3EError(f"not a readable xlsx workbook ({error}).") from error


def _load(path: Path) -> ExcelReader:
    with ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise A3EError("the workbook unpacks to more than the limit of 1 GiB. Use CSV.")
    reader = ExcelReader(path, read_only=True, data_only=True)
    # openpyxl warns of styles and extensions that it drops, which hold no values.
    with warnings.catch_warnings(action="ignore"):
        reader.read()
    return reader


def _read_sheets(reader: ExcelReader, columns: Columns) -> Iterator[Record]:
    parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    tried: list[Header] = []
    found, skipped = False, []
    for sheet in reader.wb.worksheets:
        if sheet.sheet_state != "visible":
            log.warning("The sheet %r is hidden, and is left out.", sheet.title)
            continue
        with reader.archive.open(parts[sheet.title]) as xml:
            rows, before = _rows(sheet, _merged_cells(xml)), len(tried)
        for _, cells in islice(rows, ROWS_TO_FIND_HEADER):
            tried.append(Header(cells))
            if columns.find(tried[-1].names):
                found = True
                yield from _records(sheet.title, tried[-1], rows)
                break
        else:
            skipped += [sheet.title] * bool(likeliest_titles(tried[before:]))
    if not found:
        raise A3EError(columns.not_found(likeliest_titles(tried)))
    for title in skipped:
        log.warning("The sheet %r lacks the columns, and is left out.", title)


def _merged_cells(xml: IO[bytes]) -> dict[int, dict[int, int]]:
    """By first row and column, the last row of each. openpyxl tells only with all cells loaded."""
    merged: dict[int, dict[int, int]] = defaultdict(dict)
    text = b""
    while chunk := xml.read(2**20):
        text = text[-100:] + chunk
        for column, first, last in _MERGED.findall(text) if b"mergeCell" in text else ():
            merged[int(first)][column_index_from_string(column.decode()) - 1] = int(last)
    return merged


def _rows(sheet: Any, merged: dict[int, dict[int, int]]) -> _SheetRows:
    """A merged cell's value fills its column. Across columns it is a heading, and no story."""
    # Some programs record a wrong size for the sheet, which would cut rows off.
    sheet.reset_dimensions()
    above: dict[int, tuple[int, Any]] = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        if is_blank(cells := [_value(cell) for cell in row]):
            continue
        for at, last in merged.get(number, {}).items():
            above[at] = last, cells[at] if at < len(cells) else None
        for at, (last, value) in above.items():
            if number <= last:
                cells += [None] * (at + 1 - len(cells))
                cells[at] = value
        yield number, cells


def _records(sheet: str, header: Header, rows: _SheetRows) -> Iterator[Record]:
    for number, cells in rows:
        if repeated := header.after(cells):
            header = repeated
            continue
        if (more := len(cells) - len(header.titles)) > 0:
            header = Header(header.titles + [""] * more)
        yield header.record(f"{sheet} row {number}", cells, None)


def _value(cell: Any) -> Any:
    if isinstance(value := cell.value, str):
        return unescape(value) if "_x" in value else value
    # An id such as 007 is often the number 7 under the format 000.
    if type(value) is int and len(cell.number_format) > 1 and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))
    return to_jsonable_python(value)
