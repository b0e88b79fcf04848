"""Shards: one of N slices of a file for a job array, and the files of a folder for Ray."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from a3e.errors import A3EError
from a3e.jsontext import digest, to_json
from a3e.models.chat import without_addresses
from a3e.schema import Item
from a3e.stimuli.records import Record
from a3e.store.outputs import file_digest, replacing

from .tasks import Source

log = logging.getLogger("a3e")

_FORMATS = (".parquet", ".jsonl", ".ndjson")
_DESCRIBED = ("annotator", "columns", "layout")
_USERS_CHOICES = ("temperature", "seed", "max_tokens", "extra_body", "thinking")


@dataclass(frozen=True)
class Slice:
    number: int
    """From 1."""
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """0/N is N/N, so that an array covers every row once whether it counts from 0 or 1."""
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
        if not match or not max(1, int(match[1])) <= int(match[2]):
            raise A3EError(f"--shard must be I/N with I at most N, such as 2/8; not {text!r}.")
        return cls(int(match[1]) or int(match[2]), int(match[2]))

    def own(self, path: Path) -> Path:
        """This slice's own file of that name. The names sort in the order of the rows."""
        if not path.name:
            raise A3EError(f"Cannot write {path}: it is a folder.")
        tag = f".shard-{self.number:0{len(str(self.total))}}-of-{self.total}"
        return path if tag in path.name else path.with_name(f"{path.stem}{tag}{path.suffix}")

    def of(self, source: Source, read_again: Callable[[], Iterable[Record]]) -> Source:
        def records() -> Iterator[Record]:
            rows = sum(1 for _ in read_again())
            first, end = (rows * number // self.total for number in (self.number - 1, self.number))
            yield from islice(source.records, first, end)

        own_digest = source.digest and digest(source.digest, vars(self))
        return replace(source, digest=own_digest, records=records())


@dataclass(frozen=True)
class ShardFile:
    name: str
    """Its path inside the input folder, and inside the output folder."""
    inputs: Path
    outputs: Path

    @property
    def input(self) -> Path:
        return self.inputs / self.name

    @property
    def output(self) -> Path:
        return self.outputs / self.name

    @property
    def manifest(self) -> Path:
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


class ShardManifest(BaseModel):
    """The receipt beside a finished shard: what it was made from, and what it holds."""

    annotator: str
    version: str = "0.1.0"
    """Of a3e. The first release did not say."""
    fingerprint: str
    recipe: Item
    input_digest: str | None
    columns: tuple[tuple[str, ...], ...]
    layout: Item = {}
    """The options for reading that were given, beside the names of the stories' columns."""
    output_digest: str | None = None
    labels: dict[str, int] = {}
    need_review: int = 0
    failed: int = 0
    first_error: str | None = None
    renamed: list[str] = []
    usage: dict[str, int] = {}

    @classmethod
    def read(cls, shard: ShardFile) -> Self | None:
        try:
            return cls.model_validate_json(shard.manifest.read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def write(self, shard: ShardFile) -> None:
        self.output_digest = file_digest(shard.output)
        shard.manifest.parent.mkdir(parents=True, exist_ok=True)
        with replacing(shard.manifest) as draft:
            draft.write_text(to_json(self.model_dump()), "utf-8")

    def is_same_job(self, other: "ShardManifest") -> bool:
        """A job may move to another server. An upgrade changes prompts, but no user's choice."""
        if any(getattr(self, name) != getattr(other, name) for name in _DESCRIBED):
            return False
        if self.version == other.version:
            return bool(without_addresses(self.recipe) == without_addresses(other.recipe))
        return all(self.recipe.get(name) == other.recipe.get(name) for name in _USERS_CHOICES)
