"""The decoder of models in process, beside transformers' own two ways to batch."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator
from typing import Any

from a3e.annotator import Annotator
from a3e.models.chat import Request
from a3e.nodes.spatial.template import ChatTemplate
from a3e.nodes.spatial.trials import MAX_TOKENS
from a3e.prompts.loader import Prompts
from a3e.settings import Settings
from a3e.stimuli.spatial.design import Condition, trials_of
from a3e.stimuli.spatial.verbs import choose_verbs

from ..scripted import ScriptedServer
from .inputs import write_pairs
from .measuring import Figures, Options

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_BATCH_SIZES = (8, 32)
_NEW_TOKENS = 48


def decoding(options: Options) -> Figures:
    """SmolLM2-135M: greedy replies of up to 48 tokens to the same prompts, with no schema."""
    # The other benchmarks need not wait for torch.
    from a3e.models.local.chat import LocalChat
    from a3e.models.local.loading import load
    from a3e.models.local.prompting import prompt_text

    own, model = load(_MODEL), load(_MODEL)
    for name, requests in _workloads(options):
        chat = LocalChat(_MODEL, own, Settings())
        texts = [prompt_text(model, request) for request in requests]
        prompts = model.tokenizer(texts, add_special_tokens=False).input_ids
        limit = requests[0].max_tokens
        ours = _cpu_seconds(asyncio.run, _ask_all(chat, requests))
        yield f"{name}, {len(requests)} prompts", f"CPU {ours:.1f} s"
        peers = {f"generate, {size} at once": (_padded, size) for size in _BATCH_SIZES}
        for peer, (run, size) in (peers | {"generate_batch": (_continuous, 32)}).items():
            theirs = _cpu_seconds(run, model, prompts, limit, size)
            yield f"peer: {peer}", f"CPU {theirs:.1f} s ({theirs / ours:.1f}x)"


def _workloads(options: Options) -> Iterator[tuple[str, list[Request]]]:
    pairs, orders = (1, 1) if options.quick else (8, 12)
    with ScriptedServer() as server, Annotator(base_url=server.url) as annotator:
        lines = write_pairs(pairs, options.seed).read_text().splitlines()
        list(annotator.annotate_many(map(json.loads, lines)))
    chats = sorted((body["messages"] for body in server.requests), key=str)
    yield "annotation", [Request(messages=chat, max_tokens=_NEW_TOKENS) for chat in chats]
    for prompting in ("regular", "analogy"):
        wording, limit = (
            ChatTemplate.named(Prompts(), prompting),
            min(MAX_TOKENS[prompting], _NEW_TOKENS),
        )
        rows = trials_of(Condition("textual", prompting), choose_verbs("4"), orders)
        requests = [
            Request(messages=messages, prefill=start, max_tokens=limit)
            for messages, start in map(wording.chat, rows)
        ]
        yield f"spatial, {prompting}", requests


def _cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


async def _ask_all(chat: Any, requests: list[Request]) -> None:
    await asyncio.gather(*map(chat.complete, requests))


def _padded(model: Any, prompts: list[list[int]], limit: int, size: int) -> None:
    for start in range(0, len(prompts), size):
        batch = {"input_ids": prompts[start : start + size]}
        inputs = model.tokenizer.pad(batch, padding_side="left", return_tensors="pt")
        model.network.generate(**inputs, do_sample=False, max_new_tokens=limit)


def _continuous(model: Any, prompts: list[list[int]], limit: int, size: int) -> None:
    from transformers import ContinuousBatchingConfig, GenerationConfig

    greedy = GenerationConfig(  # type: ignore[no-untyped-call]
        do_sample=False, max_new_tokens=limit, eos_token_id=sorted(model.end_tokens)
    )
    # With its default pages of 256 tokens, these prompts would share hardly any.
    pages = ContinuousBatchingConfig(
        page_size=32, num_blocks=1024, max_batch_tokens=256, max_requests_per_batch=size
    )
    replies = model.network.generate_batch(prompts, greedy, pages, warmup=False)
    assert all(reply.generated_tokens for reply in replies.values())
    assert len(replies) == len(prompts)
