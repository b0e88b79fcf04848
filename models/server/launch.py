"""Starting a model server: vLLM where there are GPUs, `transformers serve` elsewhere."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import NamedTuple

from a3e.errors import A3EError

_IMAGES_A_PROMPT = 8
_STOPPING_SECONDS = 20
_NO_TELEMETRY = dict.fromkeys(
    ("DO_NOT_TRACK", "VLLM_NO_USAGE_STATS", "HF_HUB_DISABLE_TELEMETRY"), "1"
)


class ServerPlan(NamedTuple):
    arguments: list[str]
    host: str
    port: int

    @property
    def url(self) -> str:
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"


def plan_server(model: str, host: str, port: int, extra: Sequence[str] = ()) -> ServerPlan:
    import torch

    address = ["--host", host, "--port", str(port)]
    if gpus := torch.cuda.device_count():
        arguments = ["vllm", "serve", model, *address, *vllm_flags(gpus, extra)]
    else:
        arguments = ["transformers", "serve", model, *address]
    return ServerPlan([*arguments, *extra], host, port)


def vllm_flags(gpus: int, extra: Sequence[str] = ()) -> list[str]:
    flags = [
        "--enable-prefix-caching",
        *("--limit-mm-per-prompt", json.dumps({"image": _IMAGES_A_PROMPT})),
        # Under a schema a model may otherwise pad its reply with spaces up to the token limit.
        "--structured-outputs-config",
        json.dumps({"backend": "xgrammar", "disable_any_whitespace": True}),
    ]
    names = {word.partition("=")[0].replace("_", "-") for word in extra}
    if any(name.endswith("parallel-size") or name in ("-tp", "-pp", "-dp") for name in names):
        return flags
    # A model's attention heads must divide among the tensor ranks, as they do by powers of two.
    tensor = min(gpus & -gpus, 8)
    stages = gpus // tensor
    return [*flags, "--tensor-parallel-size", str(tensor), "--pipeline-parallel-size", str(stages)]


@contextmanager
def launch_server(plan: ServerPlan) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the server's process once it is healthy, and stop it afterwards."""
    _check_port_is_free(plan)
    name, *arguments = plan.arguments
    program = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if program is None:
        raise A3EError(f"{name} is not installed. For vLLM, run: pip install '.[vllm]'")
    key = {"VLLM_API_KEY": os.environ["A3E_API_KEY"]} if "A3E_API_KEY" in os.environ else {}
    environment = _NO_TELEMETRY | key | os.environ
    server = subprocess.Popen([program, *arguments], env=environment, stdout=sys.stderr)
    try:
        while not _is_healthy(plan):
            if server.poll() is not None:
                raise A3EError(f"{name} stopped before it was ready; its log is above.")
            time.sleep(0.5)
        yield server
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(_STOPPING_SECONDS)
        server.kill()


def _check_port_is_free(plan: ServerPlan) -> None:
    """Otherwise another server's health would pass for ours."""
    family = socket.AF_INET6 if ":" in plan.host else socket.AF_INET
    try:
        socket.create_server((plan.host, plan.port), family=family).close()
    except OSError as error:
        raise A3EError(f"Cannot listen on {plan.url}: {error.strerror}. Try --port.") from error


def _is_healthy(plan: ServerPlan) -> bool:
    try:
        with closing(HTTPConnection(plan.host, plan.port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
