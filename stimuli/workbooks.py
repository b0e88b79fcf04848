"""Reading Excel workbooks."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import openpyxl
from pydantic_core import to_jsonable_python

from a3e.errors import A3EError

from .records import Columns, Record
from .tables import ROWS_TO_FIND_HEADER, Header, is_blank, likeliest_titles

MAX_UNPACKED_BYTES = 2**30

_SheetRows = Iterator[tuple[int, list[Any]]]


def read_workbook(path: Path, columns: Columns) -> Iterator[Record]:
    """Read every sheet that has the columns."""
    try:
        with closing(_load(path)) as workbook:
            yield from _read_sheets(workbook, columns)
    except (BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise A3EError(f"not a readable xlsx workbook ({error}).") from error


def _load(path: Path) -> openpyxl.Workbook:
    with ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise A3EError("the workbook unpacks to more than the limit of 1 GiB. Use CSV.")
    # openpyxl warns of styles and extensions that it drops, which hold no values.
    with warnings.catch_warnings(action="ignore"):
        return openpyxl.load_workbook(path, read_only=True, data_only=True)


def _read_sheets(workbook: openpyxl.Workbook, columns: Columns) -> Iterator[Record]:
    tried: list[Header] = []
    found, skipped = False, []
    for sheet in workbook.worksheets:
        rows, before = _rows(sheet), len(tried)
        for _, cells in islice(rows, ROWS_TO_FIND_HEADER):
            tried.append(Header(cells))
            if columns.find(tried[-1].names):
                found = True
                yield from _records(sheet.title, cells, rows)
                break
        else:
            skipped += [sheet.title] * bool(likeliest_titles(tried[before:]))
    if not found:
        raise A3EError(columns.not_found(likeliest_titles(tried)))
    for title in skipped:
        logging.getLogger("a3e").warning("The sheet %r lacks the columns, and is left out.", title)


def _rows(sheet: Any) -> _SheetRows:
    # Some programs record a wrong size for the sheet, which would cut rows off.
    sheet.reset_dimensions()
    return enumerate(([_value(cell) for cell in row] for row in sheet.iter_rows()), 1)


def _records(sheet: str, titles: list[Any], rows: _SheetRows) -> Iterator[Record]:
    for number, cells in rows:
        if not is_blank(cells):
            header = Header(titles + [None] * (len(cells) - len(titles)))
            yield header.record(f"{sheet} row {number}", cells, None)


def _value(cell: Any) -> Any:
    # An id such as 007 is often the number 7 under the format 000.
    if (
        type(cell.value) is int
        and len(cell.number_format) > 1
        and not cell.number_format.strip("0")
    ):
        return str(cell.value).zfill(len(cell.number_format))
    return to_jsonable_python(cell.value)
