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
from a3e.stimuli.labels import (
    ANALOGY,
    GOLD_NAMES,
    LABEL_SOURCE,
    NO_ANALOGY,
    Gold,
    RowLabel,
    label_in,
)
from a3e.stimuli.pairs import PairLayout
from a3e.stimuli.reading import Data, path_of
from a3e.stimuli.records import find_column
from a3e.stimuli.splits import DUPLICATE, MERGED, Numbers, Places, repeats
from a3e.store.parquet import ANNOTATION_TYPE

from .card import public_name

log = logging.getLogger("a3e")

_NAMES: dict[Gold, str] = {True: ANALOGY} | {label: label.value for label in Label}
LABELS = [*_NAMES.values(), NO_ANALOGY]
"""Yes-or-no gold gives the first and the last."""

_OWN_COLUMNS = dict.fromkeys(("base", "target", "label", LABEL_SOURCE, "generator"), pa.string())
_OF_SYNTHESIS = (
    *("wanted", "label", "origin", "outcome", "outcome_reason"),
    *("rounds", "tokens", "attempts", "error"),
)
_INDEX = ("", "Unnamed: 0", "__index_level_0__")
"""What pandas calls an index without a name."""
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
    overruled: int = 0

    def add(self, row: Item) -> None:
        annotation = row["annotation"] or {}
        model = annotation.get("annotator", "unnamed") if row[LABEL_SOURCE] == "model" else None
        names = (self.writers, row["generator"]), (self.labellers, model)
        for counts, name in names:
            counts[
                name if not name or name in counts or len(counts) < _MOST_NAMES else "others"
            ] += 1
        if model:
            self.need_review += annotation.get("needs_review", False)
        elif annotation:
            self.overruled += row["label"] not in (
                annotation["label"],
                _yes_or_no(annotation["label"]),
            )


