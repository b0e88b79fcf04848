"""Driving the real command line, and making its input."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from a3e import Label

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, str(ROOT / "cli.py")]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public data in ../shared")


def a3e(*arguments, status=0, **options):
    """Run a command to its end; it must exit with `status`, and never with a traceback."""
    options = {"capture_output": True, "encoding": "utf-8", "timeout": 280} | options
    done = subprocess.run([*COMMAND, *map(str, arguments)], **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def start_a3e(*arguments, **options):
    options = {"stderr": subprocess.PIPE, "encoding": "utf-8"} | options
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def marked_pair(number):
    """A pair to which the scripted server gives the label in its `gold` field."""
    label = list(Label)[number % len(Label)]
    return {
        "id": f"{number:03}",
        "base": f"Fox {number} saw a hen. It ran at her. The hen flew off.",
        "target": f"Cat {number} saw a bird [{label}]. It sprang.",
        "gold": label.value,
    }


def marked_pairs(count):
    return [marked_pair(number) for number in range(count)]


def write_jsonl(path, rows):
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    Path(path).write_text("".join(lines), encoding="utf-8")
    return Path(path)


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]
