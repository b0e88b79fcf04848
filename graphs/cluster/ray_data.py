"""Spreading shard files over a Ray cluster. Ray Data hands a dead worker's shard to another."""

import logging
import os
import pickle
import re
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any

from a3e.errors import A3EError, PausedError
from a3e.settings import Settings

from .files import ShardFile
from .receipts import Receipt
from .worker import ShardFileError, ShardWorker, WorkOrder

log = logging.getLogger("a3e")

_CONNECT_SECONDS = 10

Done = tuple[Receipt, bool] | ShardFileError
"""A shard's receipt and whether it was skipped, or why it cannot be read."""


def annotate_on_ray(
    address: str, shards: Sequence[ShardFile], order: WorkOrder, workers: int | None = None
) -> Iterator[tuple[ShardFile, Done]]:
    """Yield each shard as it is finished, in any order."""
    with _connected(address) as ray:
        if order.settings.fresh:
            for shard in shards:
                shard.receipt.unlink(missing_ok=True)
        size, gpus = plan_workers(ray.cluster_resources(), order.settings, len(shards), workers)
        log.warning("Ray: %d shard(s), %d worker(s)%s", len(shards), size, " on GPUs" * gpus)
        for report in _reports(ray, shards, order, size, gpus).iter_rows():
            done = pickle.loads(report["done"])
            if isinstance(done, Exception) and not isinstance(done, ShardFileError):
                raise done
            yield shards[report["item"]], done


def _reports(
    ray: ModuleType, shards: Sequence[ShardFile], order: WorkOrder, size: int, gpus: int
) -> Any:
    each = replace(order.settings, concurrency=max(1, order.settings.concurrency // size))
    # Below its full size the pool still works, as it must after the loss of a node.
    pool = ray.data.ActorPoolStrategy(
        min_size=1, max_size=size, initial_size=size, max_tasks_in_flight_per_actor=1
    )
    # Only the numbers go through Ray Data. Rows would have to fit one Arrow schema.
    numbers = ray.data.from_items(list(range(len(shards))), override_num_blocks=len(shards))
    arguments = (replace(order, settings=each), shards)
    return numbers.map(
        _Actor, fn_constructor_args=arguments, compute=pool, num_cpus=1, num_gpus=gpus
    )


def plan_workers(
    resources: dict[str, float], settings: Settings, shards: int, asked: int | None
) -> tuple[int, int]:
    """How many workers there are, and how many GPUs each has. A server's client needs none."""
    is_remote = bool(settings.base_urls) or str(settings.model).startswith("openai:")
    gpus = int(resources.get("GPU", 0) >= 1 and (not is_remote or settings.cascade))
    room = int(min(resources.get("CPU", 0), resources["GPU"]) if gpus else resources.get("CPU", 0))
    size = min(asked or room, shards, settings.concurrency if is_remote else shards)
    return max(1, size), gpus


class _Actor:
    """Errors go back as data: raised here, Ray would retry them and print a traceback."""

    def __init__(self, order: WorkOrder, shards: Sequence[ShardFile]) -> None:
        order.take_effect()
        self._order, self._shards = order, shards
        self._worker: ShardWorker | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        done: object
        try:
            self._worker = self._worker or ShardWorker(self._order)
            done = self._worker.annotate(self._shards[row["item"]])
        except (A3EError, OSError) as error:
            done = error
        return row | {"done": pickle.dumps(done)}


@contextmanager
def _connected(address: str) -> Iterator[ModuleType]:
    if address != "auto":
        _check_reachable(address)
    ray, on_sigterm = _import_ray(), signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise A3EError(f"Cannot join a Ray cluster at {address}: {error}") from error
    try:
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put in its own, which exits with 15.
        _quieten(ray)
        yield ray
    except ray.exceptions.RayError as error:
        raise PausedError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from error
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself tries a dead address for many minutes, and takes `local` to mean a new cluster."""
    if not (parts := re.fullmatch(r"\[?([^/\]]+)\]?:(\d{1,5})", address)):
        raise A3EError(
            "--ray joins a running cluster from one of its nodes. Start one with `ray start "
            f"--head`, and give its HOST:PORT or auto; not {address!r}."
        )
    try:
        socket.create_connection((parts[1], int(parts[2])), _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise A3EError(f"No Ray cluster answers at {address} ({error}).") from error


def _import_ray() -> ModuleType:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # `auto` may find the address of a cluster that has died, and each try takes 40 s.
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")
    # Ray's core prints an error about Ray Data's own actors on every healthy run.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    try:
        import ray
        import ray.data
    except ImportError as error:
        raise A3EError("--ray needs Ray. Install it with: pip install '.[ray]'") from error
    return ray


def _quieten(ray: ModuleType) -> None:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
