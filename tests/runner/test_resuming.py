"""Stored runs: interruptions, reruns, and what may never be reused."""

import asyncio
import json
import shutil
import signal
import socket
import sqlite3
from pathlib import Path

import pytest
from support import a3e, marked_pairs, read_jsonl, start_a3e, wait_until, write_jsonl

from a3e.evals import ScriptedServer, scripted_a3e

OUTPUT = Path("pairs.annotated.jsonl")


@pytest.fixture
def rows():
    pairs = marked_pairs(60)
    write_jsonl("pairs.jsonl", pairs)
    return pairs


def annotate(server, *options, **details):
    return a3e("annotate", "pairs.jsonl", "--base-url", server.url, *options, **details)


def stop_after(server, calls, how, *command, **options):
    """Start a command, let the server answer it `calls` times, and signal it. Gives its status."""
    limit = len(server.requests) + calls
    server.script = lambda body: (
        scripted_a3e(body) if len(server.requests) <= limit else asyncio.sleep(60)
    )
    with start_a3e(*command, "--base-url", server.url, "--concurrency", 4, **options) as process:
        wait_until(lambda: server.in_flight == 4 or process.poll() is not None)
        process.send_signal(how)
        assert "Traceback" not in process.stderr.read()
    wait_until(lambda: not server.in_flight)
    server.script = scripted_a3e
    return process.returncode


def assert_whole(rows, path=OUTPUT):
    written = read_jsonl(path)
    assert [row.pop("annotation")["label"] for row in written] == [row["gold"] for row in rows]
    assert written == rows


def test_every_kind_of_stop_repeats_only_the_calls_in_flight(server, rows):
    assert stop_after(server, 37, signal.SIGKILL, "annotate", "pairs.jsonl") == -9
    assert "interrupted" in a3e("runs").stdout
    assert stop_after(server, 31, signal.SIGKILL, "resume") == -9
    assert stop_after(server, 29, signal.SIGTERM, "annotate", "pairs.jsonl") == 75
    assert stop_after(server, 23, signal.SIGINT, "resume", 1) == 130
    assert not OUTPUT.exists()
    assert "unfinished" in a3e("export", status=2).stderr
    with ScriptedServer() as elsewhere:
        a3e("resume", "--base-url", elsewhere.url)
    assert_whole(rows)
    assert len(server.requests) + len(elsewhere.requests) == 3 * len(rows) + 4 * 4
    # A killed process's host marker is cleared only once it has been silent for a while.
    left = sorted(path.name for path in Path().iterdir() if "-host-" not in path.name)
    assert left == ["a3e.db", OUTPUT.name, "pairs.jsonl"]
    assert sqlite3.connect("a3e.db").execute("SELECT * FROM checkpoints").fetchall() == []


def test_a_server_that_goes_down_pauses_the_run_until_the_same_model_is_back(server, rows):
    server.script = lambda body: asyncio.sleep(0.02, scripted_a3e(body))
    options = ("--base-url", server.url, "--concurrency", 2, "--patience", 0.3)
    with start_a3e("annotate", "pairs.jsonl", *options) as process:
        wait_until(lambda: len(server.requests) > 30)
        server.stop()
        assert "resume 1" in process.stderr.read()
    assert process.returncode == 75
    a3e("resume", status=75)
    with ScriptedServer(model="another", port=server.port):
        assert "Resume on the same model" in a3e("resume", status=2).stderr
    with ScriptedServer(port=server.port):
        a3e("resume")
    assert_whole(rows)


def test_only_what_changed_costs_calls(server, rows):
    def calls_for(*options):
        server.requests = []
        annotate(server, *options)
        return len(server.requests)

    assert calls_for() == 180
    assert calls_for() == 0
    rows[0] |= {"note": "new"}
    rows[1] |= {"target": "A cat slept [Anomaly].", "gold": "Anomaly"}
    write_jsonl("pairs.jsonl", [*rows, rows[2]])
    assert calls_for() == 3
    assert_whole([*rows, rows[2]])

    a3e("prompts", "mine")
    prompt = Path("mine/a3e/entity_analysis.txt")
    prompt.write_text(f"Be careful. {prompt.read_text()}")
    assert calls_for("--prompts", "mine") == 60
    assert calls_for("--temperature", 0.5) == 180
    server.models = [{"id": "scripted", "root": "other-weights"}]
    assert calls_for() == 180


