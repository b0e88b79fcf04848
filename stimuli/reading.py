"""The one way in for users' rows: JSON, text tables, xlsx, Parquet, stdin and rows in memory."""

import gzip
import io
import json
import logging
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from a3e.errors import A3EError, RowError
from a3e.jsontext import to_json
from a3e.settings import STANDARD_STREAM, PathLike

from .records import (
    FENCE,
    MAX_NESTING,
    MAX_ROW_CHARACTERS,
    Columns,
    NoRowsError,
    Record,
    check_decoded,
    check_not_utf8,
    check_row_size,
    flattened,
)
from .tables import read_delimited

log = logging.getLogger("a3e")

Data = PathLike | Iterable[Any]
"""A file, `-` for stdin, an iterable of mappings or tuples, a DataFrame or a Dataset."""

MAX_ARRAY_CHARACTERS = 256_000_000
_SAMPLE_BYTES = 16 * 2**20
_TOO_RARE = ("utf-7", "hz", "mac-latin2", "mac-iceland", "mac-turkish", "cp775")
"""Encodings that chardet takes a short file to be in more often than a table really is."""
_ROWS_TO_FIND_COLUMNS = 100
_UNREADABLE = (".xls", ".ods", ".numbers", ".zip", ".zst", ".bz2", ".xz", ".docx", ".pdf")
_STARTS_JSON = re.compile(r"\s*(```\w*\s*)?(\{|\[\s*([{\]]|$))")
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"


def path_of(data: Data | None) -> Path | None:
    return Path(data) if isinstance(data, str | os.PathLike) else None


def is_stream(path: Path) -> bool:
    """Stdin or a named pipe, which can be read only once."""
    return path == STANDARD_STREAM or path.is_fifo()


