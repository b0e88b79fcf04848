"""The work of `report`."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from a3e import stimuli, store
from a3e.errors import A3EError
from a3e.evals import labelling, pages
from a3e.stimuli import Record

Options = Mapping[str, Any]

_AS_IN_THE_RUN = ("base_column", "target_column", "gold_column", "embedded", "dataset")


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


def write_report(names: Sequence[str], options: Options) -> None:
    view = labelling.View(options["limit"], options["sample"], options["seed"], options["blind"])
    sources = [_read(name, view, options) for name in dict.fromkeys(names or [""])]
    output = options["output"] or sources[0].page
    pages.check_page(output, protect=[options["db"], *map(Path, names)])
    cases, entries = _joined(sources)
    dataset = sources[0].options.get("dataset")
    scored = not view.blind and any(case.gold is not None for case in cases)
    scores = labelling.score_entries(cases, entries, view.seed, dataset) if scored else []
    notes = [note for source in sources for note in source.notes]
    notes += filter(None, map(_failure_note, sources))
    notes += labelling.score_notes(cases, scores, dataset)
    title = ", ".join(source.name for source in sources)
    pages.write_page(output, labelling.report_page(title, cases, entries, scores, notes, view))
    click.echo("\n".join([*notes, f"Wrote {output}"]), err=True)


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


def _read(name: str, view: labelling.View, options: Options) -> _Source:
    if not name or store.is_run_number(name):
        with store.open_database(options["db"], create=False) as database:
            return _read_run(store.find_run(database, int(name) if name else None), view, options)
    path = Path(name)
    records = stimuli.read_records(path, labelling.Layout.of(options).columns)
    page = path.with_name(f"{'stdin' if name == '-' else path.stem}{_ending(view)}")
    return _Source(name, page, options, *_thinned(name, records, view, options))


def _read_run(run: store.Run, view: labelling.View, options: Options) -> _Source:
    name, given = f"run {run.id}", run.rerun.get("parameters", {})
    inherited = {key: given[key] for key in _AS_IN_THE_RUN if given.get(key)}
    if "embedded" in inherited:
        inherited["embedded"] = run.folder / inherited["embedded"]
    options = {**options, **{key: v for key, v in inherited.items() if not options.get(key)}}
    lines = enumerate(store.Joiner(run.field).lines(run), 1)
    records = (Record(f"row {number}", json.loads(line), line) for number, line in lines)
    page = Path(f"run-{run.id}{_ending(view)}")
    source = _Source(name, page, options, *_thinned(name, records, view, options))
    source.details = {"run": run.id, "usage": run.rows.usage()}
    if pending := run.rows.count_states()["pending"]:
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
