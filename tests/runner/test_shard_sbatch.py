"""The Slurm example under bash. Slurm, the download and the model server are stand-ins."""

import asyncio
import os
import shlex
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from support import COMMAND, ROOT, marked_pairs, read_jsonl, wait_until, write_jsonl

from a3e.evals import ScriptedServer, scripted_a3e

SCRIPT = ROOT / "examples/annotate.sbatch"
ARGUMENTS = ["my pairs.jsonl", "org/model", "2"]
RECORDER = 'echo "${0##*/} $*" >> calls'
A3E = """
[[ $1 == serve ]] || exec {real} "$@"
[[ -e broken ]] && exit 2
echo "$A3E_API_KEY" > key.draft && mv key.draft key
until [[ -e loaded ]]; do sleep 0.02; done
echo ready
exec sleep 100
"""


@pytest.fixture(autouse=True)
def stand_ins(own_folder, monkeypatch):
    programs = dict.fromkeys(("hf", "sbatch", "scontrol"), RECORDER)
    Path("bin").mkdir()
    for name, text in (programs | {"a3e": A3E.format(real=shlex.join(COMMAND))}).items():
        Path("bin", name).write_text(f"#!/bin/bash\n{text}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    write_jsonl(ARGUMENTS[0], marked_pairs(4))


def start_task(port=20001, **variables):
    slurm = {"SLURM_JOB_ID": port - 20000, "SLURM_ARRAY_JOB_ID": 70, "SLURM_ARRAY_TASK_ID": 2}
    environment = os.environ | {name: str(value) for name, value in (slurm | variables).items()}
    return subprocess.Popen(["bash", SCRIPT, *ARGUMENTS], env=environment)


def load(server):
    wait_until(Path("key").exists)
    server.key = Path("key").read_text().strip()
    Path("loaded").touch()


def calls():
    return Path("calls").read_text().splitlines() if Path("calls").exists() else []


def free_ports():
    for port in range(24000, 30000):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port


@pytest.fixture
def vllm():
    with ScriptedServer(model="org/model", port=next(free_ports())) as running:
        yield running


def test_the_model_is_fetched_before_the_array_is_sent():
    subprocess.run(["bash", SCRIPT, *ARGUMENTS, "--partition=gpu"], check=True)
    assert calls() == [
        "hf download org/model",
        f"sbatch --array=1-2 --partition=gpu {SCRIPT} my pairs.jsonl org/model 2",
    ]


def test_a_task_is_requeued_at_its_time_limit_and_then_finishes(vllm):
    vllm.script = lambda body: asyncio.sleep(100)
    task = start_task(vllm.port)
    load(vllm)
    wait_until(lambda: vllm.requests)
    task.send_signal(signal.SIGUSR1)
    assert (task.wait(60), calls()) == (75, ["scontrol requeue 70_2"])
    for name in ("key", "loaded", "calls"):
        Path(name).unlink()
    vllm.script = scripted_a3e
    task = start_task(vllm.port, SLURM_RESTART_COUNT=1)
    load(vllm)
    assert (task.wait(60), calls()) == (0, [])
    rows = read_jsonl("my pairs.shard-2-of-2.annotated.jsonl")
    assert [row["annotation"]["label"] for row in rows] == [r["gold"] for r in marked_pairs(4)[2:]]


@pytest.mark.parametrize(("restarts", "requeued"), [(0, 1), (20, 0)])
def test_a_time_limit_while_loading_requeues_a_bounded_number_of_times(restarts, requeued):
    task = start_task(SLURM_RESTART_COUNT=restarts)
    wait_until(Path("key").exists)
    task.send_signal(signal.SIGUSR1)
    assert (task.wait(60), len(calls())) == (75, requeued)


def test_a_server_that_cannot_load_is_not_requeued():
    assert start_task(LOADING_SECONDS=0.2).wait(60) == 2
    Path("broken").touch()
    assert (start_task().wait(60), calls()) == (2, [])
