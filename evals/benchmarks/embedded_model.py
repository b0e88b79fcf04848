"""The embedded model, on stories of the corpus that its judge never saw."""

import json
import statistics
import time
from pathlib import Path

from a3e import Annotator

from ..training.examples import Example
from ..training.families import read_families
from .measuring import A3E, PROGRAMS, Figures, Options, measure

_CORPUS = Path(__file__).parents[2] / "corpus" / "families.jsonl"
_WARM_CALLS = 30


def embedded(options: Options) -> Figures:
    """The whole command, and one call on a warm Annotator. No story is repeated."""
    short, long = (_unrepeated_pairs(subtle)[: options.size(200)] for subtle in (False, True))
    for name, examples in {"mixed": short, "long": long}.items():
        words = statistics.mean(len(" ".join(each.pair).split()) for each in examples)
        title = f"{len(examples)} {name} pairs of {words:.0f} words"
        Path("pairs.json").write_text(json.dumps([each.pair._asdict() for each in examples]))
        yield f"annotate, {title}", measure(*A3E, "annotate", "pairs.json")
        if options.peer_python:
            sentences = [text for each in examples for story in each.stories for text in story]
            Path("sentences.json").write_text(json.dumps(sentences))
            cost = measure(options.peer_python, PROGRAMS / "peer_encoder.py", "sentences.json")
            yield "peer: sentence-transformers, the same sentences", cost
        yield "a warm annotate call", _warm_calls(examples[: _WARM_CALLS + 1])


def _unrepeated_pairs(subtle: bool) -> list[Example]:
    return [
        family.example(*stories)
        for family in read_families(_CORPUS)
        if family.held_out and family.subtle == subtle
        for stories in zip(family.stories[::2], family.stories[1::2], strict=False)
    ]


def _warm_calls(examples: list[Example]) -> str:
    milliseconds = []
    with Annotator() as annotator:
        for example in examples:
            started = time.perf_counter()
            annotator.annotate(*example.pair)
            milliseconds.append(1000 * (time.perf_counter() - started))
    warm = milliseconds[1:]
    return f"median {statistics.median(warm):.0f} ms, slowest {max(warm):.0f} ms"
