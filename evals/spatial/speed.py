"""Time a text condition in process beside a loop that calls `generate` on one prompt at a time.

python -m a3e.evals.spatial.speed [--prompting analogy] [--sample 24]
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import transformers

from a3e.nodes import spatial as steps
from a3e.prompts import Prompts
from a3e.schema import Item

_MAIN = "from a3e.commands import main; main(prog_name='a3e')"


@click.command()
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
@click.option("--prompting", default="regular")
@click.option("--sample", default=24, help="Prompts on which the loop is timed, evenly spread.")
def main(model: str, prompting: str, sample: int) -> None:
    with TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-c",
            _MAIN,
            "spatial",
            "run",
            "--model",
            model,
            "--retries",
            "0",
        ]
        command += ["--rendering", "textual", "--prompting", prompting]
        ours = _timed(lambda: subprocess.run(command, cwd=folder, check=True))
        lines = next(Path(folder).glob("spatial/*.jsonl")).read_bytes().splitlines()
    # An odd step passes through different option orders as well as different verbs.
    rows = list(map(json.loads, lines))[:: len(lines) // sample | 1]
    click.echo(
        f"a3e, {len(lines)} prompts, start-up included: {ours[0]:.0f} s CPU, {ours[1]:.0f} s"
    )
    for dtype in ("float32", "bfloat16"):
        _report_loop(model, dtype, rows, len(lines), ours)


def _report_loop(model: str, dtype: str, rows: list[Item], total: int, ours: list[float]) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=dtype)
    wording, texts = steps.Wording.named(Prompts(), rows[0]["prompting"]), list[str]()
    _generate(network, tokenizer, wording, rows[0])  # The first call reads the weights from disk.
    spent = _timed(
        lambda: texts.extend(_generate(network, tokenizer, wording, row) for row in rows)
    )
    cpu, wall = (seconds * total / len(rows) for seconds in spent)
    same = sum(text == row["response"] for text, row in zip(texts, rows, strict=True))
    click.echo(
        f"{dtype} loop, scaled from {len(rows)} prompts: {cpu:.0f} s CPU ({cpu / ours[0]:.1f}x), "
        f"{wall:.0f} s ({wall / ours[1]:.1f}x); {same} replies are the same"
    )


def _generate(network: Any, tokenizer: Any, wording: steps.Wording, row: Item) -> str:
    messages, start = wording.chat(row)
    chat = [*messages, {"role": "assistant", "content": start}]
    inputs = tokenizer.apply_chat_template(chat, continue_final_message=True, return_tensors="pt")
    tokens = network.generate(
        **inputs, do_sample=False, max_new_tokens=steps.MAX_TOKENS[row["prompting"]]
    )
    return str(
        tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    )


def _timed(work: Callable[[], object]) -> list[float]:
    before = _clocks()
    work()
    return [now - then for now, then in zip(_clocks(), before, strict=True)]


def _clocks() -> tuple[float, float]:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime, time.monotonic()


if __name__ == "__main__":
    main()
