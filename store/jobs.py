"""A job is one command line, over all its resumptions. It may hold several runs."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from a3e.jsontext import to_json

from .database import Database


class Job(NamedTuple):
    id: int = 0
    fresh: bool = False

    @property
    def oldest_usable(self) -> int:
        """The first job whose replies and results this one may reuse."""
        return self.id if self.fresh else 0


def start_job(database: Database, key: str, *, fresh: bool) -> Job:
    """Go on with the last job of this command line, unless `fresh` asks for a new start."""
    with database.transaction():
        last = database.execute(
            "SELECT id, fresh, finished FROM jobs WHERE key = ? ORDER BY id DESC", (key,)
        ).fetchone()
        if last:
            number, was_fresh, finished = last
            if not fresh or (was_fresh and not finished):
                return Job(number, bool(was_fresh))
        (number,) = database.execute(
            "INSERT INTO jobs (key, fresh, finished) VALUES (?, ?, 0) RETURNING id", (key, fresh)
        ).fetchone()
        return Job(number, fresh)


def load_job(database: Database, number: int) -> Job:
    (fresh,) = database.execute("SELECT fresh FROM jobs WHERE id = ?", (number,)).fetchone()
    return Job(number, bool(fresh))


def finish_job(database: Database, job: Job) -> None:
    database.execute("UPDATE jobs SET finished = 1, waiting = NULL WHERE id = ?", (job.id,))


def note_waiting(database: Database, job: Job, rerun: dict[str, Any] | None) -> None:
    """Keep the latest command for `resume` while it has no run, as when its model is loading."""
    database.execute(
        "UPDATE jobs SET waiting = iif(id = ?1, ?2, NULL) WHERE id = ?1 OR waiting IS NOT NULL",
        (job.id, rerun and to_json(rerun)),
    )


def waiting_command(database: Database) -> dict[str, Any] | None:
    found = database.execute("SELECT waiting FROM jobs WHERE waiting IS NOT NULL").fetchone()
    return json.loads(found[0]) if found else None


def command_folder(database: Database, rerun: dict[str, Any]) -> Path:
    """Where a command was given, which its relative paths start from."""
    return database.path.parent / str(rerun.get("folder", ""))
