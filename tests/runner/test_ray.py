"""`annotate --ray` on a real cluster of two nodes on loopback, and its workers without one."""

import asyncio
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import a3e, marked_pairs, read_jsonl, start_a3e, wait_until, write_jsonl

from a3e.errors import A3EError
from a3e.evals import scripted_a3e
from a3e.runner.ray_data import plan_workers
from a3e.runner.shards import find_shards
from a3e.runner.worker import Worker, WorkerConfig
from a3e.settings import Settings
from a3e.stimuli.pairs import PairLayout

# A process of its own keeps Ray's threads and signal handlers out of pytest.
TWO_NODES = """
import sys
from ray.cluster_utils import Cluster

small = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "include_dashboard": False}
quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
cluster = Cluster()
cluster.add_node(no_monitor=True, _system_config=quick, **small)
second = cluster.add_node(**small)
print(cluster.address, flush=True)
if sys.stdin.readline():
    cluster.remove_node(second, allow_graceful=False)
    print("killed", flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture
def two_nodes(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    # Without this file a head node asks cloud metadata addresses where it is, statistics or not.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Loopback only, on Linux too.
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as short_path:
        monkeypatch.setenv("RAY_TMPDIR", short_path)
        command = [sys.executable, "-c", TWO_NODES]
        with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
            yield process


def write_shards(rows, size):
    Path("shards").mkdir(exist_ok=True)
    for number, start in enumerate(range(0, len(rows), size)):
        part = rows[start : start + size]
        if number % 2:
            pq.write_table(pa.Table.from_pylist(part), f"shards/{number}.parquet")
        else:
            write_jsonl(f"shards/{number}.jsonl", part)


def read_shard(path):
    return pq.read_table(path).to_pylist() if path.suffix == ".parquet" else read_jsonl(path)


def test_every_row_comes_out_once_when_a_node_is_killed(server, two_nodes):
    address = two_nodes.stdout.readline().strip()
    assert address.startswith("127.0.0.1:")
    rows, released = marked_pairs(25), threading.Event()
    write_shards(rows[:5], 5)
    annotate_here(server)  # As an earlier run would have left the first shard.
    write_shards(rows, 5)

    async def hold_later_shards(body):
        is_early = any(row["base"][:7] in str(body) for row in rows[:10])
        while not is_early and not released.is_set():
            await asyncio.sleep(0.01)
        return scripted_a3e(body)

    server.script, server.key = hold_later_shards, "only-the-caller-has-it"
    command = ("annotate", "shards", "--ray", address, "--base-url", server.url)
    keyed = os.environ | {"A3E_API_KEY": server.key}
    with start_a3e(*command, env=keyed) as process:
        try:
            # A shard opens with ten requests, so at twenty each node is in the middle of one.
            wait_until(lambda: len(server.requests) == 50 or process.poll() is not None)
            assert server.in_flight == 20
            two_nodes.stdin.write("kill\n")
            assert two_nodes.stdout.readline() == "killed\n"
            wait_until(lambda: server.in_flight == 10)
            released.set()
            messages = process.communicate(timeout=200)[1]
        finally:
            process.kill()
    assert process.returncode == 0, messages
    assert "Traceback" not in messages
    outputs = sorted(Path("shards.annotated").glob("[!._]*"))
    written = [row for path in outputs for row in read_shard(path)]
    assert [(row["id"], row["annotation"]["label"]) for row in written] == [
        (row["id"], row["gold"]) for row in rows
    ]
    assert len(server.requests) == 3 * 25 + 10
    assert "0.jsonl: 5 rows, already done" in messages
    assert not list(Path().glob("**/*.db"))


def annotate_here(server, **settings):
    worker = Worker(WorkerConfig(Settings(base_urls=(server.url,), **settings), PairLayout()))
    with closing(worker.runner):
        return [worker.annotate(shard) for shard in find_shards(Path("shards"), None)]


def test_a_rerun_redoes_only_failed_rows_and_changed_shards(server):
    rows = marked_pairs(6)
    write_shards(rows, 3)
    dated = [row | {"day": date(2020, 1, 2)} for row in rows[3:]]
    pq.write_table(pa.Table.from_pylist(dated), "shards/1.parquet")
    server.script = lambda body: "?" if "Fox 4" in str(body) else scripted_a3e(body)
    assert [receipt.failed for receipt, _ in annotate_here(server)] == [0, 1]
    server.script, server.requests = scripted_a3e, []
    assert [(each.failed, skipped) for each, skipped in annotate_here(server)] == [
        (0, True),
        (0, False),
    ]
    assert len(server.requests) == 3
    written = read_shard(Path("shards.annotated/1.parquet"))
    assert [row.pop("annotation")["label"] for row in written] == [row["gold"] for row in dated]
    assert written == dated
    with Path("shards/0.jsonl").open("a") as file:
        file.write("{oops\n")
    assert [skipped for _, skipped in annotate_here(server)] == [False, True]
    last = read_jsonl("shards.annotated/0.jsonl")[-1]
    assert (last["raw"], last["annotation"]["status"]) == ("{oops", "failed")
    whole = read_jsonl("shards.annotated/0.jsonl")
    write_jsonl("shards.annotated/0.jsonl", whole[1:])
    annotate_here(server)
    assert read_jsonl("shards.annotated/0.jsonl") == whole
    assert read_jsonl(next(Path("shards.annotated").glob("_edited-*"))) == whole[1:]
    with pytest.raises(A3EError, match="another model or other settings"):
        annotate_here(server, votes=3)


@pytest.mark.parametrize(
    ("settings", "resources", "plan"),
    [
        (Settings(), {"CPU": 64, "GPU": 4}, (4, 1)),
        (Settings(), {"CPU": 8}, (8, 0)),
        (Settings(model="folder"), {"CPU": 64, "GPU": 4}, (4, 1)),
        (Settings(model="openai:name"), {"CPU": 64, "GPU": 4}, (32, 0)),
        (Settings(base_urls=("url",), cascade=True), {"CPU": 64, "GPU": 4}, (4, 1)),
    ],
)
def test_only_a_model_in_the_worker_gets_a_gpu(settings, resources, plan):
    assert plan_workers(resources, settings, shards=100, asked=None) == plan


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "is a folder"),
        (("--ray", "local"), "joins a running cluster"),
        (("--ray", "local", "-o", "shards/out"), "overlaps the input"),
        (("--ray", "local", "-o", "out.jsonl"), "names a folder"),
        (("--ray", "local", "--db", "shared.db"), "keeps no database"),
    ],
)
def test_a_wrong_option_is_refused_before_ray_is_loaded(options, cause):
    write_shards(marked_pairs(1), 1)
    assert cause in a3e("annotate", "shards", *options, status=2).stderr


def test_a_dead_address_is_refused_at_once(server):
    write_shards(marked_pairs(1), 1)
    server.stop()
    done = a3e("annotate", "shards", "--ray", f"127.0.0.1:{server.port}", status=2, timeout=60)
    assert "No Ray cluster answers" in done.stderr
