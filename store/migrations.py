"""The database's format. A released migration never changes; a new format adds one.

A new database is made from `_NEWEST` instead, which a test holds equal to what the migrations make.
"""

from __future__ import annotations

import hashlib
import json
import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = 0x41334521


def m001_first_format(db: Database) -> None:
    db.create_table(
        "jobs", {"id": int, "key": str, "fresh": int, "finished": int, "waiting": str}, pk="id"
    )
    described = ("key", "name", "state", "started", "input", "output", "field", "record", "rerun")
    db.create_table(
        "runs",
        {"id": int, "job": int, "active": float, "seconds": float, "read": int, "schema": bytes}
        | dict.fromkeys(described, str),
        pk="id",
        defaults={"seconds": 0, "read": 0},
    )
    db.create_table(
        "rows",
        {"run": int, "position": int, "ok": int, "result": int}
        | dict.fromkeys(("place", "error", "body"), str),
        pk=("run", "position"),
    ).create_index(["run", "ok"])
    db.create_table("outputs", {"path": str, "run": int}, pk="path")
    db.create_table(
        "results",
        {"id": int, "key": str, "job": int, "ok": int, "usage": str, "body": str},
        pk="id",
    ).create_index(["key"])
    db.create_table(
        "replies", {"id": int, "key": str, "job": int, "body": str}, pk="id"
    ).create_index(["key"])


def m002_library_names(db: Database) -> None:
    """Commands are stored under the library's argument names, and outputs with their hashes."""
    for table, columns in {
        "runs": ("kind", "method", "model"),
        "results": ("replies",),
        "outputs": ("job", "models", "digest"),
    }.items():
        for column in columns:
            db.execute(f"ALTER TABLE {table} ADD COLUMN {column} TEXT")
    db.create_table("fresh_starts", {"model": str, "job": int}, pk="model")
    # Their states have another shape now. They only saved work, as the replies still do.
    for table in ("checkpoints", "writes"):
        db.execute(f"DROP TABLE IF EXISTS {table}")
    for job in list(db["jobs"].rows_where("waiting IS NOT NULL")):
        waiting = json.dumps(_m002_command(json.loads(job["waiting"])))
        db.execute("UPDATE jobs SET waiting = ? WHERE id = ?", (waiting, job["id"]))
    for run in list(db["runs"].rows):
        update = "UPDATE runs SET kind = ?, method = ?, model = ?, rerun = ? WHERE id = ?"
        rerun = _m002_command(json.loads(run["rerun"]))
        if rerun.get("command") in (["annotate"], ["filter"]) and not rerun["parameters"].get(
            "shard"
        ):
            rerun["file_digest"] = json.loads(run["record"]).get("input_digest")
        db.execute(update, (*_m002_task(run), json.dumps(rerun), run["id"]))
    for path, job, written in db.execute(
        "SELECT path, jobs.key, CASE state WHEN 'done' THEN active ELSE 0 END FROM outputs"
        " JOIN runs ON runs.id = outputs.run JOIN jobs ON jobs.id = runs.job"
    ).fetchall():
        update = "UPDATE outputs SET job = ?, digest = ? WHERE path = ?"
        db.execute(update, (job, _m002_digest(Path(path), written), path))
    _m002_moved_outputs(db)


def _m002_moved_outputs(db: Database) -> None:
    """Format 1 held absolute paths. Where a folder has moved, its named outputs count as edited."""
    folder = Path(db.execute("PRAGMA database_list").fetchone()[2]).parent
    for (rerun,) in db.execute("SELECT rerun FROM runs WHERE output IS NOT NULL").fetchall():
        command = json.loads(rerun)
        for name in filter(None, map(command["parameters"].get, ("output", "rejected", "card"))):
            path = (folder / command["folder"] / name).resolve()
            db.execute("INSERT OR IGNORE INTO outputs (path) VALUES (?)", (str(path),))


