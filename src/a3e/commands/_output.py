"""Where a run's output goes."""

import json
import re
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import click

from a3e import store
from a3e.errors import A3EError
from a3e.settings import Settings

from ._job import lasting

_LINES_TO_RECOGNISE = 1000


def check_outputs(source: Path, settings: Settings, *outputs: Path | None) -> None:
    """Refuse unusable paths before any work is done. None stands for a default one."""
    if outputs.count(store.STANDARD_STREAM) > 1:
        raise A3EError("Only one output can go to stdout.")
    for number, output in enumerate(outputs):
        if output is None:
            store.check_folder(source.parent)
        else:
            store.check_output(output, protect=[source, settings.db, *outputs[:number]])


def write_run(run: store.Run, lines: store.Lines, path: Path) -> None:
    store.write_rows(lines, path, run.schema)
    run.wrote(path)
    click.echo(f"Wrote {path}", err=True)


def default_output(source: Path, kind: str, run: store.Run) -> Path:
    """`<stem>.<kind>.jsonl` beside the source, or a longer name if that holds other results."""
    return next(path for path in _candidates(source, kind, run) if _is_free_for(path, run))


def _candidates(source: Path, kind: str, run: store.Run) -> Iterator[Path]:
    name = re.sub(r"[^\w.]+", "-", run.name).strip("-")[-80:]
    yield source.with_name(f"{source.stem}.{kind}.jsonl")
    for number in count(1):
        yield source.with_name(f"{source.stem}.{name}{f'-{number}' * (number > 1)}.{kind}.jsonl")


def _is_free_for(path: Path, run: store.Run) -> bool:
    if not path.exists():
        return True
    if (writer := store.last_run_written_to(run.database, path.resolve())) is None:
        return _annotators_in(path) <= {run.name}
    return _asks_the_same(writer, run) and _annotators_in(path) <= _annotators_of(writer)


def _asks_the_same(earlier: store.Run, run: store.Run) -> bool:
    before, now = _origin(earlier), _origin(run)
    # An option that only one of the two versions of a3e knew tells nothing.
    return all(before[name] == now[name] for name in before.keys() & now.keys())


def _origin(run: store.Run) -> dict[str, object]:
    return lasting(run.rerun["parameters"]) | {
        # `stories.csv` and `stories.jsonl` share a stem, but not their results.
        "file": Path(run.input or "").suffix,
        "model": (run.name, run.record.get("model")),
        "output": None,
        "rejected": None,
    }


def _annotators_of(run: store.Run) -> set[str | None]:
    if "cascade" not in run.record:
        return {run.name}
    return {name for (name,) in run.rows.count_by("annotator")}


def _annotators_in(path: Path) -> set[str | None]:
    try:
        with path.open("rb") as file:
            rows = map(json.loads, islice(file, _LINES_TO_RECOGNISE))
            return {row["annotation"]["annotator"] for row in rows}
    except (OSError, ValueError, LookupError, TypeError):
        return {None}
