"""Annotated inputs laid side by side, with the gold labels and any corrections to them."""

from __future__ import annotations

import heapq
import math
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from a3e.errors import A3EError
from a3e.jsontext import digest
from a3e.models.embedded.fitted import read_fitted
from a3e.schema import Annotation, Label, Pair
from a3e.stimuli.labels import ANALOGY, NO_ANALOGY, Gold
from a3e.stimuli.records import Record

from .inputs import Case, Input, text_hash

EMBEDDED = "embedded"
_UNREADABLE_SHOWN = 3

Key = tuple[int, int]
"""The hash of a pair, and how many times its input has had that pair before."""


class Prediction(NamedTuple):
    """An annotation without its evidence."""

    label: Label | None
    score: float | None
    probabilities: dict[Label, float] | None
    needs_review: bool
    annotator: str
    error: str | None

    @classmethod
    def of(cls, full: Annotation) -> Prediction:
        score = full.score if math.isfinite(full.score or 0) else None
        annotator = sys.intern(full.annotator)
        return cls(full.label, score, full.probabilities, full.needs_review, annotator, full.error)


def is_embedded(annotator: str) -> bool:
    return annotator.partition(":")[0] == EMBEDDED


@dataclass(eq=False)
class Predictions:
    """One annotator's part in a comparison."""

    source: Input
    fitted: Path | None
    """Where a fitted model is, since annotations tell only its file's name."""
    name: str = ""
    seconds: float | None = None
    is_cascade: bool = False
    by_key: dict[Key, Prediction] = field(default_factory=dict)
    annotators: set[str] = field(default_factory=set)
    learnt: frozenset[int] = frozenset()
    """The hashes of the pairs that it was trained on, which say nothing about it."""
    missing_model: str | None = None
    counts: Counter[str] = field(default_factory=Counter)
    """How many rows have each label, or `failed`."""
    unseen_counts: Counter[Label] = field(default_factory=Counter)
    """The same without the failed rows and those that it was trained on."""
    usage: Counter[str] = field(default_factory=Counter)

    @property
    def audit_key(self) -> str:
        """Ties an audit to the annotator without naming it."""
        return f"by-{digest(sorted(self.annotators))[:8]}"

    def note_annotator(self, annotator: str) -> None:
        if not annotator or annotator in self.annotators:
            return
        self.annotators.add(annotator)
        if is_embedded(annotator):
            name = annotator.partition(":")[2]
            path = self.fitted if self.fitted and self.fitted.name == name else Path(name)
            if name and not path.is_file():
                self.missing_model = name
            else:
                self.learnt |= read_fitted(path if name else None).trained

    def check_model(self) -> None:
        if name := self.missing_model:
            raise A3EError(
                f"The annotations are by the fitted model {name}, whose training pairs must be "
                f"left out of its score. Say where it is: --embedded PATH/{name}"
            )


class Row(NamedTuple):
    record: Record
    key: Key
    pair: Pair
    case: Case


class SampledRow(NamedTuple):
    """A row that a page may show. Rows sort by their lots."""

    lot: int
    rank: int
    """Higher for an earlier row."""
    key: Key
    pair: Pair
    case: Case
    column: int
    """Which of the comparison's predictions `annotation` belongs to."""
    annotation: str | None
    """As JSON, which takes a third of the memory."""


class Sample:
    """The rows that a page shows. A pair's chance depends on its text and the seed alone."""

    def __init__(self, limit: int, per_label: int, seed: int, *, blind: bool = False) -> None:
        if min(limit, per_label) < 1:
            raise A3EError("The limit and the sample must be at least 1.")
        self.limit, self.per_label, self.seed, self.blind = limit, per_label, seed, blind
        self._listed: dict[int, list[SampledRow]] = defaultdict(list)
        self._audited: dict[Label, list[SampledRow]] = defaultdict(list)
        self._rank = 0

    def offer(self, row: Row, column: int, annotation: Annotation | None, audit: bool) -> None:
        self._rank -= 1
        lot = int(digest(self.seed, row.pair), 16)
        draws = [] if self.blind else [(self._listed[column], self.limit)]
        if audit and annotation and annotation.label:
            draws.append((self._audited[annotation.label], self.per_label))
        for heap, size in draws:
            if len(heap) < size or lot > heap[0].lot:
                text = annotation.model_dump_json() if annotation else None
                sampled = SampledRow(lot, self._rank, row.key, row.pair, row.case, column, text)
                (heapq.heappush if len(heap) < size else heapq.heapreplace)(heap, sampled)

    def listed(self) -> list[list[SampledRow]]:
        """In the inputs' order, each pair's row in every input that has it."""
        by_key = defaultdict(list)
        for row in (row for heap in self._listed.values() for row in heap):
            by_key[row.key].append(row)
        drawn = heapq.nlargest(self.limit, by_key.values(), key=lambda rows: rows[0][:2])
        return sorted(drawn, key=lambda rows: -rows[0].rank)

    def audited(self) -> list[SampledRow]:
        drawn = [row for heap in self._audited.values() for row in sorted(heap, reverse=True)]
        return random.Random(self.seed).sample(drawn, len(drawn))


