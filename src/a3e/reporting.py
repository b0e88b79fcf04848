"""`report`: one HTML page to read, correct and audit annotations."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

from .errors import A3EError
from .evals.annotation.comparison import Comparison, Predictions, Sample, split_inputs
from .evals.annotation.inputs import Input, Inputs, open_input, several
from .evals.annotation.metrics import measure
from .evals.annotation.scores import Scores
from .evals.annotation.summary import score_notes
from .nodes.filtering import ANALOGIES, FilterRule
from .settings import DEFAULT_DATABASE, STANDARD_STREAM, Output, PathLike
from .stimuli.pairs import LayoutOptions, PairLayout
from .stimuli.reading import default_output, path_of
from .store.database import Database
from .store.jobs import Call
from .store.outputs import Outputs, open_outputs
from .store.runs import Run

log = logging.getLogger("a3e")

LIMIT = 10_000
SAMPLE = 25


@dataclass(frozen=True)
class Report:
    """A report and review page. `str()` gives the notes.

    Attributes:
        html: The whole page.
        output: The file that it was written to.
        scores: Each annotator's, where there are gold labels.
        notes: What to know before trusting the figures.
    """

    html: str = field(repr=False)
    output: Path | None
    scores: list[Scores]
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join(self.notes)


def report(
    data: Inputs | int | Sequence[int] | None = None,
    output: Output = None,
    *,
    blind: bool = False,
    limit: int = LIMIT,
    sample: int = SAMPLE,
    seed: int = 0,
    embedded: PathLike | None = None,
    db: PathLike | None = None,
    **options: Unpack[LayoutOptions],
) -> Report:
    """Make one HTML page on which to read, correct and audit annotations. It needs no network.

    Args:
        data: Annotated rows: a file, an iterable of mappings, a DataFrame, a Dataset, or the
            number of a run. A list of several is laid side by side, and may end with corrections.
            The default is the last run.
        output: The file to write; True for `<stem>.report.html` or `run-<number>.report.html`.
        blind: Make only the blind audit, with no verdict in it, to hand to someone.
        limit: The most pairs on the page; beyond it, a random sample.
        sample: How many pairs of each label the audit has.
        seed: Seeds the samples and the intervals.
        embedded: The fitted model that annotated, whose training pairs are not scored.
        db: The database that has the runs (by default `a3e.db`), and records what was written.
        **options: See `a3e.LayoutOptions`.
    """
    from .evals.annotation.page import report_page

    layout, given = PairLayout(**options), several(data) or [None]
    if output and output is not True:
        check_output(Path(output), data)
    comparison = Comparison(Sample(limit, sample, seed, blind=blind))
    with ExitStack() as stack:
        inputs = list(_open(given, layout, Path(db or DEFAULT_DATABASE), stack))
        _compare(comparison, inputs, Path(embedded) if embedded else None, blind)
        notes = [note for own in comparison.predictions for note in _notes(own)]
    notes += filter(None, [comparison.unreadable_note()])
    dataset, scores = _parameters(inputs[0].run).get("dataset"), []
    if comparison.cases and not blind:
        scores = measure(comparison, seed, dataset)
        notes += score_notes(comparison, scores, dataset)
    title = ", ".join(each.name for each in inputs)
    html = report_page(title, comparison, scores, notes, FilterRule(ANALOGIES))
    if not output:
        return Report(html, None, scores, notes)
    path = _default_name(given[0], inputs[0].run, blind) if output is True else Path(output)
    # With other options it is the same job, and keeps its name: Firefox ties marks to the name.
    job = Call.of("report", {"data": inputs[0].name, "blind": blind})
    return Report(html, write_page(path, html, db, job, named=output is not True), scores, notes)


def check_output(page: Path, data: Any) -> None:
    from .evals.pages import check_page

    check_page(page)
    Outputs(None, protected=list(filter(None, map(path_of, several(data))))).check(page)


def write_page(path: Path, html: str, db: PathLike | None, call: Call, *, named: bool) -> Path:
    with open_outputs(db, call) as outputs:
        outputs.check(path)
        return outputs.write_text(path, html, named=named)


def _open(given: list[Any], layout: PairLayout, db: Path, stack: ExitStack) -> Iterator[Input]:
    for number, data in enumerate(given, 1):
        if data is None or isinstance(data, int) or (isinstance(data, str) and data.isdecimal()):
            run = Run.find(
                stack.enter_context(Database(db, create=False)), int(data) if data else None
            )
            stored = _parameters(run)
            own = {name: stored.get(name) for name in LayoutOptions.__annotations__}
            own |= {name: v for name in own if (v := getattr(layout, name)) is not None}
            yield Input.of_run(run, PairLayout() if stored.get("dataset") else PairLayout(**own))
        else:
            yield open_input(data, layout, number)


def _parameters(run: Run | None) -> dict[str, Any]:
    return dict(run.rerun.get("parameters", {})) if run else {}


def _compare(comparison: Comparison, inputs: list[Input], fitted: Path | None, blind: bool) -> None:
    annotated, corrections = split_inputs(inputs)
    if blind and not annotated:
        inputs[0].labels_are_annotations, annotated, corrections = True, inputs[:1], []
    predictions = []
    for source in annotated:
        source.needs_gold, run = False, source.run
        stored = _parameters(run).get("embedded")
        predictions.append(
            Predictions(source, fitted or (run.folder / stored if run and stored else None))
        )
    if predictions:
        comparison.add(predictions, corrections)
    if not (predictions and predictions[0].counts):
        raise A3EError(
            f"There are no annotated pairs in {inputs[0].name}. `a3e annotate` makes them."
        )
    if blind:
        predictions[0].check_model()
        if not predictions[0].unseen_counts:
            raise A3EError(
                f"{inputs[0].name} has no pair to audit: each failed, or was trained on."
            )


def _notes(own: Predictions) -> Iterator[str]:
    name, run = own.source.name, own.source.run
    if run and (pending := run.count_states()["pending"]):
        yield f"Run {run.id} is unfinished. Rows not yet annotated: {pending:,}."
    if failed := own.counts["failed"]:
        yield f"Rows of {name} whose annotation failed or cannot be read: {failed:,}."
    if model := own.missing_model:
        yield f"An audit must leave out the pairs that {model} learnt from: --embedded PATH/{model}"


def _default_name(data: Any, run: Run | None, blind: bool) -> Path:
    ending = ".audit.html" if blind else ".report.html"
    if run:
        return Path(f"run-{run.id}{ending}")
    page = default_output(path_of(data), ending)
    return Path(f"stdin{ending}") if page == STANDARD_STREAM else page
