"""Reading JSON Lines, and files that are one JSON array."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from a3e.errors import A3EError, RowError
from a3e.jsontext import to_json

from .records import Record, check_decoded, check_row_size

MAX_NESTING = 50
MAX_ARRAY_CHARACTERS = 256_000_000
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"


def starts_array(text: str) -> bool:
    return bool(re.match(r"\s*\[\s*[{\]]", text))


def starts_columns_or_wrapper(text: str) -> bool:
    """An indented object, or the object of columns that pandas writes by default."""
    return text.strip() == "{" or bool(re.match(r'\{"[^"]*":\{"0":', text))


def read_json_lines(lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        place = f"line {number}"
        check_row_size(len(line), place)
        # Joining files leaves their byte-order marks at the starts of lines.
        if text := line.lstrip("\ufeff").strip():
            yield _record(place, text)


def read_json_array(opening: str, rest: TextIO) -> Iterator[Record]:
    text = opening + rest.read(MAX_ARRAY_CHARACTERS)
    if len(text) > MAX_ARRAY_CHARACTERS:
        raise A3EError(f"a JSON array may have {MAX_ARRAY_CHARACTERS:,} characters. Use JSONL.")
    try:
        check_decoded(text)
        rows = json.loads(text)
    except RecursionError:
        raise A3EError(_TOO_DEEP) from None
    except ValueError as error:
        raise A3EError(f"not valid JSON: {error}") from None
    for number, row in enumerate(rows, 1):
        place, text = f"item {number}", to_json(row)
        check_row_size(len(text), place)
        yield _record(place, text)


def _record(place: str, text: str) -> Record:
    try:
        check_decoded(text)
        fields = json.loads(text)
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
