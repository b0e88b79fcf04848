"""All that users stored with 0.1.0 opens, exports and resumes. See fixtures/make_0_1_0.py."""

import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import ROOT, a3e, read_jsonl, write_jsonl

import a3e as library
from a3e.evals.benchmarks.inputs import answer_anything
from a3e.runner.shards import find_shards
from a3e.runner.worker import Worker, WorkerConfig
from a3e.settings import Settings
from a3e.stimuli.pairs import PairLayout
from a3e.store import migrations

STORED = ROOT / "tests" / "fixtures" / "0.1.0"


@pytest.fixture(autouse=True)
def stored(server):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    server.script = answer_anything


def resume(run, server):
    """Returns the command, and how many of the run's rows were done before it."""
    before = library.list_runs()[run - 1]
    assert before.state == "paused" and before.pending
    done = a3e("resume", run, "--base-url", server.url)
    runs = library.list_runs()
    assert len(runs) == 12
    assert (runs[run - 1].state, runs[run - 1].ok) == ("done", before.ok + before.pending)
    return done, before.ok


def labels_are_gold(rows):
    return len(rows) == 12 and all(row["annotation"]["label"] == row["gold"] for row in rows)


def test_the_runs_are_listed_with_their_records():
    runs = library.list_runs()
    assert [(" ".join(run.command), run.state) for run in runs[:10]] == [
        (command, state)
        for command in ("annotate", "filter", "eval", "synthesize", "spatial run")
        for state in ("done", "paused")
    ]
    assert {run.record["packages"]["a3e"] for run in runs} == {"0.1.0"}
    assert runs[0].parameters["data"] == "fox.jsonl"
    assert "True Analogy" in str(library.show("001", 1))


@pytest.mark.parametrize(
    ("run", "written"),
    [
        (1, "fox.annotated.jsonl"),
        (3, "elk.kept.jsonl"),
        (9, "spatial/scripted__textual__regular.jsonl"),
        (11, "emu.annotated.jsonl"),
    ],
)
def test_a_finished_run_exports_as_it_was_written(run, written):
    library.export(run, "again.jsonl")
    assert Path("again.jsonl").read_bytes() == Path(written).read_bytes()


def test_other_finished_runs_export_whole():
    library.export(3, "kept.jsonl", rejected="rest.jsonl")
    assert read_jsonl("rest.jsonl") == read_jsonl("elk.rejected.jsonl")
    library.export(5, "ant.out.jsonl")
    assert labels_are_gold(read_jsonl("ant.out.jsonl"))
    library.export(7, "ram.out.jsonl")
    accepted = [row for row in read_jsonl("ram.out.jsonl") if row["outcome"] == "accepted"]
    assert accepted == read_jsonl("ram.synthesized.jsonl")
    library.export(12, "emu.parquet")
    labels = [
        [row["annotation"]["label"] for row in pq.read_table(name).to_pylist()]
        for name in ("emu.parquet", "emu.embedded.parquet")
    ]
    assert labels[0] == labels[1] and all(labels[0])


def test_a_paused_annotate_keeps_its_finished_rows_even_without_its_input(server):
    Path("owl.jsonl").unlink()
    _, done = resume(2, server)
    assert len(server.requests) <= 3 * (12 - done)
    assert len(Path("owl.csv").read_text().splitlines()) == 13
    assert labels_are_gold(list(map(json.loads, a3e("export", 2).stdout.splitlines())))


def test_a_paused_filter_resumes(server):
    resume(4, server)
    kept = Counter(row["gold"] for row in read_jsonl("bee.kept.jsonl"))
    assert kept == {"True Analogy": 2, "Anomaly": 2}


def test_a_paused_eval_resumes_and_prints_as_it_would_have(server):
    Path("yak.jsonl").rename("moved.jsonl")
    (scores,) = json.loads(resume(6, server)[0].stdout)
    assert scores["accuracy"] == 1


def test_a_paused_synthesize_resumes(server):
    resume(8, server)
    rows = read_jsonl("pig.synthesized.jsonl") + read_jsonl("pig.synthesized.rejected.jsonl")
    assert len(rows) == 12


def test_a_paused_spatial_run_resumes(server):
    resume(10, server)
    assert len(read_jsonl("second/scripted__textual__regular.jsonl")) == 16
    assert len(server.requests) <= 6


def test_a_batch_job_takes_the_results_of_its_requests():
    command = ("annotate", "gnu.jsonl", "--model", "scripted", "--batch-out", "requests.jsonl")
    done = a3e(*command, "--batch-in", "results.jsonl", status=75)
    assert "4 new replies" in done.stderr and "wrote 2 requests" in done.stderr
    results = []
    for request in read_jsonl("requests.jsonl"):
        choice = {"message": {"content": answer_anything(request["body"])}}
        results.append({**request, "response": {"status_code": 200, "body": {"choices": [choice]}}})
    write_jsonl("results.jsonl", results)
    a3e(*command, "--batch-in", "results.jsonl")
    rows = read_jsonl("gnu.annotated.jsonl")
    assert [row["annotation"]["label"] for row in rows] == [row["gold"] for row in rows]


def test_a_batch_job_that_had_no_run_yet_is_the_one_to_resume():
    assert "wrote 4 requests" in a3e("resume", status=75).stderr


def test_copied_prompts_work(server):
    with library.Annotator(base_url=server.url, prompts="prompts") as annotator:
        rows = read_jsonl("fox.jsonl")
        assert [each.label for each in annotator.annotate_many(rows)] == [r["gold"] for r in rows]


def test_a_finished_shard_is_not_done_again(server):
    worker = Worker(WorkerConfig(Settings(base_urls=(server.url,)), PairLayout()))
    with closing(worker.runner):
        skipped = [worker.annotate(shard)[1] for shard in find_shards(Path("shards"), None)]
    assert (skipped, len(server.requests)) == ([True, False], 3)


def test_a_named_output_that_was_edited_after_its_folder_moved_is_kept(server):
    Path("emu.embedded.parquet").write_text("mine")
    assert library.export(12, "emu.embedded.parquet") == [Path("emu.embedded-2.parquet")]
    assert Path("emu.embedded.parquet").read_text() == "mine"


def test_old_outputs_are_scored_and_never_lost(server):
    assert json.loads(a3e("eval", "fox.annotated.jsonl", "--json").stdout)[0]["accuracy"] == 1
    a3e("annotate", "fox.jsonl", "--base-url", server.url)
    assert Path("fox.annotated.jsonl").read_bytes() == (STORED / "fox.annotated.jsonl").read_bytes()


def test_a_new_database_is_what_the_migrations_make():
    def layout(make):
        make(connection := sqlite3.connect(":memory:", isolation_level=None))
        parts = connection.execute("SELECT type, name FROM sqlite_master").fetchall()
        applied = connection.execute("SELECT migration_set, name FROM _sqlite_migrations")
        return list(applied), {
            name: connection.execute(f"PRAGMA {kind}_info({name})").fetchall()
            for kind, name in parts
        }

    assert layout(migrations.migrate) == layout(migrations.apply_migrations)