def unzipped(path: Path) -> Path:
    """The name without `.gz`."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def default_output(source: Path | None, ending: str) -> Path:
    """Beside the input, with its stem and this ending; stdout for a stream."""
    if source is None:
        raise A3EError("Rows that come from no file give the output no name. Name a file.")
    if is_stream(source):
        return STANDARD_STREAM
    return source.with_name(unzipped(source).stem + ending)


def read_records(data: Data, columns: Columns, encoding: str | None = None) -> Iterator[Record]:
    """Yield every row, a bad one with its `error`. A file that cannot be used at all raises."""
    if (path := path_of(data)) is None:
        rows = enumerate(rows_of(data), 1)
        yield from _with_columns((record_of(f"row {n}", row, columns) for n, row in rows), columns)
        return
    name = "stdin" if path == STANDARD_STREAM else path
    try:
        yield from _with_columns(_read(path, columns, encoding), columns)
    except (OSError, EOFError, zlib.error) as error:
        raise A3EError(f"Cannot read {name}: {getattr(error, 'strerror', 0) or error}.") from error
    except NoRowsError as error:
        raise NoRowsError(f"{name}: {error}") from error
    except (A3EError, UnicodeError) as error:
        raise A3EError(f"{name}: {error}") from error


def source_schema(data: Data) -> bytes | None:
    """The column types of Parquet or of a table in memory, to write its rows back with."""
    path = path_of(data)
    if not (path.suffix.lower() == ".parquet" if path else hasattr(data, "shape")):
        return None
    from .parquet import schema_of

    return schema_of(path or data)


def _with_columns(records: Iterator[Record], columns: Columns) -> Iterator[Record]:
    """Refuse a file in which no early row has the columns, instead of failing every row."""
    held: list[Record] = []
    for record in islice(records, _ROWS_TO_FIND_COLUMNS):
        held.append(record)
        if columns.pick(record.fields):
            yield from chain(held, records)
            return
    if readable := [record for record in held if not record.error]:
        raise A3EError(columns.not_found(flattened(readable[0].fields)))
    if not held:
        raise NoRowsError("there are no rows.")
    raise A3EError(f"{held[0].place}: {held[0].error}")


def rows_of(data: Any) -> Iterable[Any]:
    """The rows of a DataFrame, an Arrow table or a Dataset in any format, as Python values."""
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
        has_ids = any(name and name not in data.columns for name in data.index.names)
        rows = data.reset_index(drop=not has_ids).to_dict("records")
    elif not isinstance(data, Iterable):
        raise A3EError(f"Give a file, an iterable of rows or a table, not {type(data).__name__}.")
    return rows


def record_of(place: str, row: Any, columns: Columns) -> Record:
    """A bare story or a tuple of stories gets the names of the needed columns."""
    try:
        value, names = _as_json(row._asdict() if hasattr(row, "_asdict") else row), columns.choices
    except RowError as error:
        return Record.unreadable(place, type(row).__name__, str(error))
    if isinstance(value, dict):
        for name in columns.find(value) or ():
            if isinstance(row, Mapping) and isinstance(row[name], bytes):
                value[name] = row[name].decode(errors="replace")
        return Record.of(place, value)
    if len(cells := value if isinstance(value, list) else [value]) == len(names[0]):
        return Record.of(place, dict(zip(names[0], cells, strict=True)))
    cause = f"a row is a mapping or a ({', '.join(names[0])}) tuple, not this {type(row).__name__}"
    return Record.unreadable(place, to_json(value), cause)


def is_missing(value: object) -> bool:
    """Frames mark a missing value as NaN, NaT or NA."""
    is_nan = isinstance(value, float) and value != value
    return is_nan or type(value).__name__ in ("NAType", "NaTType")


def _as_json(value: Any, depth: int = 1) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if depth > MAX_NESTING:
        raise RowError(_TOO_DEEP)
    if isinstance(value, Mapping):
        return {str(name): _as_json(each, depth + 1) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each, depth + 1) for each in value]
    if getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m"):
        value = value.astype(f"{value.dtype.kind}8[us]")  # Finer times would become integers.
    if convert := getattr(value, "tolist", None) or getattr(value, "as_py", None):
        return _as_json(convert(), depth + 1)
    if is_missing(value):
        return None
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)


def open_text(path: Path, encoding: str | None = None) -> io.TextIOWrapper:
    """Open a text file or stdin. Undecodable bytes come through as surrogates."""
    stream = _open_bytes(path)
    return _decoded(stream, encoding or _guess_encoding(stream, path))


def read_text(path: Path, encoding: str | None = None) -> str:
    """All of a plain text file, such as a list of words."""
    try:
        with open_text(path, encoding) as file:
            check_decoded(text := file.read())
    except (OSError, UnicodeError, RowError) as error:
        raise A3EError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from error
    return text


def _open_bytes(path: Path) -> io.BufferedReader:
    if path != unzipped(path):
        return io.BufferedReader(gzip.open(path), _SAMPLE_BYTES)
    is_stdin = path == STANDARD_STREAM
    file = io.FileIO(0 if is_stdin else path, closefd=not is_stdin)
    return io.BufferedReader(file, _SAMPLE_BYTES)


def _guess_encoding(stream: io.BufferedReader, path: Path) -> str:
    import chardet

    found = chardet.detect(stream.peek(), max_bytes=_SAMPLE_BYTES, exclude_encodings=_TOO_RARE)
    guess = "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])
    if not guess.lower().startswith("utf"):
        check_not_utf8(stream.peek(), guess)
        log.warning("%s is read as %s, which is a guess; --encoding overrides it.", path, guess)
    return guess


def _decoded(stream: io.BufferedReader, encoding: str) -> io.TextIOWrapper:
    try:
        return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")
    except LookupError:
        raise A3EError(f"{encoding!r} is no encoding. Give one such as utf-8 or cp1250.") from None


def _read(path: Path, columns: Columns, encoding: str | None) -> Iterator[Record]:
    # openpyxl and pyarrow are loaded only for their own files: each costs more than a small run.
    if (suffix := path.suffix.lower()) == ".parquet":
        from .parquet import read_parquet

        return read_parquet(path, columns)
    if suffix in (".xlsx", ".xlsm"):
        from .workbooks import read_workbook

        return read_workbook(path, columns)
    if suffix in _UNREADABLE:
        raise A3EError(f"{suffix} files cannot be read. Use JSONL, JSON, CSV, xlsx or Parquet.")
    return _read_text(path, columns, encoding)


def _read_text(path: Path, columns: Columns, encoding: str | None) -> Iterator[Record]:
    with _open_bytes(path) as stream:
        start = stream.peek()[:4096]
        if start.startswith((b"PK\x03\x04", b"PAR1\x15", b"\x1f\x8b")):
            raise A3EError(
                "this is a workbook or Parquet, or is compressed. "
                "Give a file named .xlsx, .parquet or .gz."
            )
        # JSON is UTF-8, unless its first bytes show UTF-16 or UTF-32.
        json_encoding = json.detect_encoding(start)
        is_json = unzipped(path).suffix.lower() in (".jsonl", ".ndjson", ".json")
        if is_json or _STARTS_JSON.match(start.decode(json_encoding, "replace")):
            encoding = encoding or json_encoding
        file = _decoded(stream, encoding or _guess_encoding(stream, path))
        lines = iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), "")
        opening = "".join(head := list(_opening_lines(lines)))
        if opening.strip() == "{" or re.match(r'\{"[^"]*":\{"0":', opening):
            raise A3EError(
                "this is one JSON object, not rows. Save an array of rows, or a row a line "
                '(in pandas: to_json(orient="records")).'
            )
        if re.match(r"\s*\[\s*[{\]]", opening):
            yield from _read_array(opening + file.read(MAX_ARRAY_CHARACTERS))
        elif is_json or opening.lstrip().startswith("{"):
            yield from _read_lines(chain(head, lines))
        else:
            yield from read_delimited(chain(head, lines), columns)


def _opening_lines(lines: Iterator[str]) -> Iterator[str]:
    """As many as it takes to tell the format."""
    for line in lines:
        yield (line := "\n" if FENCE.fullmatch(line) else line.lstrip("\ufeff"))
        if line.strip() not in ("", "["):
            return


def _read_lines(lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        place = f"line {number}"
        check_row_size(len(line), place)
        # Joining files leaves their byte-order marks at the starts of lines.
        text = line.lstrip("\ufeff").strip()
        if text and not (text[0] == "`" and FENCE.fullmatch(text)):
            yield _parsed(place, text)


def _read_array(text: str) -> Iterator[Record]:
    if len(text) > MAX_ARRAY_CHARACTERS:
        raise A3EError(f"a JSON array may have {MAX_ARRAY_CHARACTERS:,} characters. Use JSONL.")
    try:
        rows = json.loads(text.rstrip().removesuffix("```"))
    except RecursionError:
        raise A3EError(_TOO_DEEP) from None
    except ValueError as error:
        raise A3EError(f"not valid JSON: {error}") from None
    del text
    for number, row in enumerate(rows, 1):
        place, text = f"item {number}", to_json(row)
        check_row_size(len(text), place)
        yield _parsed(place, text, row)


def _parsed(place: str, text: str, row: Any = None) -> Record:
    """`row` is what `text` holds, where that is known. `text` then has stray bytes as escapes."""
    try:
        check_decoded(json.dumps(row, ensure_ascii=False) if row and "\\udc" in text else text)
        fields = row or json.loads(text)
        if not isinstance(fields, dict):
            raise RowError("expected a JSON object, in braces")
        if text.count("[") + text.count("{") > MAX_NESTING and _is_too_deep(fields):
            raise RowError(_TOO_DEEP)
    except json.JSONDecodeError as error:
        return Record.unreadable(place, text, f"not valid JSON: {error.msg} (column {error.colno})")
    except RecursionError:
        return Record.unreadable(place, text, _TOO_DEEP)
    except (RowError, ValueError) as error:
        return Record.unreadable(place, text, str(error))
    return Record(place, fields, text)


def _is_too_deep(value: object, depth: int = 1) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return depth > MAX_NESTING or any(_is_too_deep(item, depth + 1) for item in inner)
