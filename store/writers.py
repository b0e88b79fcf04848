"""Writing rows in the format that a file's extension names."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from a3e.errors import A3EError
from a3e.jsontext import to_json

Lines = Callable[[], Iterable[str]]
"""Gives the rows as JSON text. A table needs two passes: one to find the columns, one to write."""

EXTENSIONS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NOT_JSON = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|NaN|-?Infinity')
_WORDS: dict[object, str] = {None: "", True: "true", False: "false"}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


def check_format(path: Path) -> None:
    if path.suffix.lower() not in EXTENSIONS:
        raise A3EError(
            f"Cannot write a file of the kind of {path}. End it in {', '.join(EXTENSIONS)}."
        )


def print_rows(lines: Iterable[str]) -> None:
    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in _strict(lines))
    sys.stdout.buffer.flush()


def write_rows(lines: Lines, path: Path, extension: str, schema: bytes | None = None) -> None:
    """`schema` gives Parquet columns back the types that they came with."""
    match extension.lower():
        case ".parquet":
            from .parquet import write_parquet  # Only Parquet needs pyarrow's start-up time.

            write_parquet(lines, path, schema)
        case ".csv":
            _write_table(lines, path, ",")
        case ".tsv":
            _write_table(lines, path, "\t")
        case ".json":
            _write_array(_strict(lines()), path)
        case _:
            with path.open("wb") as file:
                file.writelines(f"{line}\n".encode() for line in _strict(lines()))


def _strict(lines: Iterable[str]) -> Iterator[str]:
    """JSON has no NaN or Infinity, so they become null. All else stays as it was written."""
    for line in lines:
        is_suspect = "NaN" in line or "Infinity" in line
        yield _NOT_JSON.sub(lambda found: found[1] or "null", line) if is_suspect else line


def _write_array(lines: Iterable[str], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        file.writelines(f"{',' if number else ''}\n{line}" for number, line in enumerate(lines))
        file.write("\n]\n")


def _write_table(lines: Lines, path: Path, delimiter: str) -> None:
    found: dict[str, Any] = {}
    is_ascii = True
    for line in lines():
        found |= _flattened(line)
        is_ascii = is_ascii and line.isascii() and "\\u" not in line
    columns = sorted(found, key=lambda name: name.startswith("annotation."))
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        plain = csv.writer(file, delimiter=delimiter)
        quoting = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL)
        plain.writerow(map(_cell, columns))
        for row in map(_flattened, lines()):
            cells = [_cell(row.get(name)) for name in columns]
            # Readers pass over the spaces before a cell, unless it is quoted.
            (quoting if " " in [cell[:1] for cell in cells] else plain).writerow(cells)


def _flattened(line: str) -> dict[str, Any]:
    row: dict[str, Any] = json.loads(line)
    if isinstance(row.get("annotation"), dict):
        row |= {f"annotation.{name}": value for name, value in row.pop("annotation").items()}
    return row


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return _WORDS[value] if value is None or type(value) is bool else to_json(value)
    # A spreadsheet runs such text as a formula unless an apostrophe leads it; reading drops one.
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