class DatasetRows:
    """`texts` and `spool` are empty temporary files."""

    def __init__(self, texts: IO[bytes], spool: IO[bytes]) -> None:
        self.stories, self.removed, self.unreadable = StoryIndex(texts), Counter[str](), 0
        self.was_filtered = False
        """Whether any row shows that `filter` or `synthesize` chose among the pairs."""
        self._spool, self._numbers = spool, array("i")
        self._is_gold, self._is_annotated = bytearray(), bytearray()
        self._kinds: defaultdict[str, set[type]] = defaultdict(set)

    @property
    def numbers(self) -> Numbers:
        """For each row, those of its base, its target and its label."""
        return np.frombuffer(self._numbers, np.int32).reshape(-1, 3)

    @property
    def labels(self) -> Numbers:
        return self.numbers[:, 2]

    @property
    def other_columns(self) -> list[str]:
        return list(self._kinds)

    def read(self, data: Data, layout: PairLayout) -> None:
        for record in layout.read(data):
            try:
                if record.error:
                    raise RowError(record.error)
                outcome = _outcome(record.fields)
                self.was_filtered |= bool(outcome)
                reason = _rejection(record.fields, outcome) or self._add(record.fields, layout)
            except RowError as error:
                reason, self.unreadable = "unreadable", self.unreadable + 1
                if self.unreadable <= _ERRORS_SHOWN:
                    where = f"{path_of(data) or 'the rows'}, {record.place}"
                    log.warning("Left out %s: %s", where, printable(str(error)))
            if reason:
                self.removed[reason] += 1

    def merge_repeats(self) -> Places:
        """Leave each pair one row. As in `fit`, gold wins over an annotation, and else the later.

        A gold label goes to the pair's annotated row, which says more than a correction does.
        """
        labels, is_gold = self.labels, self._is_gold
        places = np.zeros(len(labels), np.int16)
        for rows in repeats(self.numbers):
            winner = max(reversed(rows), key=is_gold.__getitem__)
            label = labels[winner]
            fitting = [at for at in rows if is_gold[winner] or labels[at] == label]
            kept = max(fitting, key=self._is_annotated.__getitem__)
            places[rows] = DUPLICATE if (labels[rows] == label).all() else MERGED
            if LABELS[labels[kept]] in (ANALOGY, NO_ANALOGY):
                label = LABELS.index(_yes_or_no(LABELS[label]))
            places[kept], labels[kept], is_gold[kept] = 0, label, is_gold[winner]
        return places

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
                    row["label"] = LABELS[self._numbers[3 * number - 1]]
                    row[LABEL_SOURCE] = "input" if self._is_gold[number - 1] else "model"
                    credits.add(row)
                    chunks[place].append(row | {name: _text(row.get(name)) for name in texts})
                if number == len(places) or self._spool.tell() > flushed + _CHUNK_BYTES:
                    flushed = self._spool.tell()
                    for writer, chunk in zip(writers, chunks, strict=True):
                        if chunk:
                            writer.write_table(pa.Table.from_pylist(chunk, schema))
                            chunk.clear()
        return credits

    def _add(self, fields: Item, layout: PairLayout) -> str | None:
        """Returns why the row has no place, if so."""
        label, is_gold, annotation = _label_in(fields, layout)
        if label is None:
            return "not labelled" if not annotation else f"{annotation.status}, so not labelled"
        pair = layout.pair_in(fields)
        row = self._other_fields(fields, layout) | pair._asdict()
        row |= {"generator": _generator(fields), "annotation": None}
        if annotation and annotation.label:
            annotation.annotator = public_name(annotation.annotator)
            row["annotation"] = _as_plain(annotation)
        pickle.dump(row, self._spool)
        number = LABELS.index(_NAMES.get(label, NO_ANALOGY))
        self._numbers.extend([*map(self.stories.add, pair), number])
        self._is_gold.append(is_gold)
        self._is_annotated.append(bool(row["annotation"]))
        return None

    def _other_fields(self, fields: Item, layout: PairLayout) -> Item:
        """Without the record of synthesis, whose earlier attempts might belong to another split.

        No column but `label` keeps a name that `eval` would take for gold.
        """
        left_out = {*layout.columns.pick(fields), "base", "target", "generator", *_INDEX}
        left_out.update(_OF_SYNTHESIS if _is_synthesized(fields) else ())
        left_out.update([LABEL_SOURCE] * (fields.get(LABEL_SOURCE) in ("model", "input")))
        gold = find_column(fields, *GOLD_NAMES)
        others = {
            f"input_{name}" if find_column([name], *GOLD_NAMES, LABEL_SOURCE) else name: value
            for name, value in fields.items()
            if name not in left_out and name != gold and name.partition(".")[0] != "annotation"
        }
        for name, value in others.items():
            if value is not None:
                is_huge = isinstance(value, int) and abs(value) > 2**53
                self._kinds[name].add(str if is_huge else type(value))
        return others


def _is_synthesized(fields: Item) -> bool:
    return "wanted" in fields and "attempts" in fields


def _label_in(fields: Item, layout: PairLayout) -> RowLabel:
    try:
        gold = None if layout.gold_column == "annotation.label" else layout.gold_in(fields)
    except RowError as error:
        raise RowError(
            f"column {layout.gold_name(fields)!r}: {error}. Correct it or, for the model's "
            "labels alone, pass --gold-column annotation.label."
        ) from None
    return label_in(fields, gold, is_named=bool(layout.gold_column))


def _yes_or_no(name: str) -> str:
    if name in (ANALOGY, NO_ANALOGY):
        return name
    return ANALOGY if Label(name).is_analogy else NO_ANALOGY


def _outcome(fields: Item) -> Any:
    """What `filter` or `synthesize` decided, where the row says."""
    is_decision = fields.keys() >= {"row", "annotation", "outcome", "reason"}
    column = "outcome" if is_decision or _is_synthesized(fields) else "annotation.outcome"
    return _object(fields.get("annotation")).get("outcome") or fields.get(column)


def _rejection(fields: Item, outcome: object) -> str | None:
    if outcome in ("rejected", "undecided", "copy", "duplicate", "failed"):
        return f"not kept by {'synthesize' if _is_synthesized(fields) else 'filter'}: {outcome}"
    return None


def _object(cell: Any) -> Item:
    """A table holds an object as JSON."""
    if isinstance(cell, str):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return cell if isinstance(cell, dict) else {}


def _generator(fields: Item) -> str | None:
    name = fields.get("generator") or _object(fields.get("origin")).get("generator")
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
