"""Every other command and library function, on a small and a large input."""

import sys
from pathlib import Path

from .inputs import answer_anything, server_taking, write_pairs
from .measuring import A3E, Figures, Options, measure

_PROGRAM = """
import json, a3e
pairs, bases, annotated = (
    list(map(json.loads, open(name))) for name in ({pairs!r}, {bases!r}, "annotated.jsonl")
)
server = dict(base_url={url!r}, concurrency=256)
{call}
"""
_CALLS = (
    "a3e.annotate(pairs, 'library.jsonl', **server)",
    "a3e.evaluate(pairs, **server)",
    "a3e.synthesize(bases, **server)",
    "a3e.report(annotated, 'library.html')",
    "a3e.make_dataset(annotated, f'library-{len(pairs)}')",
    "a3e.spatial.score('spatial')",
)
"""Each gets its rows in memory, and no database."""


def features(options: Options) -> Figures:
    """Each command with a new database, against a scripted server that answers at once."""
    with server_taking(lambda: 0, answer_anything) as server:
        for count in (12, options.size(5000)):
            pairs, bases = (write_pairs(n, options.seed) for n in (count, max(2, count // 24)))
            asking = {
                "annotate": ("annotate", pairs, "-o", "annotated.jsonl"),
                "annotate --votes 3": ("annotate", pairs, "--votes", 3, "-o", "voted.jsonl"),
                "filter": ("filter", pairs, "--keep", "True Analogy", "-o", "kept.jsonl"),
                "eval": ("eval", pairs),
                "synthesize, a quarter as many": ("synthesize", bases, "-o", "made.jsonl"),
                "spatial run, all four text conditions": ("spatial", "run", *_verbs(count)),
            }
            for name, words in asking.items():
                for stale in Path().glob("a3e.db*"):
                    stale.unlink()
                where = ("--base-url", server.url, "--concurrency", 256)
                yield f"{name} ({count:,})", measure(*A3E, *words, *where)
            runs = sorted(Path("spatial").glob("*.jsonl"))
            reading = {
                "report": ("report", "annotated.jsonl", "-o", "report.html"),
                "eval of an annotated file": ("eval", "annotated.jsonl"),
                "dataset": ("dataset", "annotated.jsonl", "-o", f"set-{count}"),
                "spatial score": ("spatial", "score", *runs),
                "spatial report": ("spatial", "report", *runs),
            }
            for name, words in reading.items():
                yield f"{name} ({count:,})", measure(*A3E, *words)
            files = {"pairs": str(pairs), "bases": str(bases), "url": server.url}
            for call in _CALLS:
                program = _PROGRAM.format(call=call, **files)
                yield (
                    f"{call.partition('(')[0]} ({count:,})",
                    measure(sys.executable, "-c", program),
                )


def _verbs(count: int) -> tuple[object, ...]:
    return ("--verbs", 30 if count > 1000 else 4)
