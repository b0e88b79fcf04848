"""The database's format. A released migration never changes; a new format adds one."""

from __future__ import annotations

import sqlite3
from typing import TYPE_CHECKING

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


MIGRATIONS = (m001_first_format,)
FORMAT_VERSION = len(MIGRATIONS)


def migrate(connection: sqlite3.Connection) -> None:
    # sqlite-utils loads pandas where it is installed, which a command such as `runs` cannot afford.
    import sqlite_utils

    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute("PRAGMA journal_mode = WAL")
    migrations = sqlite_utils.Migrations("a3e")
    for migration in MIGRATIONS:
        migrations()(migration)
    migrations.apply(sqlite_utils.Database(connection, execute_plugins=False))
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
