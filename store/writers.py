"""Writing rows in the format that a file's extension names."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from a3e.errors import A3EError
from a3e.jsontext import to_json

Lines = Callable[[], Iterable[str]]
"""Gives the rows as JSON text. A table needs two passes: one to find the columns, one to write."""

_EXTENSIONS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _EXTENSIONS:
        raise A3EError(
            f"Cannot write a file of the kind of {path}. End it in {', '.join(_EXTENSIONS)}."
        )


def print_rows(lines: Iterable[str]) -> None:
    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)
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
            _write_array(lines(), path)
        case _:
            with path.open("wb") as file:
                file.writelines(f"{line}\n".encode() for line in lines())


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
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(map(_cell, columns))
        rows = map(_flattened, lines())
        writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)


def _flattened(line: str) -> dict[str, Any]:
    row: dict[str, Any] = json.loads(line)
    if isinstance(row.get("annotation"), dict):
        row |= {f"annotation.{name}": value for name, value in row.pop("annotation").items()}
    return row


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else to_json(value)
    # A spreadsheet runs such text as a formula unless an apostrophe leads it.
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
