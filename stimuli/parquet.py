"""Reading Parquet, a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_jsonable_python

from a3e.errors import A3EError

from .records import Record


def read_parquet(path: Path) -> Iterator[Record]:
    try:
        with pq.ParquetFile(path) as file:
            rows = (row for chunk in file.iter_batches(1024) for row in chunk.to_pylist())
            for number, row in enumerate(rows, 1):
                yield Record.of(f"row {number}", to_jsonable_python(row, bytes_mode="base64"))
    except (pa.ArrowException, ValueError) as error:
        raise A3EError(f"not a readable Parquet file ({error})") from error


def read_schema(path: Path) -> bytes:
    return bytes(pq.read_schema(path).serialize())
