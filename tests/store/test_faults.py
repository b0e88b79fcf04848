"""Faults of the machine: disks, folders, pipes and databases."""

import asyncio
import json
import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from support import ROOT, a3e, marked_pairs, read_jsonl, start_a3e, wait_until, write_jsonl

from a3e import A3EError, Annotator
from a3e.evals import scripted_a3e
from a3e.store.outputs import Outputs, replacing

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture
def command(server):
    write_jsonl("pairs.jsonl", marked_pairs(300))
    return "annotate", "pairs.jsonl", "--base-url", server.url


def labels_are_right(path):
    return [row["annotation"]["label"] for row in read_jsonl(path)] == [
        row["gold"] for row in marked_pairs(300)
    ]


def test_a_full_disk_pauses_the_run(command):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))

    assert "disk full" in a3e(*command, status=75, preexec_fn=limit_files).stderr
    assert not Path("pairs.annotated.jsonl").exists()
    a3e("resume")
    assert labels_are_right("pairs.annotated.jsonl")


def test_a_failed_write_leaves_the_old_file():
    Path("out.jsonl").write_text("old")
    with pytest.raises(OSError, match="full"), replacing(Path("out.jsonl")) as draft:
        draft.write_text("half")
        raise OSError("full")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_an_output_that_cannot_be_written_is_refused_before_any_call(command, server):
    assert "does not exist" in a3e(*command, "-o", "nowhere/out.jsonl", status=2).stderr
    assert "End it in .jsonl" in a3e(*command, "-o", "out.txt", status=2).stderr
    assert "Use --db" in a3e(*command, "--db", "nowhere/a3e.db", status=2).stderr
    assert not server.requests


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_folder_is_refused():
    Path("locked").mkdir(0o500)
    with pytest.raises(A3EError, match="read-only"):
        Outputs(None).check(Path("locked/out.jsonl"))


def test_a_closed_pipe_ends_quietly(command):
    with start_a3e(*command, "-o", "-", stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["id"] == "000"
        process.stdout.close()
        assert "Error" not in process.stderr.read()
    assert process.returncode == 141


def test_two_commands_share_a_database_but_not_a_run(command, server):
    released = []

    async def when_released(body):
        while not released:
            await asyncio.sleep(0.01)
        return scripted_a3e(body)

    server.script = when_released
    with start_a3e(*command) as first, start_a3e(*command, "-o", "b.jsonl", "--seed", 1) as second:
        wait_until(lambda: server.in_flight == 64)
        assert "already going on" in a3e(*command, status=2).stderr
        assert a3e("runs").stdout.count("running") == 2
        released.append(True)
        assert (first.wait(), second.wait()) == (0, 0)
    assert labels_are_right("pairs.annotated.jsonl")
    assert labels_are_right("b.jsonl")


def execute(statement):
    with closing(sqlite3.connect("a3e.db")) as database:
        database.execute(statement)


def newer():
    shutil.copy(FIXTURES / "format-1.db", "a3e.db")
    execute("PRAGMA user_version = 999")


def damaged():
    whole = (FIXTURES / "format-1.db").read_bytes()
    Path("a3e.db").write_bytes(whole[: len(whole) // 3])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Path("a3e.db").write_text("Dear diary, " * 99), "not a database"),
        (lambda: execute("CREATE TABLE recipes (name)"), "another program's"),
        (newer, "newer a3e"),
        (damaged, "damaged"),
    ],
)
def test_an_unusable_database_is_refused_untouched(server, make, message):
    make()
    before = Path("a3e.db").read_bytes()
    assert message in a3e("runs", status=2).stderr
    with pytest.raises(A3EError, match=message), Annotator(base_url=server.url, db="a3e.db") as one:
        one.annotate("A fox ran.", "A cat ran.")
    assert Path("a3e.db").read_bytes() == before


def test_a_database_of_format_1_opens_whole(server):
    shutil.copy(FIXTURES / "format-1.db", "a3e.db")
    assert a3e("export", 1).stdout == (FIXTURES / "format-1.jsonl").read_text(encoding="utf-8")
    runs = json.loads(a3e("runs", "--json").stdout)
    assert [(run["state"], run["ok"], run["failed"], run["pending"]) for run in runs] == [
        ("done", 12, 1, 0),
        ("paused", 0, 0, 3),
    ]
    a3e("resume", 2, "--base-url", server.url)
    resumed = [row["annotation"]["label"] for row in read_jsonl("three.annotated.jsonl")]
    assert resumed == [row["gold"] for row in marked_pairs(3)]
