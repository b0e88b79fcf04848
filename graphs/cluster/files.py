"""The shard files of a Ray job: where each is read, written and signed for."""

import logging
from dataclasses import dataclass
from pathlib import Path

from a3e.errors import A3EError

log = logging.getLogger("a3e")

_FORMATS = (".parquet", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class ShardFile:
    name: str
    """Its path inside the input folder, and inside the output folder."""
    inputs: Path
    outputs: Path

    @property
    def source(self) -> Path:
        return self.inputs / self.name

    @property
    def output(self) -> Path:
        return self.outputs / self.name

    @property
    def receipt(self) -> Path:
        # Readers of Parquet folders pass over names that start with an underscore.
        return self.outputs / "_receipts" / f"{self.name}.receipt"


def find_shards(path: Path, outputs: Path | None) -> list[ShardFile]:
    """Every shard in a folder and below it, or the one file named."""
    if not path.is_dir() and not path.is_file():
        raise A3EError(f"--ray reads a folder of shards or one file, and {path} is neither.")
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    inputs = path if path.is_dir() else path.parent
    name = path.name if path.is_dir() else path.stem
    outputs = (outputs or path.with_name(f"{name}.annotated")).resolve()
    if outputs == inputs or outputs.is_relative_to(path) or path.is_relative_to(outputs):
        raise A3EError(f"The output folder {outputs} overlaps the input. Choose another with -o.")
    if outputs.is_file() or outputs.suffix.lower() in (*_FORMATS, ".csv"):
        raise A3EError(f"With --ray, -o names a folder, which gets a file a shard; not {outputs}.")
    names = _names_in(path) if path.is_dir() else [path.name]
    return [ShardFile(name, inputs, outputs) for name in _readable(names, path)]


def _names_in(folder: Path) -> list[str]:
    files = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    return sorted(str(file) for file in files if not any(part[0] in "._" for part in file.parts))


def _readable(names: list[str], path: Path) -> list[str]:
    shards = [name for name in names if name.lower().endswith(_FORMATS)]
    if not shards:
        raise A3EError(f"--ray found no Parquet or JSONL file at {path}.")
    if others := sorted(set(names) - set(shards)):
        log.warning("Left out %d file(s) not Parquet or JSONL, such as %r.", len(others), others[0])
    return shards
