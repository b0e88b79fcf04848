"""Reading Parquet, a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_jsonable_python

from a3e.errors import A3EError

from .records import Columns, Record


def read_parquet(path: Path, columns: Columns) -> Iterator[Record]:
    try:
        with pq.ParquetFile(path) as file:
            stories = columns.find(file.schema_arrow.names) or ()
            rows = (row for chunk in file.iter_batches(1024) for row in chunk.to_pylist())
            for number, row in enumerate(rows, 1):
                for name in stories:  # Some programs store text as bytes.
                    if isinstance(row[name], bytes):
                        row[name] = row[name].decode(errors="replace")
                yield Record.of(f"row {number}", to_jsonable_python(row, bytes_mode="base64"))
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise A3EError(f"not a readable Parquet file ({error})") from error


def schema_of(data: Any) -> bytes | None:
    """Of a file, a Dataset, a DataFrame or an Arrow table; None if Arrow cannot hold its values."""
    try:
        if isinstance(data, Path):
            schema = pq.read_schema(data)
        elif hasattr(data, "with_format"):
            schema = data.features.arrow_schema
        else:
            schema = pa.table(data[:1000]).schema
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return None
    return bytes(schema.serialize())
