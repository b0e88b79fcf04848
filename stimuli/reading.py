"""The one way in for users' files: JSONL, JSON, CSV, TSV, xlsx, Parquet and stdin."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import chardet

from a3e.errors import A3EError
from a3e.settings import STANDARD_STREAM, PathLike

from .json_files import read_json_array, read_json_lines, starts_array, starts_columns_or_wrapper
from .records import MAX_ROW_CHARACTERS, Columns, Record
from .tables import read_delimited

_SAMPLE_BYTES = 16 * 2**20
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "gb18030", "cp932", "cp1251"),
)
_ROWS_TO_FIND_COLUMNS = 100

Data = PathLike | Iterable[Any]
"""A file, `-` for stdin, an iterable of mappings, a DataFrame or a Dataset."""


def path_of(data: Data | None) -> Path | None:
    return Path(data) if isinstance(data, str | os.PathLike) else None


def is_stream(path: Path) -> bool:
    """Stdin or a named pipe, which can be read only once."""
    return path == STANDARD_STREAM or path.is_fifo()


def rows_of(data: Any) -> Iterable[Any]:
    """The rows of a DataFrame, an Arrow table or a Dataset in any format, as plain values."""
    if isinstance(data, str | bytes | os.PathLike | Mapping):
        raise A3EError(f"Give an iterable of rows, not one {type(data).__name__}.")
    rows: Iterable[Any] = data
    if hasattr(data, "with_format"):
        rows = data.with_format(None)
    elif hasattr(data, "to_pylist"):
        rows = data.to_pylist()
    elif hasattr(data, "to_dicts"):
        rows = data.to_dicts()
    elif hasattr(data, "iterrows"):
        rows = data.to_dict("records")
    return rows


def read_records(data: Data, columns: Columns) -> Iterator[Record]:
    """Yield every row, a bad one with its `error`. A file that cannot be used at all raises."""
    if (path := path_of(data)) is None:
        rows = enumerate(rows_of(data), 1)
        yield from _with_columns((Record.of(f"row {n}", dict(row)) for n, row in rows), columns)
        return
    name = "stdin" if path == STANDARD_STREAM else path
    try:
        yield from _with_columns(_read(path, columns), columns)
    except OSError as error:
        raise A3EError(f"Cannot read {name}: {error.strerror or error}.") from error
    except (A3EError, UnicodeError) as error:
        raise A3EError(f"{name}: {error}") from error


def source_schema(path: Path) -> bytes | None:
    """A Parquet file's column types, so that its rows can be written back with them."""
    if path.suffix.lower() != ".parquet":
        return None
    from .parquet import read_schema

    return read_schema(path)


def open_text(path: Path) -> io.TextIOWrapper:
    """Open a text file or stdin. Undecodable bytes come through as surrogates."""
    is_stdin = path == STANDARD_STREAM
    stream = io.BufferedReader(
        io.FileIO(0 if is_stdin else path, closefd=not is_stdin), _SAMPLE_BYTES
    )
    guess = chardet.detect(stream.peek(), max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS)
    encoding = "utf-8" if guess["encoding"] in (None, "ascii") else guess["encoding"]
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")


def _read(path: Path, columns: Columns) -> Iterator[Record]:
    # openpyxl and pyarrow are loaded only for their own files: each costs more than a small run.
    match path.suffix.lower():
        case ".parquet":
            from .parquet import read_parquet

            return read_parquet(path)
        case ".xlsx" | ".xlsm":
            from .workbooks import read_workbook

            return read_workbook(path, columns)
        case ".xls" | ".ods" | ".numbers" | ".gz" | ".zip" | ".zst" | ".docx" | ".pdf" as other:
            raise A3EError(f"{other} files cannot be read. Use JSONL, JSON, CSV, xlsx or Parquet.")
    return _read_text(path, columns)


def _read_text(path: Path, columns: Columns) -> Iterator[Record]:
    with open_text(path) as file:
        lines = iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), "")
        head = []
        for line in lines:
            head.append(line)
            if line.strip() not in ("", "["):
                break
        opening, suffix = "".join(head), path.suffix.lower()
        if opening.startswith(("PK\x03\x04", "PAR1\x15")):
            raise A3EError("this is a workbook or Parquet. Give a file named .xlsx or .parquet.")
        if starts_columns_or_wrapper(opening):
            raise A3EError(
                "this is one JSON object, not rows. Save an array of rows, or a row a line "
                '(in pandas: to_json(orient="records")).'
            )
        if starts_array(opening):
            yield from read_json_array(opening, file)
        elif suffix in (".jsonl", ".ndjson", ".json") or opening.lstrip().startswith("{"):
            yield from read_json_lines(chain(head, lines))
        else:
            yield from read_delimited(chain(head, lines), columns)


def _with_columns(records: Iterator[Record], columns: Columns) -> Iterator[Record]:
    """Refuse a file in which no early row has the columns, instead of failing every row."""
    held: list[Record] = []
    for record in islice(records, _ROWS_TO_FIND_COLUMNS):
        held.append(record)
        if columns.find(record.fields):
            yield from chain(held, records)
            return
    if readable := [record for record in held if not record.error]:
        raise A3EError(columns.not_found(readable[0].fields))
    raise A3EError(f"{held[0].place}: {held[0].error}" if held else "there are no rows.")
