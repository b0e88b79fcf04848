"""Writing JSON rows as Parquet, a chunk at a time."""

import json
import math
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from a3e.jsontext import to_json
from a3e.schema import EntityPair, Judgements, Label, Link

ANNOTATION_TYPE = pa.struct(
    {
        "status": pa.string(),
        "label": pa.string(),
        **dict.fromkeys(Judgements._fields, pa.bool_()),
        "score": pa.float64(),
        "confidence": pa.float64(),
        "probabilities": pa.struct({label.value: pa.float64() for label in Label}),
        "needs_review": pa.bool_(),
        "doubt": pa.string(),
        "entities": pa.list_(pa.struct(dict.fromkeys(EntityPair.model_fields, pa.string()))),
        "mapping": pa.list_(
            pa.struct(
                dict.fromkeys(Link.model_fields, pa.string())
                | {"base_number": pa.int64(), "target_numbers": pa.list_(pa.int64())}
            )
        ),
        **dict.fromkeys(("reason", "annotator", "error"), pa.string()),
    }
)
"""Stated, not inferred, so that files with and without failures have the same schema."""

_CHUNK_ROWS = 2048
_FIRST_GUESS = {"annotation": ANNOTATION_TYPE}
_CONSTANTS = {"NaN": None, "Infinity": math.inf, "-Infinity": -math.inf}
_UNTYPABLE = (pa.ArrowException, ArithmeticError, TypeError, ValueError)
_FROM_TEXT: dict[Callable[[Any], bool], Callable[[str], object]] = {
    pa.types.is_timestamp: TypeAdapter(datetime).validate_python,
    pa.types.is_date: TypeAdapter(date).validate_python,
    pa.types.is_time: TypeAdapter(time).validate_python,
    pa.types.is_duration: TypeAdapter(timedelta).validate_python,
    pa.types.is_decimal: Decimal,
    lambda kind: isinstance(kind, pa.UuidType): lambda text: UUID(text).bytes,
    lambda kind: "binary" in str(kind): partial(b64decode, altchars=b"-_", validate=True),
}


class _MisfitError(Exception):
    """Names a column whose values do not fit the type that it was given."""


def write_parquet(lines: Callable[[], Iterable[str]], path: Path, source: bytes | None) -> None:
    """A column keeps its type in `source`. Failing that it takes its values', or else is text."""
    known = {f.name: f.type for f in pa.ipc.read_schema(pa.py_buffer(source))} if source else {}
    known.pop("annotation", None)
    # In JSON a NaN stands for a missing value, in a column of any type.
    parse = json.JSONDecoder(parse_constant=float if source else _CONSTANTS.get).decode
    types = _column_types(_chunks(map(parse, lines())), known)
    while True:
        try:
            return _write(_chunks(map(parse, lines())), path, types)
        except _MisfitError as misfit:
            (name,) = misfit.args
            if known.pop(name, None) is None:
                types[name] = None
            else:
                del types[name]
                types = _column_types(_chunks(map(parse, lines())), types)


def _chunks(rows: Iterator[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        yield chunk


def _column_types(chunks: Iterable[list[dict[str, Any]]], known: dict[str, Any]) -> dict[str, Any]:
    """Each column's type, or None where its values share none and are written as text."""
    types: dict[str, Any] = {}
    for rows in chunks:
        for name in dict.fromkeys(name for row in rows for name in row):
            if name in known:
                types[name] = known[name]
            elif (so_far := types.get(name, _FIRST_GUESS.get(name, pa.null()))) is not None:
                types[name] = _widened(so_far, [row.get(name) for row in rows])
    return types


def _widened(kind: Any, values: list[object]) -> Any:
    try:
        schemas = [pa.schema({"column": each}) for each in (kind, pa.array(values).type)]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        # Parquet refuses some Arrow types, such as the type of an empty object.
        pq.write_table(schema.empty_table(), pa.BufferOutputStream())
    except _UNTYPABLE:
        return None
    return schema.field(0).type


def _write(chunks: Iterable[list[dict[str, Any]]], path: Path, types: dict[str, Any]) -> None:
    schema = pa.schema({_as_text(n): pa.string() if t is None else t for n, t in types.items()})
    with pq.ParquetWriter(path, schema) as writer:
        for rows in chunks:
            columns = [_column(name, kind, rows) for name, kind in types.items()]
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))


def _column(name: str, kind: Any, rows: list[dict[str, Any]]) -> Any:
    values = [row.get(name) for row in rows]
    if kind is None:
        return pa.array([None if each is None else _as_text(each) for each in values], pa.string())
    try:
        if kind not in (ANNOTATION_TYPE, pa.string(), pa.large_string()):
            values = [_typed(value, kind) for value in values]
        return pa.array(values, kind)
    except _UNTYPABLE:
        raise _MisfitError(name) from None


def _as_text(value: object) -> str:
    text = value if isinstance(value, str) else to_json(value)
    return text.encode(errors="backslashreplace").decode()


def _typed(value: Any, kind: Any) -> object:
    """Undo what storing a value as JSON did to it."""
    if value is None:
        return None
    if pa.types.is_dictionary(kind):
        return _typed(value, kind.value_type)
    if isinstance(value, dict) and pa.types.is_struct(kind):
        return {name: _typed(each, _field_type(kind, name)) for name, each in value.items()}
    if isinstance(value, list) and pa.types.is_map(kind):
        return [(_typed(key, kind.key_type), _typed(item, kind.item_type)) for key, item in value]
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_typed(item, kind.value_type) for item in value]
    # Arrow would take text for a list of letters, and true for 1.
    if pa.types.is_nested(kind) or isinstance(value, bool) != pa.types.is_boolean(kind):
        raise TypeError(value)
    return _reader(kind)(value) if isinstance(value, str) else value


def _field_type(struct: Any, name: str) -> Any:
    if (position := struct.get_field_index(name)) < 0:
        raise TypeError(name)
    return struct.field(position).type


@lru_cache(maxsize=64)
def _reader(kind: Any) -> Callable[[str], object]:
    return next((read for fits, read in _FROM_TEXT.items() if fits(kind)), str)
