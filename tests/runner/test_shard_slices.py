"""`annotate --shard`: the tasks of a job array, all with one command line."""

from pathlib import Path

import pytest
from aiohttp import web
from support import a3e, marked_pairs, read_jsonl, start_a3e, write_jsonl

from a3e.errors import A3EError
from a3e.evals import ScriptedServer
from a3e.runner.shards import Slice


def test_shards_side_by_side_join_into_the_output_of_one_run(server):
    write_jsonl("pairs.jsonl", marked_pairs(20))
    command = ("annotate", "pairs.jsonl", "--base-url", server.url)
    tasks = [start_a3e(*command, "--shard", f"{number}/3") for number in range(3)]
    assert [(task.communicate(), task.returncode)[1] for task in tasks] == [0, 0, 0]
    assert len(server.requests) == 3 * 20
    assert sorted(path.name for path in Path().glob("*.db")) == [
        f"a3e.shard-{number}-of-3.db" for number in (1, 2, 3)
    ]
    a3e(*command)
    parts = sorted(Path().glob("pairs.shard-*-of-3.annotated.jsonl"))
    assert b"".join(map(Path.read_bytes, parts)) == Path("pairs.annotated.jsonl").read_bytes()


def test_a_paused_shard_resumes_in_its_own_files_even_without_its_input(server):
    rows = marked_pairs(40)
    write_jsonl("pairs.jsonl", rows)
    options = ("--shard", "2/10", "--db", "job.db", "-o", "out.jsonl", "--patience", 0.1)
    with ScriptedServer(lambda body: web.Response(status=503)) as down:
        paused = a3e("annotate", "pairs.jsonl", "--base-url", down.url, *options, status=75)
    assert "job.shard-02-of-10.db" in paused.stderr
    Path("pairs.jsonl").unlink()
    a3e("resume", "--db", "job.shard-02-of-10.db", "--base-url", server.url)
    assert [row["id"] for row in read_jsonl("out.shard-02-of-10.jsonl")] == [
        row["id"] for row in rows[4:8]
    ]


def test_a_shard_with_no_rows_writes_an_empty_file(server):
    write_jsonl("pairs.jsonl", marked_pairs(1))
    a3e("annotate", "pairs.jsonl", "--base-url", server.url, "--shard", "1/2")
    assert read_jsonl("pairs.shard-1-of-2.annotated.jsonl") == []


@pytest.mark.parametrize("text", ["3/2", "0/0", "-1/2", "/8", "2", "a/b", ""])
def test_an_impossible_shard_is_refused(text):
    with pytest.raises(A3EError, match="--shard must be I/N"):
        Slice.parse(text)


def test_a_pipe_cannot_be_sliced():
    assert "needs a file" in a3e("annotate", "-", "--shard", "1/2", input="", status=2).stderr
