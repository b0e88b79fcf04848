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
from typing import Any, NamedTuple

from a3e.errors import A3EError

_IMAGES_A_PROMPT = 8
_STOPPING_SECONDS = 20
_PARSERS_BY_TAG = {"[THINK]": "mistral", "<seed:think>": "seed_oss", "<|think|>": "gemma4"}
_NO_TELEMETRY = dict.fromkeys(
    ("DO_NOT_TRACK", "VLLM_NO_USAGE_STATS", "HF_HUB_DISABLE_TELEMETRY"), "1"
)


class ServerPlan(NamedTuple):
    """A server's command line, and where it will listen."""

    arguments: list[str]
    host: str
    port: int

    @property
    def url(self) -> str:
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"


def plan_server(model: str, host: str, port: int, extra: Sequence[str] = ()) -> ServerPlan:
    """Choose the server for this machine. `extra` goes to it unchanged."""
    import torch

    address = ["--host", host, "--port", str(port)]
    if gpus := torch.cuda.device_count():
        arguments = ["vllm", "serve", model, *address, *vllm_flags(model, gpus, extra)]
    else:
        arguments = ["transformers", "serve", model, *address]
    return ServerPlan([*arguments, *extra], host, port)


def vllm_flags(model: str, gpus: int, extra: Sequence[str] = ()) -> list[str]:
    """The options that suit this model on so many GPUs, less those that the user gives."""
    flags = [
        "--enable-prefix-caching",
        *("--limit-mm-per-prompt", json.dumps({"image": _IMAGES_A_PROMPT})),
        # Under a schema a model may otherwise pad its reply with spaces up to the token limit.
        "--structured-outputs-config",
        json.dumps({"backend": "xgrammar", "disable_any_whitespace": True}),
    ]
    names = {word.partition("=")[0].replace("_", "-") for word in extra}
    # Without a parser, vLLM would apply a schema from the first token and leave no room to think.
    if "--reasoning-parser" not in names and (parser := _reasoning_parser(model)):
        flags += ["--reasoning-parser", parser]
    if any(name.endswith("parallel-size") or name in ("-tp", "-pp", "-dp") for name in names):
        return flags
    tensor = _tensor_size(model, gpus)
    stages = gpus // tensor
    return [*flags, "--tensor-parallel-size", str(tensor), "--pipeline-parallel-size", str(stages)]


def _tensor_size(model: str, gpus: int) -> int:
    """Attention heads must divide among the ranks; key-value heads divide or are copied."""
    import transformers

    config: dict[str, Any] = {}
    with suppress(OSError, ValueError):  # vLLM will say why it cannot read the model.
        config = transformers.PreTrainedConfig.get_config_dict(model)[0]
    config = config.get("text_config") or config
    heads = config.get("num_attention_heads") or config.get("n_head") or 8
    shared = config.get("num_key_value_heads") or heads
    sizes = (size for size in (8, 4, 2, 1) if not (gpus % size or heads % size))
    return next(size for size in sizes if not (shared % size and size % shared))


def _reasoning_parser(model: str) -> str | None:
    """vLLM's parser for the way in which the model's chat template starts its thinking."""
    import transformers
    from jinja2 import TemplateError

    try:
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        chat, options = [{"role": "user", "content": "Hello"}], {"add_generation_prompt": True}
        usual, on, off = (
            tokenizer.apply_chat_template(chat, tokenize=False, **options, **switch)
            for switch in ({}, *({"enable_thinking": s, "thinking": s} for s in (True, False)))
        )
    except (OSError, ValueError, TemplateError):
        return None
    template = str(tokenizer.chat_template)
    if "</think>" in template and on != off:
        return "qwen3" if usual == on else "deepseek_v3"  # They differ in their defaults.
    if usual.rstrip().endswith("<think>"):
        return "deepseek_r1"
    return next((parser for tag, parser in _PARSERS_BY_TAG.items() if tag in template), None)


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
