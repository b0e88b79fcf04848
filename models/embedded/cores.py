"""Spreading work over a processor's cores, a piece to a thread.

torch's own way splits every operation, and its threads wait for each other thousands of times a
second. That costs little on an idle machine, but stalls while another program runs.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier
from typing import TypeVar

import torch

_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")
_MOST_WORKERS = 8
"""Part of the work is Python's, which more threads would only queue for."""


def spread(work: Callable[[_Piece], _Result], pieces: Sequence[_Piece]) -> list[_Result]:
    """The result for each piece. A single piece has all the threads to itself."""
    threads = torch.get_num_threads()
    if min(threads, len(pieces)) < 2:
        return list(map(work, pieces))
    return list(_workers(os.getpid(), threads).map(work, pieces))


@cache
def _workers(process: int, threads: int) -> ThreadPoolExecutor:
    """One pool for each process, as a fork has no threads."""
    count = min(threads, _MOST_WORKERS)
    pool, all_started = ThreadPoolExecutor(count, "a3e-core"), Barrier(count)

    def take_share(_: int) -> None:
        # A thread's first question settles its count, which is its own from then on.
        torch.get_num_threads()
        torch.set_num_threads(threads // count)
        all_started.wait()

    list(pool.map(take_share, range(count)))
    # Setting a thread's count also set the one that the caller's later threads would start with.
    torch.set_num_threads(threads)
    return pool
