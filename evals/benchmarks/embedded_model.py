"""The embedded model's speed, on stories of the corpus."""

import json
import statistics
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from a3e import Annotator
from a3e.schema import Pair

from .measuring import Figures, Options, measure

_CORPUS = Path(__file__).parents[2] / "corpus"
_AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}
_RUNS = [("native", {}, 400, 160), ("AVX2", _AVX2, 120, 50)]
"""The instructions allowed, and how many short and long pairs are timed."""
_WARM_CALLS = 30
_WITHOUT_BFLOAT16 = """
import runpy, torch
torch.cpu._is_avx512_bf16_supported = lambda: False
runpy.run_module("a3e", run_name="__main__")
"""
"""Release 0.1.0 asks the processor itself, and under the limit would emulate bfloat16 slowly."""


def embedded(options: Options) -> Figures:
    """The whole command, beside another a3e's Python if one is given. No story is repeated."""
    if not _CORPUS.exists():
        yield "not run", "it needs the corpus, which only a checkout has"
        return
    short, long = _pairs(1, 6), _pairs(8, 12)
    pythons = {"this checkout": Path(sys.executable), "the other": options.peer_python}
    for instructions, environment, *counts in _RUNS:
        for pairs in (short[: options.size(counts[0])], long[: options.size(counts[1])]):
            words = statistics.mean(len(" ".join(each).split()) for each in pairs)
            yield f"{instructions}, {len(pairs)} pairs of {words:.0f} words", ""
            for name, python in pythons.items():
                if python:
                    yield f"  {name}", _annotate(python, pairs, environment)
    yield "a warm annotate call", _warm_calls(short[: options.size(_WARM_CALLS) + 1])


def _pairs(fewest: int, most: int) -> list[Pair]:
    """Stories of one family, two by two, where each has about so many sentences."""
    families = map(json.loads, (_CORPUS / "families.jsonl").read_bytes().splitlines())
    texts = [[story["text"] for story in family["stories"]] for family in families]
    pairs = [Pair(*two) for each in texts for two in zip(each[::2], each[1::2], strict=False)]
    return [pair for pair in pairs if all(fewest <= story.count(".") <= most for story in pair)]


def _annotate(python: Path, pairs: list[Pair], environment: dict[str, str]) -> str:
    """Each run has a folder of its own, so that none finds another's results."""
    file = Path(tempfile.mkdtemp(dir=".")) / "pairs.json"
    file.write_text(json.dumps([each._asdict() for each in pairs]))
    command = ("-c", _WITHOUT_BFLOAT16) if environment else ("-m", "a3e")
    with chdir(file.parent):
        cost = measure(python, *command, "annotate", file.name, environment=environment)
    return f"{cost}; {len(pairs) / cost.seconds:.1f} pairs a second"


def _warm_calls(pairs: list[Pair]) -> str:
    milliseconds = []
    with Annotator() as annotator:
        for pair in pairs:
            started = time.perf_counter()
            annotator.annotate(*pair)
            milliseconds.append(1000 * (time.perf_counter() - started))
    warm = milliseconds[1:]
    return f"median {statistics.median(warm):.0f} ms, slowest {max(warm):.0f} ms"
