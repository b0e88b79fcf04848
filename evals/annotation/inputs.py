"""The files, tables and runs that `evaluate`, `report` and `fit` read, row by row."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from a3e.errors import A3EError, RowError
from a3e.models.embedded.fitted import pair_hash
from a3e.schema import Annotation, Label, Pair
from a3e.stimuli.datasets import read_dataset
from a3e.stimuli.labels import GOLD_NAMES, Gold, annotation_in, has_model_label
from a3e.stimuli.pairs import PairLayout
from a3e.stimuli.reading import Data, is_stream, path_of
from a3e.stimuli.records import Record, find_column
from a3e.store.runs import Run

Inputs = Data | Sequence[Data]
"""A file, an iterable of mappings, a DataFrame or a Dataset; or a list of several."""

_ROWS_TO_FIND_ANNOTATIONS = 10_000
_DOWNLOADED_FIELDS = {"id", "base", "target", "label"}
_OWN_LABELS = "the set's own labelling"


class AuditAnswer(NamedTuple):
    """A row of an audit's download."""

    label: Gold | None
    audited: str | None
    """The `audit_key` of the annotator whose labels the sample was drawn by."""
    label_count: int | None
    """How many pairs of the set have the label that the annotator gave this one."""
    set_size: int | None


@dataclass(slots=True)
class Case:
    """All that scoring needs of a row. It holds hashes in place of stories, to save memory."""

    place: str
    id: Any
    base: int
    training_hash: int
    gold: Gold | None
    kind: str | None
    question: str | None
    audit: AuditAnswer | None


class Input:
    """Rows that can be read once. Their start tells whether they are annotated."""

    def __init__(
        self, name: str, records: Iterable[Record], layout: PairLayout, run: Run | None = None
    ) -> None:
        self.name, self.layout, self.run = name, layout, run
        self.needs_gold = True
        """Otherwise a column that merely has a usual name may hold anything."""
        self.labels_are_annotations = False
        """For auditing a set that came with labels alone."""
        self.annotators: set[str] = set()
        head: list[Record] = []
        rest = iter(records)
        while not self.annotators and len(head) < _ROWS_TO_FIND_ANNOTATIONS:
            if not (some := list(islice(rest, 100))):
                break
            head += some
            self.annotators = {a.annotator for each in some if (a := self.annotation(each))}
        self._first = next((each.fields for each in head if not each.error), {})
        self.columns = list(self._first)
        self.is_audit = any(map(_is_audit, head[:100]))
        self.records = chain(head, rest)

    @classmethod
    def of_run(cls, run: Run, layout: PairLayout) -> Input:
        def records() -> Iterator[Record]:
            for row, result in run.results():
                line = run.join(row.body, result.body)
                place = f"row {row.position}" if row.place == "row" else row.place
                yield Record(place, json.loads(line), line)

        return cls(f"run {run.id}", records(), layout, run)

    def pair(self, record: Record) -> Pair:
        """An unusable story is kept as it is, since its row is still shown and counted."""
        with suppress(RowError):
            return self.layout.pair_in(record.fields)
        cells = [record.fields.get("raw")] * 2
        with suppress(RowError):
            cells = self.layout.stories_in(record.fields)
        return Pair(*(str(cell or "") for cell in cells[:2]))

    def case(self, record: Record, pair: Pair) -> Case:
        gold = self._gold(record)
        kind, question = (_cell(record, name) for name in ("kind", "question"))
        return Case(
            record.place,
            _cell(record, "id"),
            text_hash(pair.base),
            pair_hash(pair),
            None if self.labels_are_annotations else gold,
            None if kind is None else str(kind),
            None if question is None else str(question),
            _audit_answer(record, gold) if self.is_audit and _is_audit(record) else None,
        )

    def annotation(self, record: Record) -> Annotation | None:
        if self.labels_are_annotations:
            if isinstance(label := self._gold(record), Label):
                return Annotation(label=label, annotator=_OWN_LABELS)
            return None
        with suppress(RowError):
            return annotation_in(record.fields)
        try:  # A spreadsheet cuts a long cell of evidence short, which leaves the label as good.
            return annotation_in(record.fields, evidence=False)
        except RowError as error:
            # A damaged annotation gave no label, which is what a failure is.
            cause = f"{self.name}, {record.place}: {error}"
            return Annotation(status="failed", annotator="", error=cause)

    def no_gold(self) -> A3EError:
        wanted = self.layout.gold_column or ", ".join(GOLD_NAMES)
        found = ", ".join(repr(column[:40]) for column in self.columns[:30])
        why = f"looked in {wanted}; the columns are {found}"
        if self._has_model_label(self._first):
            why = "the label that synthesize or dataset wrote is a model's"
        return A3EError(
            f"{self.name} has no gold labels: {why}. Name the column with --gold-column or, for "
            "several targets, give --answer-column or --target-column NAME=LABEL."
        )

    def _gold(self, record: Record) -> Gold | None:
        if record.error or self._has_model_label(record.fields):
            return None
        try:
            return self.layout.gold_in(record.fields)
        except RowError as error:
            if not (self.needs_gold or self.layout.gold_column):
                return None
            raise A3EError(
                f"{self.name}, {record.place}, column {self.layout.gold_name(record.fields)!r}: "
                f"{error}. Correct it, or name another column with --gold-column."
            ) from None

    def _has_model_label(self, fields: Mapping[str, Any]) -> bool:
        """Against such a label its own annotator would always be found right."""
        return not self.layout.gold_column and has_model_label(fields)


