"""`evaluate` and `agreement`: annotators against gold labels, and people against each other."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from .errors import A3EError
from .evals.annotation.comparison import (
    EMBEDDED,
    Comparison,
    Predictions,
    Sample,
    is_binary,
    split_inputs,
)
from .evals.annotation.inputs import Input, Inputs, open_inputs, several
from .evals.annotation.metrics import answers_of, measure
from .evals.annotation.people import Agreement, measure_agreement
from .evals.annotation.scores import Scores
from .evals.annotation.summary import confusion_table, label_table, overview_tables, score_notes
from .evals.annotation.threshold import check_goal, find_threshold
from .nodes.filtering import ANALOGIES, FilterRule
from .reporting import LIMIT, SAMPLE, check_output, write_page
from .settings import PathLike, Settings, as_tuple
from .stimuli.pairs import LayoutOptions, PairLayout
from .stimuli.reading import is_stream, path_of
from .stimuli.records import Record
from .store.jobs import Call
from .store.runs import Row, Run

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from .annotation import PairOptions
    from .runner.runner import Runner
    from .runner.tasks import Source

log = logging.getLogger("a3e")

_SECONDS = "seconds_unaided"
"""In a run's record: its time, if none of its work came from the store."""


@dataclass(frozen=True)
class Evaluation(Sequence[Scores]):
    """The `Scores` of each annotator, as a sequence. `str()` gives the command's tables.

    Attributes:
        notes: What to know before trusting the scores.
        unreadable: How many rows could not be read, and so have no gold label.
        report: The page that was written.
    """

    scores: list[Scores]
    notes: list[str]
    unreadable: int
    report: Path | None

    @overload
    def __getitem__(self, at: int) -> Scores: ...
    @overload
    def __getitem__(self, at: slice) -> list[Scores]: ...
    def __getitem__(self, at: int | slice) -> Scores | list[Scores]:
        return self.scores[at]

    def __len__(self) -> int:
        return len(self.scores)

    def __str__(self) -> str:
        details = [
            make(own) for own in self if own.pairs for make in (label_table, confusion_table)
        ]
        tables = (table.text() for table in (*overview_tables(self), *details))
        return "\n\n".join([*tables, *_threshold_reasons(self)])


class OnlyLabelsError(A3EError):
    """Several inputs have labels and none has annotations. `agreement` takes `inputs`."""

    def __init__(self, inputs: list[Input]) -> None:
        super().__init__("None of these has annotations. To compare their labels, use `agreement`.")
        self.inputs = inputs


def evaluate(
    data: Inputs | None = None,
    *,
    dataset: str | None = None,
    methods: str | Iterable[str] = (),
    model: str | BaseChatModel | None = None,
    models: Sequence[str | BaseChatModel] = (),
    reannotate: bool | None = None,
    precision: float | None = None,
    keep: str | Iterable[str] = (),
    report: PathLike | None = None,
    limit: int = LIMIT,
    sample: int = SAMPLE,
    **options: Unpack[PairOptions],
) -> Evaluation:
    """Score each method on each model against gold labels, or score annotated rows as they stand.

    Args:
        data: Pairs with gold labels: a file, an iterable of mappings, a DataFrame or a Dataset.
            Or a list of annotated ones, which may end with corrections or an audit.
        dataset: The name of a public set, such as `gentner`. `data` may then be a local copy.
        methods: Names of methods, `all` or `embedded`. The default is `a3e`.
        model: As for `Annotator`. Without it or `base_url`, the embedded model judges.
        models: Several models to compare.
        reannotate: Whether rows that have annotations are judged anew. By default they are if a
            method, a model or a server is named.
        precision: Find the `min_score` at which `filter` has at least this precision.
        keep: The wanted label or labels for that. The default is both kinds of analogy.
        report: An HTML file to write the report and review page to.
        limit: The most pairs on that page.
        sample: How many pairs of each label its blind audit has.
        **options: See `a3e.PairOptions`.
    """
    call = Call.of("eval", {name: v for name, v in locals().items() if name != "reannotate"})
    layout, names = (
        PairLayout.take(options),
        [*as_tuple(methods), *as_tuple(options.pop("method", ()))],
    )
    settings, models = Settings.of(**options), [*as_tuple(models), *filter(None, [model])]
    if keep and precision is None:
        raise A3EError("--keep names the labels for --precision. Give both.")
    rule = FilterRule.of(Settings(), keep or ANALOGIES)
    check_goal(precision, rule, binary=False)
    if report:
        check_output(Path(report), data)
    job = _Job(call, settings, names, models, rule if precision else None)
    comparison = Comparison(Sample(limit, sample, settings.seed) if report else None)
    if settings.resume:
        name = job.resume(comparison, data, PairLayout() if dataset else layout, dataset)
    else:
        name = job.start(comparison, open_inputs(data, layout, dataset), reannotate)
    check_goal(precision, rule, is_binary(comparison.cases.values()))
    scores = measure(comparison, settings.seed, dataset)
    for own, predictions in zip(scores, comparison.predictions, strict=True):
        if precision:
            answers = answers_of(comparison, predictions).values()
            own.threshold, own.threshold_reason = find_threshold(answers, rule, precision)
    for note in (notes := list(score_notes(comparison, scores, dataset))):
        log.info("%s", note)
    page = None
    if report:
        from .evals.annotation.page import report_page

        html = report_page(name, comparison, scores, [*notes, *_threshold_reasons(scores)], rule)
        page = write_page(Path(report), html, settings.db, call, named=True)
    return Evaluation(scores, notes, len(comparison.unreadable), page)


