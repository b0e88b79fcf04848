"""A spatial condition in process, beside a loop that calls `generate` on one prompt at a time."""

import json
import time
from pathlib import Path
from typing import Any

from a3e.nodes.spatial.trials import MAX_TOKENS
from a3e.nodes.spatial.wording import Wording
from a3e.prompts.loader import Prompts
from a3e.schema import Item

from .measuring import A3E, Figures, Options, measure

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SAMPLES = {"regular": 48, "analogy": 24}


def spatial(options: Options) -> Figures:
    """720 textual prompts without retries. The loop is timed on a sample and scaled up."""
    for prompting, sample in _SAMPLES.items():
        condition = ("--rendering", "textual", "--prompting", prompting, "--retries", 0)
        size = ("--verbs", 1, "--orders", 2) if options.quick else ()
        cost = measure(
            *A3E, "spatial", "run", "--model", _MODEL, *condition, *size, "-o", prompting
        )
        yield f"spatial run, {prompting}", cost
        lines = next(Path(prompting).glob("*.jsonl")).read_bytes().splitlines()
        # An odd step passes through different option orders as well as different verbs.
        rows = list(map(json.loads, lines))[:: len(lines) // sample | 1]
        for dtype in ("float32", "bfloat16"):
            yield f"peer: the loop in {dtype}", _time_loop(dtype, rows, len(lines))


def _time_loop(dtype: str, rows: list[Item], total: int) -> str:
    import transformers  # The other benchmarks need not wait for it.

    tokenizer = transformers.AutoTokenizer.from_pretrained(_MODEL)
    network = transformers.AutoModelForCausalLM.from_pretrained(_MODEL, dtype=dtype)
    wording = Wording.named(Prompts(), rows[0]["prompting"])
    _generate(network, tokenizer, wording, rows[0])  # The first call reads the weights from disk.
    wall, cpu = time.perf_counter(), time.process_time()
    same = sum(_generate(network, tokenizer, wording, row) == row["response"] for row in rows)
    wall, cpu, scale = time.perf_counter() - wall, time.process_time() - cpu, total / len(rows)
    return f"{wall * scale:.0f} s, CPU {cpu * scale:.0f} s; {same} of {len(rows)} replies the same"


def _generate(network: Any, tokenizer: Any, wording: Wording, row: Item) -> str:
    messages, start = wording.chat(row)
    chat = [*messages, {"role": "assistant", "content": start}]
    inputs = tokenizer.apply_chat_template(chat, continue_final_message=True, return_tensors="pt")
    limit = MAX_TOKENS[row["prompting"]]
    tokens = network.generate(**inputs, do_sample=False, max_new_tokens=limit)
    new = tokens[0, inputs["input_ids"].shape[1] :]
    return str(tokenizer.decode(new, skip_special_tokens=True))
