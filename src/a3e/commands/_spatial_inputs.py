"""Finding what the user named: files, folders of them, or stored runs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from a3e import store
from a3e.errors import A3EError
from a3e.stimuli.spatial import Table, read_table

_EXTENSIONS = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
_STUDY, _LABELS = "spatial: ", "spatial labels: "


def tables_named(names: Sequence[str], database: Path) -> Iterator[Table]:
    """With no names, the runs of the last `spatial run`."""
    if not names:
        yield from _stored(database, None)
    for name in dict.fromkeys(names):
        if name.isdecimal() and len(name) < 18 and not Path(name).is_file():
            yield from _stored(database, int(name))
        else:
            yield from map(read_table, files_at(Path(name)))


def files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(each for each in path.glob("[!.~]*") if each.suffix.lower() in _EXTENSIONS)
    if not found:
        raise A3EError(f"The folder {path} holds no {', '.join(_EXTENSIONS)} files.")
    return found


def _stored(path: Path, number: int | None) -> list[Table]:
    with store.open_database(path, create=False) as database:
        runs = _last_study(database) if number is None else [store.find_run(database, number)]
        return list(map(_table, runs))


def _last_study(database: store.Database) -> list[store.Run]:
    runs = [run for run in store.list_runs(database) if run.name.startswith(_STUDY)]
    if not runs:
        raise A3EError(f"{database.path} has no runs of `spatial run`. Name the files to read.")
    # A command whose prompts or model changed has older runs of the same names.
    return list({run.name: run for run in runs if run.job == runs[-1].job}.values())


def _table(run: store.Run) -> Table:
    if not run.name.startswith((_STUDY, _LABELS)):
        raise A3EError(f"Run {run.id} ({run.name}) holds no spatial responses or labels.")
    if run.rows.count_states()["pending"] or not run.read:
        raise A3EError(f"Run {run.id} is unfinished. Resume it first.")
    rows = [(f"row {row.position}", row.fields | row.outcome.result) for row in run.rows.settled()]
    return Table(f"run {run.id}", rows)