def test_fresh_ignores_stored_replies_but_keeps_its_own(server, rows):
    annotate(server)
    stop_after(server, 50, signal.SIGKILL, "annotate", "pairs.jsonl", "--fresh")
    annotate(server, "--fresh")
    assert len(server.requests) == 2 * 180 + 4
    assert len(a3e("export", 1).stdout.splitlines()) == len(rows)


def test_failed_rows_are_saved_as_failed_and_reach_the_model_again(server, rows):
    server.script = lambda body: (
        "no" if "Fox 7 " in str(body) and "causes_similar" in str(body) else scripted_a3e(body)
    )
    assert "1 failed" in annotate(server, status=1).stderr
    failed = read_jsonl(OUTPUT)[7]["annotation"]
    assert (failed["status"], failed["label"]) == ("failed", None)
    server.script, server.requests = scripted_a3e, []
    a3e("resume")
    assert len(server.requests) == 1
    assert_whole(rows)


def test_a_run_resumes_without_its_stdin_or_its_file(server, rows):
    with Path("pairs.jsonl").open() as stdin:
        stop_after(server, 40, signal.SIGKILL, "annotate", "-", "-o", "out.jsonl", stdin=stdin)
    a3e("resume")
    assert_whole(rows, "out.jsonl")
    stop_after(server, 40, signal.SIGKILL, "annotate", "pairs.jsonl", "--fresh")
    Path("pairs.jsonl").unlink()
    a3e("resume")
    assert_whole(rows)


def test_resume_takes_up_a_command_that_was_killed_before_it_had_a_run(server, rows):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        with start_a3e("annotate", "pairs.jsonl", "--base-url", url) as process, silent.accept()[0]:
            process.kill()
    a3e("resume", "--base-url", server.url)
    assert_whole(rows)
    a3e("annotate", "missing.jsonl", status=2)
    assert "60 already done" in a3e("resume").stderr


def test_a_copied_folder_resumes_in_its_new_place(server, rows, tmp_path_factory):
    stop_after(server, 40, signal.SIGKILL, "annotate", "pairs.jsonl")
    copy = shutil.copytree(Path.cwd(), tmp_path_factory.mktemp("elsewhere") / "copy")
    a3e("resume", cwd=copy)
    assert_whole(rows, copy / OUTPUT)
    assert not OUTPUT.exists()


def test_the_default_output_never_replaces_other_results(server, rows):
    annotate(server)
    first = OUTPUT.read_bytes()
    with ScriptedServer(model="org/other") as other:
        annotate(other, "--db", "second.db")
    annotate(server, "--base-column", "target", "--target-column", "base")
    assert OUTPUT.read_bytes() == first
    assert_whole(rows, "pairs.a3e-org-other.annotated.jsonl")
    assert "would replace" in annotate(server, "-o", "./pairs.jsonl", status=2).stderr


def test_a_run_records_what_to_cite_and_never_the_key(server, rows, monkeypatch):
    server.key = "sk-very-secret"
    monkeypatch.setenv("A3E_API_KEY", server.key)
    summary = annotate(server, "--seed", 7).stderr
    assert "18,000 in, 1,800 out" in summary
    (run,) = json.loads(a3e("runs", "--json").stdout)
    assert (run["model"]["name"], run["seed"], run["ok"]) == ("scripted", 7, 60)
    assert len(run["prompts"]) == 3
    assert {"a3e", "langgraph", "python"} <= run["packages"].keys()
    assert server.key not in summary
    assert not any(server.key.encode() in path.read_bytes() for path in Path().iterdir())

    assert a3e("export").stdout == OUTPUT.read_text()
    shown = a3e("show", "007").stdout
    assert "True Analogy" in shown
    assert "base:   Fox 7 saw a hen.\n  target: Cat 7 saw a bird" in shown
    assert a3e("show", 1, 8).stdout == shown
