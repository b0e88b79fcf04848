"""What gets scored: pairs with their gold labels, and each annotator's answers to them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from a3e.errors import A3EError, RowError
from a3e.schema import Annotation, Label, Pair
from a3e.stimuli.labels import GOLD_NAMES, Gold
from a3e.stimuli.pairs import PairLayout
from a3e.stimuli.records import Columns, Record, find_column

Key = tuple[Pair, int]
"""A pair, and how many times its file has had it before."""


@dataclass(frozen=True)
class Case:
    record: Record
    pair: Pair
    gold: Gold | None

    def value(self, column: str) -> Any:
        found = Columns(((column,),)).find(self.record.fields)
        value = found and self.record.fields[found[0]]
        return None if value == "" else value


@dataclass
class Entry:
    """One annotator's part in a comparison."""

    name: str
    annotations: list[Annotation | None]
    """One for each case, and None where it was not asked."""
    trained_on: set[int] = field(default_factory=set)
    """The cases that it learnt from, which say nothing about it."""
    usage: Mapping[str, int] = field(default_factory=dict)
    seconds: float | None = None
    run: int | None = None
    census: Counter[str] | None = None
    """The count of each label, where the cases are only a sample of what it annotated."""

    def label_counts(self) -> Counter[str]:
        return self.census or Counter(map(outcome, filter(None, self.annotations)))

    def scorable(self, cases: Sequence[Case]) -> dict[int, Annotation]:
        return {
            at: annotation
            for at, (case, annotation) in enumerate(zip(cases, self.annotations, strict=True))
            if annotation and case.gold is not None and at not in self.trained_on
        }


@dataclass(frozen=True)
class Layout:
    """Where a file has its stories and its gold labels."""

    pairs: PairLayout
    gold_column: str | None = None
    needs_gold: bool = True
    """Otherwise a column that merely has a usual name may hold anything."""

    @classmethod
    def of(cls, options: Mapping[str, Any], *, needs_gold: bool = True) -> Self:
        return cls(PairLayout.take(dict(options)), options.get("gold_column"), needs_gold)

    def cases(self, name: object, records: Iterable[Record]) -> Iterator[Case]:
        return (Case(each, self.pair(each), self._gold(name, each)) for each in records)

    def pair(self, record: Record) -> Pair:
        """An unusable story is kept as it is, since its row is still shown and counted."""
        try:
            return self.pairs.pair_in(record.fields)
        except RowError:
            names = self.pairs.columns.find(record.fields) or ("raw", "raw")
            return Pair(*(str(record.fields.get(name) or "") for name in names))

    def check_gold(self, name: object, cases: Sequence[Case]) -> None:
        if all(case.gold is None for case in cases):
            wanted = self.gold_column or ", ".join(GOLD_NAMES)
            found = ", ".join(repr(column[:40]) for column in list(cases[0].record.fields)[:30])
            why = f"looked in {wanted}; the columns are {found}"
            if not self.gold_column and _is_synthesized(cases[0].record):
                why = "a synthesized row's label is a model's"
            raise A3EError(f"{name} has no gold labels: {why}. Name the column with --gold-column.")

    def _gold(self, name: object, record: Record) -> Gold | None:
        if record.error or (not self.gold_column and _is_synthesized(record)):
            return None
        try:
            return self.pairs.gold_in(record.fields)
        except RowError as error:
            if not (self.needs_gold or self.gold_column):
                return None
            column = self.pairs.gold_name(record.fields)
            raise A3EError(
                f"{name}, {record.place}, column {column!r}: {error}. "
                "Correct it, or name another column with --gold-column."
            ) from None


def _is_synthesized(record: Record) -> bool:
    """Such a row's `label` is its annotator's own, which would always be found right."""
    names = record.fields.keys()
    return names >= {"wanted", "origin"} and find_column(names, *GOLD_NAMES) == "label"


def is_binary(cases: Iterable[Case]) -> bool:
    """Whether the gold is yes or no. A mixture has no one score, and is refused."""
    kinds = {isinstance(case.gold, bool): case for case in cases if case.gold is not None}
    if len(kinds) > 1:
        raise A3EError(
            f"The gold is yes or no at {kinds[True].record.place}, but one of the six labels at "
            f"{kinds[False].record.place}. Use one kind, or name a column with --gold-column."
        )
    return True in kinds


def outcome(annotation: Annotation) -> str:
    return str(annotation.label or "failed")


def class_name(label: Gold, binary: bool) -> str:
    if not binary:
        return str(label)
    return "Analogy" if (label.is_analogy if isinstance(label, Label) else label) else "Not analogy"


def keyed(cases: Iterable[Case]) -> Iterator[tuple[Key, Case]]:
    """Files are matched by their stories, so their order and their ids are free to differ."""
    seen: Counter[Pair] = Counter()
    for case in cases:
        yield (case.pair, seen[case.pair]), case
        seen[case.pair] += 1
