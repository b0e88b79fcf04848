"""Finding the files, folders and stored runs that the user names, and placing new results."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from a3e import store
from a3e.errors import A3EError
from a3e.schema import Item
from a3e.stimuli import spatial as stimuli

from ._output import write_run

_EXTENSIONS = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
_STUDY, _LABELS = "spatial: ", "spatial labels: "


def tables_named(names: Sequence[str], database: Path) -> Iterator[stimuli.Table]:
    """With no names, the runs of the last `spatial run`."""
    if not names:
        yield from _stored(database, None)
    for name in dict.fromkeys(names):
        if store.is_run_number(name) and not Path(name).is_file():
            yield from _stored(database, int(name))
        else:
            yield from map(stimuli.read_table, _files_at(Path(name)))


def results_of(run: store.Run) -> list[Item]:
    return [row.fields | row.outcome.result for row in run.rows.settled()]


def write_results(run: store.Run, path: Path) -> None:
    write_run(run, lambda: store.Joiner(None).lines(run), path)


def free_path(wanted: Path, run: store.Run) -> Path:
    """Another run's file is never replaced: a quick trial must not cost a full run's results."""
    paths = (wanted.with_stem(f"{wanted.stem}__{n}") if n > 1 else wanted for n in count(1))
    return next(path for path in paths if not path.exists() or _belongs_to(path, run))


def _belongs_to(path: Path, run: store.Run) -> bool:
    if writer := store.last_run_written_to(run.database, path.resolve()):
        return writer.key == run.key
    # A kill can come between writing the file and noting that it was written.
    lines = store.Joiner(None).lines(run)
    return path.read_bytes().splitlines() == [line.encode() for line in lines]


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(each for each in path.glob("[!.~]*") if each.suffix.lower() in _EXTENSIONS)
    if not found:
        raise A3EError(f"The folder {path} holds no {', '.join(_EXTENSIONS)} files.")
    return found


def _stored(path: Path, number: int | None) -> list[stimuli.Table]:
    with store.open_database(path, create=False) as database:
        runs = _last_study(database) if number is None else [store.find_run(database, number)]
        return list(map(_table, runs))


def _last_study(database: store.Database) -> list[store.Run]:
    runs = [run for run in store.list_runs(database) if run.name.startswith(_STUDY)]
    if not runs:
        raise A3EError(f"{database.path} has no runs of `spatial run`. Name the files to read.")
    # A command whose prompts or model changed has older runs of the same names.
    return list({run.name: run for run in runs if run.job == runs[-1].job}.values())


def _table(run: store.Run) -> stimuli.Table:
    if not run.name.startswith((_STUDY, _LABELS)):
        raise A3EError(f"Run {run.id} ({run.name}) holds no spatial responses or labels.")
    if run.rows.count_states()["pending"] or not run.read:
        raise A3EError(f"Run {run.id} is unfinished. Resume it first.")
    rows = [(f"row {number}", row) for number, row in enumerate(results_of(run), 1)]
    return stimuli.Table(f"run {run.id}", rows)