def several(data: Any) -> list[Any]:
    """The inputs in `data`. A list is several if it holds files or tables, and one if rows."""
    if isinstance(data, list | tuple) and all(map(_is_whole_input, data)):
        return list(data)
    return [] if data is None else [data]


def open_inputs(data: Inputs | None, layout: PairLayout, dataset: str | None = None) -> list[Input]:
    given = several(data)
    paths = list(filter(None, map(path_of, given)))
    if len(set(paths)) < len(paths):
        raise A3EError("A file is named twice.")
    if not dataset:
        return [open_input(each, layout, number) for number, each in enumerate(given, 1)]
    if len(paths) < len(given):
        raise A3EError("With a public data set, the data can only be the path of a copy.")
    copies: Sequence[Path | None] = paths or (None,)
    return [Input(str(c or dataset), read_dataset(dataset, c), PairLayout()) for c in copies]


def open_input(data: Data | Input, layout: PairLayout, number: int) -> Input:
    """`number` counts the inputs from 1."""
    if isinstance(data, Input):
        return data
    layout = layout_of(data, layout, number)
    name = path_of(data) or f"table {number}"
    return Input(str(name), layout.read(data), layout)


def layout_of(data: Data, layout: PairLayout, number: int) -> PairLayout:
    """An input after the first may be corrections, in the usual columns."""
    may_differ = number > 1 and layout != PairLayout()
    return (may_differ and _layout_of_corrections(data, layout)) or layout


def text_hash(*texts: str) -> int:
    """The review page's script makes the same hash of a pair."""
    content = "\n".join(texts).encode(errors="replace")
    return int(hashlib.sha256(content).hexdigest()[:15], 16)


def _is_whole_input(item: object) -> bool:
    if isinstance(item, list | tuple):
        return bool(item) and isinstance(item[0], Mapping)
    is_table = hasattr(type(item), "columns") or hasattr(item, "with_format")
    return is_table or isinstance(item, str | os.PathLike | int | Input)


def _layout_of_corrections(data: Data, layout: PairLayout) -> PairLayout | None:
    """The usual layout, for labels that the page wrote or that lack the columns named."""
    path = path_of(data)
    if is_stream(path) if path else isinstance(data, Iterator):
        return None
    usual = PairLayout(encoding=layout.encoding if path and path.suffix != ".jsonl" else None)
    with suppress(A3EError):
        first = next(usual.read(data))
        fields = first.fields
        has_gold = not layout.gold_column or layout.gold_name(fields)
        is_own = fields.keys() <= _DOWNLOADED_FIELDS or not (
            layout.columns.pick(fields) and has_gold
        )
        if _is_audit(first) or (is_own and usual.gold_name(fields) and not annotation_in(fields)):
            return usual
    return None


def _cell(record: Record, column: str) -> Any:
    name = find_column(record.fields, column)
    value = name and record.fields[name]
    return None if value == "" else value


def _is_audit(record: Record) -> bool:
    return str(_cell(record, "audit")).casefold() == "true"


def _audit_answer(record: Record, label: Gold | None) -> AuditAnswer:
    counts = (str(_cell(record, name)) for name in ("label_count", "set_size"))
    label_count, set_size = (int(count) if count.isdecimal() else None for count in counts)
    return AuditAnswer(label, _cell(record, "audited"), label_count, set_size)
