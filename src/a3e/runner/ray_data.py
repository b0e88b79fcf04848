"""Spreading shard files over a Ray cluster. Ray Data hands a dead worker's shard to another."""

import logging
import os
import pickle
import re
import signal
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from logging.handlers import BufferingHandler
from types import ModuleType
from typing import Any

from a3e.errors import A3EError, PausedError
from a3e.settings import Settings

from .shards import ShardFile, ShardManifest
from .worker import ShardError, Worker, WorkerConfig

log = logging.getLogger("a3e")

_CONNECT_SECONDS = 10
_CONNECTION = (
    *("A3E_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_VERSION"),
    *("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_ENDPOINT"),
)
_HUGGING_FACE = ("HF_TOKEN", "HF_INFERENCE_ENDPOINT")
_RAY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # `auto` may find the address of a cluster that has died, and each try takes 40 s.
    "RAY_NUM_REDIS_GET_RETRIES": "2",
    # Ray's core prints an error about Ray Data's own actors on every healthy run.
    "RAY_BACKEND_LOG_LEVEL": "fatal",
}


def annotate_on_ray(
    address: str, shards: Sequence[ShardFile], config: WorkerConfig, workers: int | None = None
) -> list[ShardManifest]:
    """The manifests of the shards that could be read."""
    if address != "auto":
        _check_reachable(address)
    names = _CONNECTION + _HUGGING_FACE * str(config.settings.model).startswith("hf:")
    config = replace(config, variables={name: os.environ.get(name) for name in names})
    manifests: list[ShardManifest] = []
    with _environment(_RAY_VARIABLES), _connected(address) as ray:
        size, gpus = plan_workers(ray.cluster_resources(), config.settings, len(shards), workers)
        log.info("Ray: %d shard(s), %d worker(s)%s", len(shards), size, " on GPUs" * gpus)
        for number, report in enumerate(_reports(ray, shards, config, size, gpus).iter_rows(), 1):
            done, warnings = pickle.loads(report["done"])
            for warning in warnings:
                log.warning("%s", warning)
            which = f"{number}/{len(shards)} {shards[report['item']].name}"
            if isinstance(done, ShardError):
                log.warning("%s: cannot be read: %s", which, done)
            elif isinstance(done, Exception):
                raise done
            else:
                manifest, was_done = done
                rows = sum(manifest.labels.values()) + manifest.failed
                log.info("%s: %s rows%s", which, f"{rows:,}", ", already done" * was_done)
                manifests.append(manifest)
    if not all(each.is_same_job(manifests[0]) for each in manifests):
        raise A3EError("The nodes have different models; see the receipts.")
    return manifests


def plan_workers(
    resources: dict[str, float], settings: Settings, shards: int, asked: int | None
) -> tuple[int, int]:
    """How many workers there are, and how many GPUs each has. A server's client needs none."""
    gpus = int(resources.get("GPU", 0) >= 1 and (not settings.is_remote or settings.cascade))
    room = int(min(resources.get("CPU", 0), resources["GPU"]) if gpus else resources.get("CPU", 0))
    size = min(asked or room, shards, settings.concurrency if settings.is_remote else shards)
    return max(1, size), gpus


def _reports(
    ray: ModuleType, shards: Sequence[ShardFile], config: WorkerConfig, size: int, gpus: int
) -> Any:
    each = replace(config.settings, concurrency=max(1, config.settings.concurrency // size))
    # Below its full size the pool still works, as it must after the loss of a node.
    pool = ray.data.ActorPoolStrategy(
        min_size=1, max_size=size, initial_size=size, max_tasks_in_flight_per_actor=1
    )
    # Only the numbers go through Ray Data. Rows would have to fit one Arrow schema.
    numbers = ray.data.from_items(list(range(len(shards))), override_num_blocks=len(shards))
    arguments = (replace(config, settings=each), shards, version("a3e"))
    return numbers.map(
        _Actor, fn_constructor_args=arguments, compute=pool, num_cpus=1, num_gpus=gpus
    )


class _Actor:
    """Errors and warnings go back as data: raised here, Ray would retry them with a traceback."""

    def __init__(self, config: WorkerConfig, shards: Sequence[ShardFile], wanted: str) -> None:
        config.enter_worker()
        self._config, self._shards, self._version = config, shards, wanted
        self._worker: Worker | None = None
        self._warnings = BufferingHandler(capacity=1000)
        log.addHandler(self._warnings)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        done: object
        try:
            if version("a3e") != self._version:
                raise A3EError(
                    f"{socket.gethostname()} has a3e {version('a3e')}, not {self._version}."
                )
            self._worker = self._worker or Worker(self._config)
            done = self._worker.annotate(self._shards[row["item"]])
        except (A3EError, OSError) as error:
            done = error
        warnings = [
            each.getMessage() for each in self._warnings.buffer if each.levelno > logging.INFO
        ]
        self._warnings.flush()
        return row | {"done": pickle.dumps((done, warnings))}


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


@contextmanager
def _connected(address: str) -> Iterator[ModuleType]:
    ray, on_sigterm = _import_ray(), signal.getsignal(signal.SIGTERM)
    if ray.is_initialized():  # The caller's own connection stays as it is.
        yield ray
        return
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise A3EError(f"Cannot join a Ray cluster at {address}: {error}") from error
    try:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own would exit the process.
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
