"""Writing JSON rows as Parquet, a chunk at a time."""

import json
from base64 import urlsafe_b64decode
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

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
_UNTYPABLE = (pa.ArrowException, OverflowError, UnicodeError)
_FROM_TEXT: dict[Callable[[Any], bool], Callable[[str], object]] = {
    pa.types.is_timestamp: TypeAdapter(datetime).validate_python,
    pa.types.is_date: TypeAdapter(date).validate_python,
    pa.types.is_time: TypeAdapter(time).validate_python,
    pa.types.is_duration: TypeAdapter(timedelta).validate_python,
    pa.types.is_decimal: Decimal,
    pa.types.is_binary: urlsafe_b64decode,
    pa.types.is_large_binary: urlsafe_b64decode,
    pa.types.is_fixed_size_binary: urlsafe_b64decode,
}


def write_parquet(lines: Callable[[], Iterable[str]], path: Path, source: bytes | None) -> None:
    known = pa.ipc.read_schema(pa.py_buffer(source)) if source else pa.schema([])
    types = _column_types(lines(), {field.name: field.type for field in known})
    schema = pa.schema(
        {name: pa.string() if kind is None else kind for name, kind in types.items()}
    )
    with pq.ParquetWriter(path, schema) as writer:
        for rows in _chunks(lines()):
            columns = {name: [row.get(name) for row in rows] for name in types}
            for name, kind in types.items():
                if kind is None or name in known.names:
                    columns[name] = [_typed(value, kind) for value in columns[name]]
            writer.write_table(pa.table(columns, schema))


def _chunks(lines: Iterable[str]) -> Iterator[list[dict[str, Any]]]:
    rows = map(json.loads, lines)
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        yield chunk


def _column_types(lines: Iterable[str], known: dict[str, Any]) -> dict[str, Any]:
    """Each column's type, or None where its values share none and are written as text."""
    types: dict[str, Any] = {}
    for rows in _chunks(lines):
        for name in dict.fromkeys(name for row in rows for name in row):
            if name in known and name != "annotation":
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


def _typed(value: Any, kind: Any) -> object:
    """Undo what storing a value as JSON did to it."""
    if value is None:
        return None
    if kind is None:
        return value.encode(errors="backslashreplace") if isinstance(value, str) else to_json(value)
    if isinstance(value, dict):
        return {field.name: _typed(value.get(field.name), field.type) for field in kind}
    if pa.types.is_map(kind):
        return [(_typed(key, kind.key_type), _typed(item, kind.item_type)) for key, item in value]
    if isinstance(value, list):
        return [_typed(item, kind.value_type) for item in value]
    if isinstance(value, str) and not pa.types.is_string(kind):
        return next((read(value) for fits, read in _FROM_TEXT.items() if fits(kind)), value)
    return value
