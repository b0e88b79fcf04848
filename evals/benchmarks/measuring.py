"""Measuring a whole process, start-up included."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from a3e.errors import A3EError

A3E = (sys.executable, "-m", "a3e")
PROGRAMS = Path(__file__).parent / "programs"
_POLL_SECONDS = 0.02


class Options(NamedTuple):
    peer_python: Path | None
    seed: int
    quick: bool

    def size(self, full: int) -> int:
        return max(12, full // 100) if self.quick else full


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, CPU {self.cpu_seconds:.2f} s, {self.megabytes:.0f} MB"

    def per_pair(self, pairs: int) -> str:
        return f"{self}; {1000 * self.cpu_seconds / pairs:.2f} ms of CPU a pair"


Figures = Iterable[tuple[str, object]]


def measure(*command: object, environment: Mapping[str, str] | None = None) -> Cost:
    cpu_before, started, peak = _cpu_of_children(), time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=log,
            stderr=log,
            env={**os.environ, **(environment or {})},
        )
        # The kernel's own peak figure would count the memory of this process, which forked it.
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired, psutil.Error):
                process.wait(_POLL_SECONDS)
            with suppress(psutil.Error):
                peak = max(peak, psutil.Process(process.pid).memory_info().rss)
        seconds = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            raise A3EError(f"{command} exited with {process.returncode}:\n{log.read()[-2000:]}")
    return Cost(seconds, _cpu_of_children() - cpu_before, peak / 1e6)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
