"""`evaluate` and `report`: score annotations against gold labels, and lay them out for review."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .errors import A3EError
from .evals import labelling, pages
from .schema import Annotation
from .settings import JudgeOptions, Settings
from .stimuli import datasets
from .stimuli.records import Record
from .store.database import Database
from .store.jobs import Call
from .store.outputs import open_outputs
from .store.runs import Row, Run

log = logging.getLogger("a3e")

Options = Mapping[str, Any]
Files = Mapping[str, Sequence[labelling.Case]]

_EMBEDDED = "embedded"
_TIMED = "seconds_unaided"
_UNREADABLE_SHOWN = 3
_AS_IN_THE_RUN = ("base_column", "target_column", "gold_column", "embedded", "dataset")


@dataclass(frozen=True)
class Evaluation:
    figures: Any
    text: str
    failed: int


def evaluate(data: Sequence[Any], asks_for_a_run: Any, **options: Any) -> Evaluation:
    call, paths = Call.of("eval", {"data": data} | options), list(map(Path, data))
    layout = labelling.Layout.of(options)
    if options["report"]:
        pages.check_page(Path(options["report"]))
    if options.get("resume") and not all(path.exists() for path in paths):
        with Database(options["db"], create=False) as database:
            rows = Run.find(database, options["resume"]).rows()
            records = [Record(row.place, row.fields, row.body, row.error) for row in rows]
        files: Files = {str(paths[0]): list(layout.cases(paths[0], records))}
    else:
        files = _read(paths, layout, options["dataset"])
    unreadable = _report_unreadable(files)
    annotators = set[str]().union(*map(labelling.annotators_in, files.values()))
    if options["agreement"] or (len(files) > 1 and not annotators):
        if len(files) < 2 or options["report"] or asks_for_a_run(()):
            raise A3EError(
                "Agreement takes two or more files of labels, and no method, model or --report. "
                "To run a method, give one file."
            )
        for name, own in files.items():
            layout.check_gold(name, own)
        agreement = labelling.measure_agreement(files)
        return Evaluation(agreement, labelling.agreement_table(agreement).text(), unreadable)
    if annotators and not asks_for_a_run(annotators):
        name = ", ".join(files)
        joined, by_name = labelling.join_files(files)
        cases: Sequence[labelling.Case] = joined
        layout.check_gold(name, cases)
        log.info("Scoring the annotations in %s as they stand.", ", ".join(by_name))
        entries = _without_trained(cases, list(by_name.values()), options)
    elif len(files) > 1:
        raise A3EError("Methods run on one file at a time. To score annotated files, name none.")
    else:
        ((name, cases),) = files.items()
        layout.check_gold(name, cases)
        labelling.is_binary(cases)
        entries = _run_methods(call, name, cases, layout, options)
    scores = labelling.score_entries(cases, entries, options["seed"], options["dataset"])
    for note in (notes := list(labelling.score_notes(cases, scores, options["dataset"]))):
        log.info("%s", note)
    if options["report"]:
        view = labelling.View(options["limit"], options["sample"], options["seed"])
        with open_outputs(options["db"], call) as outputs:
            outputs.protect(*paths)
            outputs.check(Path(options["report"]))
            page = labelling.report_page(name, cases, entries, scores, notes, view)
            outputs.write_text(Path(options["report"]), page, named=True)
    text = "\n\n".join(table.text() for table in labelling.all_tables(scores))
    return Evaluation(scores, text, unreadable + sum(score["failed"] for score in scores))


def _without_trained(
    cases: Sequence[labelling.Case], entries: list[labelling.Entry], options: Options
) -> list[labelling.Entry]:
    for entry in entries:
        labelling.leave_out_trained(cases, entry, options["embedded"])
    return entries


def _run_methods(
    call: Call,
    name: str,
    cases: Sequence[labelling.Case],
    layout: labelling.Layout,
    options: Options,
) -> list[labelling.Entry]:
    from .runner.runner import Runner  # Scoring a file has no need of LangGraph.
    from .runner.sources import Source
    from .runner.tasks import annotation_task

    settings = Settings.of(
        **{k: v for k, v in options.items() if k in JudgeOptions.__optional_keys__}
    )
    compared = _compared(settings, options)
    records = [case.record for case in cases if case.gold is not None]
    source = Source.listed(name, records, lambda row: layout.pairs.pair_in(row)._asdict())
    with Runner(settings, call) as runner:
        # Every model is reached first, so that a wrong name is not found out hours into the run.
        tasks = [annotation_task(runner.models, each) for each in compared]
        items = [source.item(Row(0, each.place, each.error, each.text)) for each in records]
        reused = [bool(runner.cache_for(task).results(map(task.key, items))) for task in tasks]
        runs = runner.run_all(tasks, source)
        for run, was_helped in zip(runs, reused, strict=True):
            if not was_helped and run.calls_made >= run.usage()["calls"]:
                run.update(record=run.record | {_TIMED: run.seconds})
        if any(run.count_states()["failed"] for run in runs):
            log.info("Some rows failed. To try them again: %s", runs[-1].command_line("resume"))
        return [
            _entry(cases, run, each, _seconds(run))
            for run, each in zip(runs, compared, strict=True)
        ]


def _compared(settings: Settings, options: Options) -> list[Settings]:
    from .graphs.annotation import METHODS

    named = [name.strip() for names in options["methods"] for name in names.split(",")] or ["a3e"]
    methods = dict.fromkeys(m for n in named for m in (METHODS if n == "all" else [n]))
    contestants = []
    if _EMBEDDED in methods:
        del methods[_EMBEDDED]
        if not methods and (options["models"] or settings.base_urls):
            raise A3EError("--method embedded asks no language model. Add a method that does.")
        contestants.append(Settings(embedded=settings.embedded) if methods else settings)
        settings = replace(settings, embedded=settings.embedded if settings.cascade else None)
    models = dict.fromkeys(options["models"]) or [None]
    return contestants + [replace(settings, model=m, method=n) for m in models for n in methods]


def _entry(
    cases: Sequence[labelling.Case], run: Run, settings: Settings, seconds: float | None
) -> labelling.Entry:
    results = (Annotation.model_validate(result.fields) for _, result in run.results())
    annotations = [None if case.gold is None else next(results) for case in cases]
    learnt = settings.cascade or not settings.names_language_model
    trained_on = labelling.trained_cases(cases, settings.embedded) if learnt else set()
    name = f"{_EMBEDDED} + {run.name}" if settings.cascade else run.name
    return labelling.Entry(name, annotations, trained_on, run.usage(), seconds, run.id)


def _seconds(run: Run) -> float | None:
    alike = [each for each in Run.all(run.database) if each.key == run.key]
    return next((each.record[_TIMED] for each in reversed(alike) if _TIMED in each.record), None)


def _read(paths: Sequence[Path], layout: labelling.Layout, dataset: str | None) -> Files:
    if not (paths or dataset):
        raise A3EError("Give a FILE with gold labels, or --dataset NAME.")
    if len(set(paths)) < len(paths):
        raise A3EError("A file is named twice.")
    if dataset:
        copies: Sequence[Path | None] = paths or (None,)
        records = {str(copy or dataset): datasets.read_dataset(dataset, copy) for copy in copies}
    else:
        records = {str(path): layout.pairs.read(path) for path in paths}
    return {name: list(layout.cases(name, rows)) for name, rows in records.items()}


def _report_unreadable(files: Files) -> int:
    faults = [
        f"  {name}, {case.record.place}: {case.record.error}"
        for name, cases in files.items()
        for case in cases
        if case.record.error
    ]
    if faults:
        heading = f"Rows that cannot be read, and so have no gold label: {len(faults):,}"
        log.warning("%s", "\n".join([heading, *faults[:_UNREADABLE_SHOWN]]))
    return len(faults)


@dataclass
class _Source:
    name: str
    page: Path
    options: Options
    cases: list[labelling.Case]
    census: Counter[str]
    details: dict[str, Any] = field(default_factory=dict)
    """What only a run knows of its entry."""
    notes: list[str] = field(default_factory=list)


def report(names: Sequence[str], **options: Any) -> None:
    view = labelling.View(options["limit"], options["sample"], options["seed"], options["blind"])
    sources = [_read_source(name, view, options) for name in dict.fromkeys(names or [""])]
    output = options["output"] or sources[0].page
    pages.check_page(output)
    cases, entries = _joined(sources)
    dataset = sources[0].options.get("dataset")
    scored = not view.blind and any(case.gold is not None for case in cases)
    scores = labelling.score_entries(cases, entries, view.seed, dataset) if scored else []
    notes = [note for source in sources for note in source.notes]
    notes += filter(None, map(_failure_note, sources))
    notes += labelling.score_notes(cases, scores, dataset)
    title = ", ".join(source.name for source in sources)
    page = labelling.report_page(title, cases, entries, scores, notes, view)
    log.info("%s", "\n".join(notes))
    with open_outputs(options["db"], Call.of("report", {"data": names} | options)) as outputs:
        outputs.protect(*names)
        outputs.check(output)
        outputs.write_text(output, page, named=bool(options["output"]))


def _failure_note(source: _Source) -> str | None:
    if failed := source.census["failed"]:
        return f"Rows of {source.name} whose annotation failed or cannot be read: {failed:,}."
    return None


def _joined(sources: Sequence[_Source]) -> tuple[list[labelling.Case], list[labelling.Entry]]:
    cases, entries = labelling.join_files({source.name: source.cases for source in sources})
    for source in sources:
        entry = entries[source.name]
        vars(entry).update(source.details, census=source.census)
        labelling.leave_out_trained(cases, entry, source.options["embedded"])
    return cases, list(entries.values())


def _read_source(name: str, view: labelling.View, options: Options) -> _Source:
    if not name or name.isdecimal():
        with Database(options["db"], create=False) as database:
            return _read_run(Run.find(database, int(name) if name else None), view, options)
    path = Path(name)
    records = labelling.Layout.of(options).pairs.read(path)
    page = path.with_name(f"{'stdin' if name == '-' else path.stem}{_ending(view)}")
    return _Source(name, page, options, *_thinned(name, records, view, options))


def _read_run(run: Run, view: labelling.View, options: Options) -> _Source:
    name, given = f"run {run.id}", run.rerun.get("parameters", {})
    inherited = {key: given[key] for key in _AS_IN_THE_RUN if given.get(key)}
    if "embedded" in inherited:
        inherited["embedded"] = run.folder / inherited["embedded"]
    options = {**options, **{key: v for key, v in inherited.items() if not options.get(key)}}
    lines = enumerate(run.lines(), 1)
    records = (Record(f"row {number}", json.loads(line), line) for number, line in lines)
    page = Path(f"run-{run.id}{_ending(view)}")
    source = _Source(name, page, options, *_thinned(name, records, view, options))
    source.details = {"run": run.id, "usage": run.usage()}
    if pending := run.count_states()["pending"]:
        source.notes.append(f"Run {run.id} is unfinished. Rows not yet annotated: {pending:,}.")
    return source


def _thinned(
    name: str, records: Iterable[Record], view: labelling.View, options: Options
) -> tuple[list[labelling.Case], Counter[str]]:
    stream = labelling.Layout.of(options, needs_gold=False).cases(name, records)
    cases, census = view.thin(map(labelling.as_annotated, stream) if view.blind else stream)
    if not census:
        raise A3EError(f"There are no annotated pairs in {name}. `a3e annotate` makes them.")
    return cases, census


def _ending(view: labelling.View) -> str:
    return ".audit.html" if view.blind else ".report.html"
