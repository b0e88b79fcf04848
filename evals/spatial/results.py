"""What the study's functions return. `str()` of each is what its command prints."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from a3e.schema import Item
from a3e.stimuli.spatial.design import Condition
from a3e.store.runs import RunSummary

from . import tables
from .data import StudyData
from .scores import HumanScores, RunScores, score_humans, score_runs

_ONLY_IF_PRESENT = (
    *("richardson", "bueno", "survey", "labels", "per_verb"),
    *("versus_regular", "human_baseline", "answers", "demographics"),
)


@dataclass(frozen=True, kw_only=True)
class _RowsSummary(RunSummary):
    rows: list[Item] = field(repr=False)
    output: Path | None

    def __iter__(self) -> Iterator[Item]:
        return iter(self.rows)


@dataclass(frozen=True, kw_only=True)
class StudyRun(_RowsSummary):
    """One model's answers in one condition: a `RunSummary`, its `rows`, and their file."""

    model: str
    condition: Condition

    def cells(self) -> Item:
        answered = [row for row in self.rows if row["status"] == "ok"]
        return {
            "model": self.model,
            "condition": str(self.condition),
            "answers": len(answered),
            "invalid": sum(not row["choice"] for row in answered),
            "at first try": sum(bool(row.get("rejected") or not row["choice"]) for row in answered),
            "from prose": sum(row["from_prose"] for row in answered),
            "failed": self.failed,
        }


class Study(list[StudyRun]):
    """The runs of one call of `run`.

    Attributes:
        skipped: How many visual conditions were left out, because the model took no pictures.
        report_command: The command that reports on these runs, where they are stored.
    """

    skipped = 0
    report_command: str | None = None

    @property
    def failed(self) -> int:
        """The failed rows, the analogies that the judge did not label, and skipped conditions."""
        unlabelled = sum("label_error" in row for run in self for row in run)
        return sum(run.failed for run in self) + unlabelled + self.skipped

    def __str__(self) -> str:
        table = tables.table_of("", "", (run.cells() for run in self), names=2).text()
        return f"{table}\nNext: {self.report_command}" if self.report_command else table


@dataclass(frozen=True, kw_only=True)
class Labelling(_RowsSummary):
    """A `RunSummary`, with the labelled `rows`, their file, and the count of each type."""

    labels: dict[str, int]

    def lines(self) -> Iterator[str]:
        yield from (f"  {label:<24}{count:>8,}" for label, count in self.labels.items())
        yield from super().lines()


@dataclass(frozen=True)
class EndingCheck:
    """The probability of a valid answer after one ending. It is None where a request failed."""

    model: str
    ending: str
    textual: float | None
    pseudo_visual: float | None
    average: float | None


@dataclass(frozen=True)
class ArrowCheck:
    """How many arrows a model found. The figures are None where it could not be asked."""

    model: str
    layout: str
    correct: int | None = None
    asked: int | None = None
    passed: bool | None = None


class Validation(list[EndingCheck | ArrowCheck]):
    """A check for each model and ending, or each model and layout."""

    @property
    def failed(self) -> int:
        """How many checks lack a figure."""
        return sum(None in vars(check).values() for check in self)

    def as_json(self) -> list[Item]:
        return [{n.replace("_", "-"): x for n, x in vars(check).items()} for check in self]

    def __str__(self) -> str:
        return tables.table_of("", "", self.as_json(), names=2).text()


class Scores(list[RunScores]):
    """The scores of each run.

    Attributes:
        humans: Those of Richardson's participants, Bueno's, and any survey's.
        warnings: What a reader of the figures must know, such as a model that cannot see.
        first_try: Whether retries were ignored.
    """

    def __init__(self, study: StudyData, seed: int = 0, *, of_humans: bool = False) -> None:
        super().__init__(score_runs(study, seed))
        self.humans: list[HumanScores] = score_humans(study, seed)
        self.warnings = [*study.warnings, *self._warnings()]
        self.first_try, self._of_humans = study.first_try, of_humans or not self

    def as_json(self) -> list[Item]:
        """What `--json` prints."""
        listed: Iterable[Any] = self.humans if self._of_humans else self
        return [asdict(each, dict_factory=_present) for each in listed]

    def __str__(self) -> str:
        shown = list(tables.human_tables(self.humans))
        if not self._of_humans:
            labels = next(tables.label_tables(self, self.humans))
            shown = [tables.overview(self, self.first_try), labels, shown[0]]
        return "\n\n".join(table.text() for table in shown if table.rows)

    def _warnings(self) -> Iterator[str]:
        known = {verb for people in self.humans for verb in people.shares}
        for run in self:
            if run.is_blind and (check := run.arrow_check):
                yield (
                    f"{run.title} cannot see the arrows: it found {check['correct']} of "
                    f"{check['asked']} in the check. Its choices say nothing about direction."
                )
            if unknown := [verb for verb in run.valid_counts if verb not in known]:
                yield (
                    f"{run.title} has {len(unknown)} verbs, such as {unknown[0]!r}, about which no "
                    "people were asked. The comparisons leave them out; `spatial survey` can "
                    "collect answers."
                )
            if run.failed:
                yield f"{run.title} lacks {run.failed} answers, whose requests failed. Resume it."


@dataclass(frozen=True)
class Page:
    """A page that needs no other file, and where it was written, if anywhere."""

    html: str = field(repr=False)
    output: Path | None


@dataclass(frozen=True)
class Report(Page):
    """The report's page, the scores behind it, and the folder of its exported files."""

    scores: Scores = field(repr=False)
    summary: list[str]
    """The findings with which the page opens."""
    export: Path | None

    def __str__(self) -> str:
        return "\n".join(self.summary)


def _present(fields: list[tuple[str, Any]]) -> Item:
    return {n: x for n, x in fields if x is not None or n not in _ONLY_IF_PRESENT}
