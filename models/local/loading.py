"""Finding a Hugging Face model in a folder, the cache or the hub, and loading it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
)
from transformers.utils.hub import cached_file

from a3e.errors import A3EError
from a3e.jsontext import digest

from .linear import multiply_with_onednn


@dataclass(frozen=True)
class Loaded:
    """A network with its tokenizer."""

    network: Any
    tokenizer: Any
    processor: Any | None
    """Only a vision model has one."""
    revision: str

    @property
    def template(self) -> str:
        return str((self.processor or self.tokenizer).chat_template or "")

    @property
    def context(self) -> int | None:
        return getattr(self.network.config.get_text_config(), "max_position_embeddings", None)

    @property
    def end_tokens(self) -> frozenset[int]:
        named = self.network.generation_config.eos_token_id
        ends = [*(named if isinstance(named, list) else [named]), self.tokenizer.eos_token_id]
        return frozenset(token for token in ends if token is not None)


@contextmanager
def _quietly() -> Iterator[None]:
    logs: Any = transformers.logging
    level, had_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    finally:
        logs.set_verbosity(level)
        if had_bars:
            logs.enable_progress_bar()


@_quietly()
def load(name: str) -> Loaded:
    """Load a model onto the best device, and never run code that comes with it."""
    if name.startswith((".", "/", "~")) and not Path(name).is_dir():
        raise A3EError(f"{name} is not a folder with a Hugging Face model.")
    try:
        # The cached copy comes first: it needs no network, and a resumed run keeps its revision.
        return _load(name, local_files_only=True)
    except Exception:  # noqa: BLE001 - a part-filled cache fails in many ways; the next try tells.
        try:
            return _load(name, local_files_only=False)
        except A3EError:
            raise
        except Exception as error:
            raise A3EError(_explained(name, error)) from error


def _load(name: str, *, local_files_only: bool) -> Loaded:
    source: dict[str, Any] = {"local_files_only": local_files_only, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(name, **source)
    sees = _sees(name, config)
    kind = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    reader: Any = transformers.AutoProcessor if sees else transformers.AutoTokenizer
    front = reader.from_pretrained(name, **source)
    network = kind.from_pretrained(name, **source, **_placement(config))
    multiply_with_onednn(network.requires_grad_(False))
    revision = _revision(name)
    if sees:
        return Loaded(network, front.tokenizer, front, revision)
    return Loaded(network, front, None, revision)


def _sees(name: str, config: Any) -> bool:
    if config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return True
    # An encoder such as BERT would load too, with a head of random weights.
    writer = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type)
    if writer not in (config.architectures or [writer or ""]):
        raise A3EError(f"{name} is a {config.model_type} model that does not generate text.")
    return False


def _placement(config: Any) -> dict[str, Any]:
    if torch.accelerator.is_available():
        return {"dtype": "auto", "device_map": "auto"}
    # Where a processor has to emulate half precision, it is slower than float32.
    features = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    has_it = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return {"dtype": torch.bfloat16 if has_it and config.dtype == torch.bfloat16 else torch.float32}


def _revision(name: str) -> str:
    """The hub's commit or, for a folder, a hash that changes when its files do."""
    if not Path(name).is_dir():
        config = cached_file(name, "config.json", local_files_only=True)
        return Path(str(config)).parent.name
    files = sorted(path for path in Path(name).iterdir() if path.is_file())
    return digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])


def _explained(name: str, error: Exception) -> str:
    said = " ".join(str(error).split())
    if "trust_remote_code" in said:
        return f"{name} needs code of its own, which is never run here. Serve it, with --base-url."
    if "gated" in said:
        return f"{name} is gated. Accept its terms on Hugging Face, and set HF_TOKEN."
    elsewhere = "For a server's model add --base-url; for OpenAI's write openai:NAME."
    if "valid model identifier" in said or "Repo id must" in said:
        return f"{name!r} is neither a folder nor a model on Hugging Face. {elsewhere}"
    if "connect" in said.lower() or "offline" in said.lower():
        return (
            f"{name} is neither a folder nor in the Hugging Face cache, and cannot be downloaded. "
            f"Check the name and the network. {elsewhere}"
        )
    return f"Cannot load {name}: {said[:400]}"
