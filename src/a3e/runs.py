"""Looking into a database: its runs, one row's evidence, and a run's output written again."""

import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import A3EError
from .jsontext import printable
from .settings import DEFAULT_DATABASE, PathLike
from .store.database import Database
from .store.jobs import Cache, Result, waiting_call
from .store.outputs import Outputs
from .store.runs import Row, Run


@dataclass(frozen=True)
class RunInfo:
    """A stored run. `record` is what a paper must cite: models, prompts, settings and versions."""

    run: int
    started: str
    state: str
    ok: int
    failed: int
    pending: int
    annotator: str
    input: str | None
    output: str | None
    seconds: float
    record: dict[str, Any]
    command: list[str] | None
    parameters: dict[str, Any] | None


@dataclass(frozen=True)
class RowInfo:
    """One row of a stored run. `str()` lays out its evidence, then the model's raw replies."""

    run: int
    position: int
    row: dict[str, Any]
    """As the output has it."""
    replies: list[dict[str, Any]]
    """Each with its `text`, and its `reasoning` where the model gave any."""

    def __str__(self) -> str:
        return "\n".join([f"Run {self.run}, row {self.position}", self._result(), *self._replies()])

    def _result(self) -> str:
        from .schema import Annotation  # pydantic takes longer to load than `runs` takes in all.

        if (
            isinstance(annotation := self.row.get("annotation"), dict)
            and "attempts" not in self.row
        ):
            return Annotation.model_validate(annotation).explain()
        return json.dumps(self.row, indent=2)

    def _replies(self) -> Iterator[str]:
        for number, reply in enumerate(self.replies, 1):
            yield f"\nReply {number}{', cut off' * bool(reply.get('cut_off'))}"
            for part, prefix in (
                ("reasoning", "thinking: "),
                ("refusal", "refusal: "),
                ("text", ""),
            ):
                lines = (reply.get(part) or "").splitlines()
                yield from (f"  {prefix}{printable(line)}" for line in lines)


def list_runs(db: PathLike = DEFAULT_DATABASE) -> list[RunInfo]:
    """The runs in the database `db`, oldest first."""
    if not Path(db).exists():
        return []
    with Database(Path(db), create=False) as database:
        return list(map(_info, Run.all(database)))


def show(row: str | int, run: int | None = None, *, db: PathLike = DEFAULT_DATABASE) -> RowInfo:
    """One finished row of a run.

    Args:
        row: The value of a row's `id` field or, if no row has it, a row's number from 1.
        run: The run's number. The default is the run last worked on.
        db: The database.
    """
    with Database(Path(db), create=False) as database:
        found = Run.find(database, run)
        stored, result = _find_row(found, str(row))
        joined = json.loads(found.join(stored.body, result.body))
        return RowInfo(found.id, stored.position, joined, Cache(database).replies_behind(result))


def export(
    run: int | None,
    output: PathLike,
    *,
    rejected: PathLike | None = None,
    partial: bool = False,
    db: PathLike = DEFAULT_DATABASE,
) -> list[Path]:
    """Write a run out again as its command wrote it, and return where the files went.

    Args:
        run: The run's number, or None for the run last worked on.
        output: A file, or `-` for stdout. Of a `filter` run it gets the kept rows.
        rejected: For a `filter` run, a file for all its other rows.
        partial: Write what an unfinished run has so far.
        db: The database.
    """
    with Database(Path(db), create=False) as database:
        found = Run.find(database, run)
        if not (partial or found.is_finished):
            raise A3EError(f"Run {found.id} is unfinished. Resume it, or add --partial.")
        files = [(Path(output), found.lines)]
        if found.rerun.get("command") == ["filter"]:
            from .nodes.filtering import FilterRule

            rule = FilterRule.of_run(found)
            paths = ((output, True), (rejected, False))
            files = [
                (Path(p), functools.partial(rule.lines, found, kept=kept)) for p, kept in paths if p
            ]
        elif rejected:
            raise A3EError(f"--rejected goes with a run of `filter`, which run {found.id} is not.")
        outputs = Outputs(database if database.is_writable else None, "export")
        outputs.protect(found.folder / (found.input or ""), db)
        outputs.check_rows(*(path for path, _ in files))
        return [outputs.write_rows(path, lines, found.schema, named=True) for path, lines in files]


def stored_call(run: int | None, db: Path) -> tuple[list[str], dict[str, Any], Path]:
    """The command, arguments and working folder that go on with a run, or with the last job."""
    with Database(db, create=False) as database:
        if run or not (call := waiting_call(database)):
            found = Run.find(database, run)
            call = found.rerun | {"parameters": found.rerun["parameters"] | {"resume": found.id}}
        if not call["command"]:
            raise A3EError(
                "That run was given a Python object, so only its program can go on with it."
            )
        # A command keeps the options that only change its printing in `metadata`.
        arguments = call["parameters"] | {"db": database.path}
        printing = arguments.get("metadata") or {}
        arguments |= {"as_json": True} if printing.get("as_json") else {}
        return call["command"], arguments, database.folder / call["folder"]


def _info(run: Run) -> RunInfo:
    states = run.count_states()
    return RunInfo(
        run=run.id,
        started=run.started,
        state=run.current_state(),
        ok=states["ok"],
        failed=states["failed"],
        pending=states["pending"],
        annotator=run.name,
        input=run.input,
        output=run.output,
        seconds=round(run.seconds, 1),
        record=run.record,
        command=run.rerun.get("command"),
        parameters=run.rerun.get("parameters"),
    )


def _find_row(run: Run, name: str) -> tuple[Row, Result]:
    by_number = None
    for row, result in run.results():
        if name in (str(value) for key, value in row.fields.items() if key.lower() == "id"):
            return row, result
        if str(row.position) == name:
            by_number = row, result
    if by_number is None:
        raise A3EError(f"Run {run.id} has no finished row with the id or number {name!r}.")
    return by_number