def _m002_command(command: dict[str, Any]) -> dict[str, Any]:
    if "parameters" not in command:
        return command
    names = {
        "base_urls": "base_url",
        "annotator_base_urls": "annotator_base_url",
        "file": "data",
        "files": "data",
    }
    if command["command"] == ["spatial", "label"]:
        names["source"] = "data"
    elif command["command"][0] == "spatial":
        names["models"] = "model"
    parameters = {names.get(name, name): value for name, value in command["parameters"].items()}
    if parameters.pop("as_json", False):
        parameters["metadata"] = {"as_json": True}
    return command | {"parameters": parameters}


def _m002_task(run: dict[str, Any]) -> tuple[str, str | None, str | None]:
    """The kind, method and model, which format 1 held only in the run's name."""
    before, _, after = run["name"].partition(":")
    if before.startswith("spatial"):
        return before, None, None
    kind = "annotation" if run["field"] else "synthesis"
    votes = json.loads(run["record"]).get("votes")
    return kind, before, after.removesuffix(f" ({votes} votes)") or None


def _m002_digest(path: Path, written: float) -> str | None:
    """None for a file that has changed since its run last wrote, which counts as edited."""
    try:
        with path.open("rb") as file:
            is_unchanged = path.stat().st_mtime <= written
            return hashlib.file_digest(file, "sha256").hexdigest() if is_unchanged else None
    except OSError:
        return None


MIGRATIONS = (m001_first_format, m002_library_names)
FORMAT_VERSION = len(MIGRATIONS)


_NEWEST = """
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, key TEXT, fresh INTEGER, finished INTEGER, waiting TEXT);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, job INTEGER, active REAL, seconds REAL DEFAULT 0,
    read INTEGER DEFAULT 0, schema BLOB, key TEXT, name TEXT, state TEXT, started TEXT, input TEXT,
    output TEXT, field TEXT, record TEXT, rerun TEXT, kind TEXT, method TEXT, model TEXT);
CREATE TABLE rows (
    run INTEGER, position INTEGER, ok INTEGER, result INTEGER, place TEXT, error TEXT, body TEXT,
    PRIMARY KEY (run, position));
CREATE TABLE results (
    id INTEGER PRIMARY KEY, key TEXT, job INTEGER, ok INTEGER, usage TEXT, body TEXT, replies TEXT);
CREATE TABLE replies (id INTEGER PRIMARY KEY, key TEXT, job INTEGER, body TEXT);
CREATE TABLE outputs (path TEXT PRIMARY KEY, run INTEGER, job TEXT, models TEXT, digest TEXT);
CREATE TABLE fresh_starts (model TEXT PRIMARY KEY, job INTEGER);
CREATE INDEX idx_rows_run_ok ON rows (run, ok);
CREATE INDEX idx_results_key ON results (key);
CREATE INDEX idx_replies_key ON replies (key);

CREATE TABLE _sqlite_migrations (
    id INTEGER PRIMARY KEY, migration_set TEXT, name TEXT, applied_at TEXT);
CREATE UNIQUE INDEX idx__sqlite_migrations_migration_set_name
    ON _sqlite_migrations (migration_set, name);
INSERT INTO _sqlite_migrations (migration_set, name, applied_at) VALUES
    ('a3e', 'm001_first_format', datetime()), ('a3e', 'm002_library_names', datetime());
"""


def migrate(connection: sqlite3.Connection) -> None:
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute("PRAGMA journal_mode = WAL")
    if connection.execute("SELECT 1 FROM sqlite_master").fetchall():
        apply_migrations(connection)
    else:
        connection.executescript(f"BEGIN; {_NEWEST} COMMIT;")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def apply_migrations(connection: sqlite3.Connection) -> None:
    import sqlite_utils  # It loads pandas where that is installed, at half a second and 60 MB.

    migrations = sqlite_utils.Migrations("a3e")
    for migration in MIGRATIONS:
        migrations()(migration)
    migrations.apply(sqlite_utils.Database(connection, execute_plugins=False))