def agreement(data: Inputs, **options: Unpack[LayoutOptions]) -> Agreement:
    """Fleiss' kappa among several people's labels for the same pairs, and Cohen's for each two.

    Args:
        data: A list of files, iterables of mappings, DataFrames or Datasets; one for each person.
        **options: See `a3e.LayoutOptions`.
    """
    inputs, comparison = open_inputs(data, PairLayout(**options)), Comparison()
    if len(inputs) < 2:
        raise A3EError("Agreement takes two or more files of labels.")
    files = {source.name: comparison.labels_in(source) for source in inputs}
    _warn_of_unreadable(comparison)
    for source in inputs:
        if not files[source.name]:
            raise source.no_gold()
    return measure_agreement(files, len(comparison.unreadable))


def _threshold_reasons(scores: Iterable[Scores]) -> Iterator[str]:
    return (f"{own.annotator}: {own.threshold_reason}" for own in scores if own.threshold_reason)


def _warn_of_unreadable(comparison: Comparison) -> None:
    if note := comparison.unreadable_note():
        log.warning("%s", note)


@dataclass(frozen=True)
class _Job:
    """Fills a comparison, from annotated inputs or from a run of each method on each model."""

    call: Call
    settings: Settings
    methods: list[str]
    models: list[Any]
    rule: FilterRule | None
    """Of the filter that a threshold is for, whose cascade passes on other pairs."""

    def start(self, comparison: Comparison, inputs: list[Input], reannotate: bool | None) -> str:
        """Returns the name of what is scored."""
        if not inputs:
            raise A3EError("Give a FILE with gold labels, or --dataset NAME.")
        annotated, corrections = split_inputs(inputs)
        is_asked = self._asks_for_a_run(annotated) if reannotate is None else reannotate
        if annotated and not is_asked:
            log.info(
                "Scoring the annotations in %s as they stand.", ", ".join(a.name for a in annotated)
            )
            comparison.add([Predictions(a, self.settings.embedded) for a in annotated], corrections)
            _warn_of_unreadable(comparison)
            if not comparison.cases:
                raise annotated[0].no_gold()
        elif len(inputs) > 1 and is_asked:
            raise A3EError(
                "Methods run on one file at a time. To score annotated files, name none."
            )
        elif len(inputs) > 1:
            raise OnlyLabelsError(inputs)
        elif inputs[0].is_audit and not is_asked:
            raise A3EError(
                f"{inputs[0].name} is a blind audit, which holds no verdicts. Give the file that "
                f"was audited first: a3e eval FILE {inputs[0].name}"
            )
        else:
            self._run(
                comparison, inputs[0].layout, self._labelled(comparison, inputs[0]), inputs[0].name
            )
        return ", ".join(each.name for each in inputs)

    def resume(
        self, comparison: Comparison, data: Inputs | None, layout: PairLayout, dataset: str | None
    ) -> str:
        """The run has its rows. The input, if it is still there, adds those without gold."""
        records: list[Record] = []
        path = next(map(path_of, several(data)), None)
        if dataset or (path and not is_stream(path)):
            with suppress(A3EError):
                records = self._labelled(comparison, open_inputs(data, layout, dataset)[0])
        self._run(comparison, layout, records, name := str(path or dataset or "the table"))
        return name

    def _asks_for_a_run(self, annotated: list[Input]) -> bool:
        settings, fitted = self.settings, self.settings.embedded
        is_new = fitted and not any(f"{EMBEDDED}:{fitted.name}" in a.annotators for a in annotated)
        uses_batches = settings.batch_out or settings.batch_in
        asking = (
            self.methods,
            self.models,
            settings.base_urls,
            settings.cascade,
            settings.votes > 1,
        )
        return bool(any(asking) or uses_batches or is_new)

    def _labelled(self, comparison: Comparison, source: Input) -> list[Record]:
        """The rows to annotate, checked before any model is asked."""
        rows = comparison.read(source)
        labelled = [(r.record._replace(fields={}), r.case) for r in rows if r.case.gold is not None]
        _warn_of_unreadable(comparison)
        if not labelled:
            raise source.no_gold()
        binary = is_binary(case for _, case in labelled)
        if self.rule:
            check_goal(None, self.rule, binary)
        return [record for record, _ in labelled]

    def _run(
        self, comparison: Comparison, layout: PairLayout, records: list[Record], name: str
    ) -> None:
        from .runner.runner import Runner  # Scoring a file has no need of LangGraph.
        from .runner.tasks import Source, pair_source

        compared, paths = self._compared(), as_tuple(self.call.arguments["data"])
        file = pair_source(paths[0] if paths else None, layout)
        listed = Source.listed(name, records, file.prepare)
        listed = replace(
            listed, digest=listed.digest if records else None, file_digest=file.file_digest
        )
        with Runner(self.settings, self.call) as runner:
            source = runner.open(listed)
            if source.digest != listed.digest:
                comparison.forget_counts()
            runs = self._run_all(runner, compared, source, records)
            comparison.add(
                [
                    Predictions(
                        Input.of_run(run, layout),
                        own.embedded,
                        name=f"{EMBEDDED} + " * own.cascade + run.name,
                        seconds=_seconds(run),
                        is_cascade=own.cascade,
                    )
                    for run, own in zip(runs, compared, strict=True)
                ]
            )

    def _run_all(
        self, runner: Runner, compared: list[Settings], source: Source, records: list[Record]
    ) -> list[Run]:
        from .runner.tasks import annotation_task

        # Every model is reached first, so that a wrong name is not found out hours into the run.
        wanted = self.rule.wanted if self.rule else ()
        tasks = [annotation_task(runner.models, own, wanted) for own in compared]
        items = [source.item(Row(0, each.place, each.error, each.text)) for each in records]
        reused = [bool(runner.cache_for(task).results(map(task.key, items))) for task in tasks]
        # The embedded model goes first, so that the last run is a language model's.
        order = sorted(range(len(tasks)), key=lambda at: compared[at].names_language_model)
        done = runner.run_all([tasks[at] for at in order], source)
        runs = [done[order.index(at)] for at in range(len(tasks))]
        for run, was_helped in zip(runs, reused, strict=True):
            if items and not was_helped and run.calls_made >= run.usage()["calls"]:
                run.update(record=run.record | {_SECONDS: run.seconds})
        if any(run.count_states()["failed"] for run in runs) and runner.settings.db:
            log.info("Some rows failed. To try them again: %s", done[-1].command_line("resume"))
        return runs

    def _compared(self) -> list[Settings]:
        from .graphs.annotation import METHODS

        settings, alone = self.settings, Settings(embedded=self.settings.embedded)
        named = [name.strip() for names in self.methods for name in names.split(",")] or ["a3e"]
        methods = dict.fromkeys(m for name in named for m in (METHODS if name == "all" else [name]))
        first = [alone] if methods.pop(EMBEDDED, False) is None else []
        if not methods:
            if self.models or settings.base_urls:
                raise A3EError("--method embedded asks no language model. Add a method that does.")
            return [settings]
        if first and not settings.cascade:
            settings = replace(settings, embedded=None)
        models = [m for at, m in enumerate(self.models) if m not in self.models[:at]] or [None]
        asked = [replace(settings, model=model, method=m) for model in models for m in methods]
        # A cascade is judged against the embedded model alone.
        return first + asked + [alone] * (settings.cascade and not first)


def _seconds(run: Run) -> float | None:
    alike = [each for each in Run.all(run.database) if each.key == run.key]
    return next((each.record[_SECONDS] for each in alike[::-1] if _SECONDS in each.record), None)
