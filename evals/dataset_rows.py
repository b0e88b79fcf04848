"""A data set's rows between reading and writing. They lie on disk, and only numbers in memory."""

import json
import logging
import pickle
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from a3e.errors import RowError
from a3e.jsontext import printable, to_json
from a3e.schema import Annotation, Item, Label
from a3e.stimuli.duplicates import StoryIndex
from a3e.stimuli.labels import Gold, annotation_in
from a3e.stimuli.pairs import PairLayout
from a3e.stimuli.reading import Data, path_of
from a3e.stimuli.splits import Numbers, Places
from a3e.store.parquet import ANNOTATION_TYPE

from .card import public_name

log = logging.getLogger("a3e")

_NAMES: dict[Gold, str] = {True: "Analogy"} | {label: label.value for label in Label}
LABELS = [*_NAMES.values(), "No Analogy"]
"""Yes-or-no gold gives the first and the last."""

_OWN_COLUMNS = dict.fromkeys(("base", "target", "label", "generator"), pa.string())
_OF_SYNTHESIS = (
    *("wanted", "label", "origin", "outcome", "outcome_reason"),
    *("rounds", "tokens", "attempts", "error"),
)
_TYPES = {
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}
_CHUNK_BYTES = 8_000_000
_ERRORS_SHOWN = 3
_MOST_NAMES = 20


@dataclass
class Credits:
    writers: Counter[str | None] = field(default_factory=Counter)
    labellers: Counter[str | None] = field(default_factory=Counter)
    need_review: int = 0

    def add(self, row: Item) -> None:
        annotation = row["annotation"] or {}
        names = (self.writers, row["generator"]), (self.labellers, annotation.get("annotator"))
        for counts, name in names:
            counts[
                name if not name or name in counts or len(counts) < _MOST_NAMES else "others"
            ] += 1
        self.need_review += annotation.get("needs_review", False)


class DatasetRows:
    """`texts` and `spool` are empty temporary files."""

    def __init__(self, layout: PairLayout, texts: IO[bytes], spool: IO[bytes]) -> None:
        self.stories, self.removed, self.unreadable = StoryIndex(texts), Counter[str](), 0
        self._layout, self._spool, self._numbers = layout, spool, array("i")
        self._kinds: defaultdict[str, set[type]] = defaultdict(set)

    @property
    def numbers(self) -> Numbers:
        """For each row, those of its base, its target and its label."""
        return np.frombuffer(self._numbers, np.int32).reshape(-1, 3)

    @property
    def labels(self) -> Numbers:
        return self.numbers[:, 2]

    def read(self, data: Data) -> None:
        for record in self._layout.read(data):
            try:
                if record.error:
                    raise RowError(record.error)
                reason = _rejection(record.fields) or self._add(record.fields)
            except RowError as error:
                reason, self.unreadable = "unreadable", self.unreadable + 1
                if self.unreadable <= _ERRORS_SHOWN:
                    where = f"{path_of(data) or 'the rows'}, {record.place}"
                    log.warning("Left out %s: %s", where, printable(str(error)))
            if reason:
                self.removed[reason] += 1

    def count_conflicts(self, places: Places) -> int:
        """How many pairs stand under several labels."""
        pairs = np.ascontiguousarray(np.sort(self.numbers[places >= 0, :2])).view(np.int64)
        return int((np.unique(pairs, return_counts=True)[1] > 1).sum())

    def write(self, places: Places, paths: Sequence[Path]) -> Credits:
        """Every split gets the same column types, or `load_dataset` would refuse them."""
        others = {
            name: _TYPES.get(frozenset(kinds), pa.string()) for name, kinds in self._kinds.items()
        }
        schema = pa.schema(_OWN_COLUMNS | others | {"annotation": ANNOTATION_TYPE})
        texts = [name for name, kind in others.items() if kind == pa.string()]
        credits, chunks = Credits(), [list[Item]() for _ in paths]
        flushed = self._spool.seek(0)
        with ExitStack() as stack:
            writers = [stack.enter_context(pq.ParquetWriter(path, schema)) for path in paths]
            for number, place in enumerate(places.tolist(), 1):
                row = pickle.load(self._spool)
                if place >= 0:
                    credits.add(row)
                    chunks[place].append(row | {name: _text(row.get(name)) for name in texts})
                if number == len(places) or self._spool.tell() > flushed + _CHUNK_BYTES:
                    flushed = self._spool.tell()
                    for writer, chunk in zip(writers, chunks, strict=True):
                        if chunk:
                            writer.write_table(pa.Table.from_pylist(chunk, schema))
                            chunk.clear()
        return credits

    def _add(self, fields: Item) -> str | None:
        """Returns why the row has no place, if so."""
        layout = self._layout
        annotation = None if layout.gold_column else annotation_in(fields)
        label = annotation.label if annotation else layout.gold_in(fields)
        if label is None:
            return "not labelled" if not annotation else f"{annotation.status}, so not labelled"
        pair, name = layout.pair_in(fields), _NAMES.get(label, LABELS[-1])
        row = self._other_fields(fields) | pair._asdict() | {"label": name, "annotation": None}
        row["generator"] = _generator(fields)
        if annotation:
            annotation.annotator = public_name(annotation.annotator)
            row["annotation"] = _as_plain(annotation)
        pickle.dump(row, self._spool)
        self._numbers.extend([*map(self.stories.add, pair), LABELS.index(name)])
        return None

    def _other_fields(self, fields: Item) -> Item:
        """Without the record of synthesis, whose earlier attempts might belong to another split."""
        left_out = {*self._layout.columns.pick(fields), "base", "target", "generator"}
        left_out.update(_OF_SYNTHESIS if _is_synthesized(fields) else ())
        others = {
            f"input_{name}" if name == "label" else name: value
            for name, value in fields.items()
            if name not in left_out and name.partition(".")[0] != "annotation"
        }
        for name, value in others.items():
            if value is not None:
                is_huge = isinstance(value, int) and abs(value) > 2**53
                self._kinds[name].add(str if is_huge else type(value))
        return others


def _is_synthesized(fields: Item) -> bool:
    return "wanted" in fields and "attempts" in fields


def _rejection(fields: Item) -> str | None:
    """Why `filter` or `synthesize` did not keep the row."""
    annotation = fields.get("annotation")
    outcome = annotation.get("outcome") if isinstance(annotation, dict) else None
    outcome = outcome or fields.get("outcome" if _is_synthesized(fields) else "annotation.outcome")
    if outcome in ("rejected", "undecided", "copy", "duplicate", "failed"):
        return f"not kept by {'synthesize' if _is_synthesized(fields) else 'filter'}: {outcome}"
    return None


def _generator(fields: Item) -> str | None:
    origin = fields.get("origin")
    if isinstance(origin, str):  # A table holds it as JSON.
        with suppress(ValueError, RecursionError):
            origin = json.loads(origin)
    name = fields.get("generator") or (isinstance(origin, dict) and origin.get("generator"))
    return _text(public_name(name)) if name and isinstance(name, str) else None


def _as_plain(annotation: Annotation) -> Item:
    try:
        return dict(json.loads(annotation.model_dump_json()))
    except ValueError:
        raise RowError("the annotation holds half of a Unicode surrogate pair") from None


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return None if value is None else to_json(value)