class Comparison:
    """Inputs are matched by their stories, so their order and their ids are free to differ.

    A row is kept only if it can be scored or shown. The others are counted.
    """

    def __init__(self, sample: Sample | None = None) -> None:
        self.sample = sample
        self.cases: dict[Key, Case] = {}
        """The rows that have a gold label."""
        self.predictions: list[Predictions] = []
        self.pair_counts: Counter[int] = Counter()
        self.question_sizes: Counter[str | None] = Counter()
        self.unreadable: list[str] = []
        self.unmatched: dict[str, int] = {}
        """For each input of corrections, how many are for no annotated pair."""

    def read(self, source: Input) -> Iterator[Row]:
        """An input's rows, which are counted on the way."""
        pairs, questions = Counter[int](), Counter[str | None]()
        for record in source.records:
            pair = source.pair(record)
            case, hashed = source.case(record, pair), text_hash(*pair)
            yield Row(record, (hashed, pairs[hashed]), pair, case)
            pairs[hashed] += 1
            questions[case.question] += 1
            if record.error:
                self.unreadable.append(f"{source.name}, {record.place}: {record.error}")
        self.pair_counts = self.pair_counts | pairs if self.pair_counts else pairs
        self.question_sizes |= questions

    def unreadable_note(self) -> str | None:
        heading = f"Rows that cannot be read, and so have no gold label: {len(self.unreadable):,}"
        lines = [heading, *self.unreadable[:_UNREADABLE_SHOWN]]
        return "\n  ".join(lines) if self.unreadable else None

    def forget_counts(self) -> None:
        """For when what was read turns out not to be what is compared."""
        self.pair_counts, self.question_sizes, self.unreadable = Counter(), Counter(), []

    def add(self, annotated: Sequence[Predictions], corrections: Sequence[Input] = ()) -> None:
        """The labels of `corrections` overrule the gold of the annotated inputs."""
        labels = {source.name: self.labels_in(source) for source in corrections}
        corrected = {hashed for cases in labels.values() for hashed, _ in cases}
        for predictions in annotated:
            # A later input may have the gold that an earlier one lacks.
            self._add(predictions, corrected, keep_all=predictions is not annotated[-1])
        binary = any(isinstance(case.gold, bool) for case in self.cases.values())
        for name, cases in labels.items():
            self._overrule(name, cases, binary)
        self.cases = {key: case for key, case in self.cases.items() if case.gold is not None}
        names = Counter(each.name for each in annotated)
        for each in annotated:
            each.name += f" [{each.source.name}]" * (names[each.name] > 1)

    def labels_in(self, source: Input) -> dict[Key, Case]:
        """The labelled rows of an input whose pairs are not among those compared."""
        apart = Comparison()
        cases = {row.key: row.case for row in apart.read(source) if row.case.gold is not None}
        self.unreadable += apart.unreadable
        return cases

    def _add(self, own: Predictions, corrected: set[int], keep_all: bool) -> None:
        source, column = own.source, len(self.predictions)
        self.predictions.append(own)
        for annotator in source.annotators:
            own.note_annotator(annotator)
        for row in self.read(source):
            if row.case.gold is not None or row.key[0] in corrected:
                self._add_case(source.name, row)
            annotation = source.annotation(row.record)
            if annotation and annotation.status != "screened":
                own.note_annotator(annotation.annotator)
                own.counts[annotation.label or "failed"] += 1
                if keep_all or row.key in self.cases:
                    own.by_key[row.key] = Prediction.of(annotation)
            is_unseen = row.case.training_hash not in own.learnt
            if is_unseen and annotation and annotation.label:
                own.unseen_counts[annotation.label] += 1
            if self.sample:
                self.sample.offer(row, column, annotation, is_unseen and column == row.key[1] == 0)
        own.name = own.name or " + ".join(sorted(own.annotators)) or "unnamed"
        own.is_cascade |= len(set(map(is_embedded, own.annotators))) > 1
        own.usage = source.run.usage() if source.run else Counter()

    def _add_case(self, name: str, row: Row) -> None:
        known = self.cases.setdefault(row.key, row.case).gold
        if known is None:
            self.cases[row.key] = row.case
        elif row.case.gold not in (None, known):
            raise A3EError(
                f"{name}, {row.case.place}: the gold is {row.case.gold}, "
                f"but an earlier file has {known} for the same pair."
            )

    def _overrule(self, name: str, labels: dict[Key, Case], binary: bool) -> None:
        self.unmatched[name] = sum(hashed not in self.pair_counts for hashed, _ in labels)
        if self.unmatched[name] == len(labels):
            raise A3EError(f"{name} has no annotations, and no label for any annotated pair.")
        for key, case in self.cases.items():
            # A pair that was corrected once is corrected wherever it is repeated.
            if given := labels.get(key) or labels.get((key[0], 0)):
                case.gold = is_analogy(given.gold) if binary else given.gold
                case.audit = (key in labels and given.audit) or case.audit


def split_inputs(inputs: Sequence[Input]) -> tuple[list[Input], list[Input]]:
    """The annotated inputs, and those whose labels correct them.

    An audit corrects the set that it was drawn from, which may have labels in place of annotations.
    """
    sets = [each for each in inputs if not each.is_audit]
    annotated = [each for each in sets or inputs if each.annotators]
    if not annotated and 0 < len(sets) < len(inputs):
        sets[0].labels_are_annotations, annotated = True, sets[:1]
    return annotated, [each for each in inputs if each not in annotated]


def is_analogy(gold: Any) -> bool:
    return gold.is_analogy if isinstance(gold, Label) else bool(gold)


def class_name(gold: Gold, binary: bool) -> str:
    return (ANALOGY if is_analogy(gold) else NO_ANALOGY) if binary else str(gold)


def is_binary(cases: Iterable[Case]) -> bool:
    """Whether the gold is yes or no. A mixture has no one score, and is refused."""
    kinds = {isinstance(case.gold, bool): case for case in cases if case.gold is not None}
    if len(kinds) > 1:
        raise A3EError(
            f"The gold is yes or no at {kinds[True].place}, but one of the six labels at "
            f"{kinds[False].place}. Use one kind, or name a column with --gold-column."
        )
    return True in kinds
