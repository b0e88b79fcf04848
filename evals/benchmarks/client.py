"""The cost of the language-model path itself, against a scripted server."""

import json
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from ..scripted import Body, ScriptedServer, scripted_a3e
from .inputs import server_taking, write_pairs
from .measuring import A3E, PROGRAMS, Figures, Options, measure

IN_FLIGHT = 256
_QUIET_CURATOR = {
    "TELEMETRY_ENABLED": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_OFFLINE": "1",
    "CURATOR_DISABLE_RICH_DISPLAY": "1",
    "CURATOR_CACHE_DIR": "curator",
}


def annotate(pairs: Path, server: ScriptedServer, concurrency: int = IN_FLIGHT) -> list[object]:
    where = ("--base-url", server.url, "--db", f"{pairs.stem}-{concurrency}.db")
    return [*A3E, "annotate", pairs, *where, "--concurrency", concurrency]


def cpu(options: Options) -> Figures:
    """Client CPU with storage on, 256 requests in flight and replies after 200 ms."""
    count = options.size(2000)
    pairs = write_pairs(count, options.seed)
    prompts: list[str] = []

    def noting(body: Body) -> str:
        # curator begins with an empty request, to read the rate limits.
        prompts.extend(message["content"] for message in body["messages"])
        return scripted_a3e(body) if body["messages"] else ""

    with server_taking(lambda: 0.2, noting) as server:
        yield f"a3e annotate, {count:,} pairs", measure(*annotate(pairs, server)).per_pair(count)
        Path("prompts.json").write_text(json.dumps(prompts))
        for interface in ("sync", "async"):
            arguments = (interface, pairs, server.url, f"{interface}.db", IN_FLIGHT)
            cost = measure(sys.executable, PROGRAMS / "library.py", *arguments)
            yield f"Annotator, {interface}", cost.per_pair(count)
        peer = ("prompts.json", server.url, IN_FLIGHT)
        cost = measure(sys.executable, PROGRAMS / "peer_openai.py", *peer)
        yield "peer: openai client and SQLite", cost.per_pair(count)
        if options.peer_python:
            program = PROGRAMS / "peer_curator.py"
            cost = measure(options.peer_python, program, *peer, environment=_QUIET_CURATOR)
            yield "peer: curator", cost.per_pair(count)


def busy(options: Options) -> Figures:
    """The share of --concurrency in flight, from the first request until the last is sent."""
    chance = random.Random(options.seed)
    delays = {
        "evenly from 0.1 to 1 s": lambda: chance.uniform(0.1, 1),
        "0.2 s, but 2 s for one in ten": lambda: 2 if chance.random() < 0.1 else 0.2,
    }
    for number, (name, delay) in enumerate(delays.items()):
        for concurrency in (32, IN_FLIGHT):
            pairs = write_pairs(options.size(20 * concurrency), options.seed + number)
            share = _mean_in_flight(pairs, concurrency, delay) / concurrency
            yield f"{concurrency} in flight, replies {name}", f"{share:.1%}"


def _mean_in_flight(pairs: Path, concurrency: int, delay: Callable[[], float]) -> float:
    spans: list[tuple[float, float]] = []

    def noted_delay() -> float:
        now, seconds = time.monotonic(), delay()
        spans.append((now, now + seconds))
        return seconds

    with server_taking(noted_delay) as server:
        measure(*annotate(pairs, server, concurrency))
    first, last = spans[0][0], spans[-1][0]
    return sum(min(end, last) - start for start, end in spans) / (last - first)


def startup(options: Options) -> Figures:
    """The median of seven starts."""
    pairs = write_pairs(12, options.seed)
    with ScriptedServer() as server:
        yield "annotate, 12 pairs, a new database", measure(*annotate(pairs, server))
    commands = {
        "a3e --help": (*A3E, "--help"),
        "a3e runs": (*A3E, "runs", "--db", f"{pairs.stem}-{IN_FLIGHT}.db"),
        "import a3e": (sys.executable, "-c", "import a3e"),
        "from a3e import Annotator": (sys.executable, "-c", "from a3e import Annotator"),
    }
    for name, command in commands.items():
        yield name, f"{statistics.median(measure(*command).seconds for _ in range(7)):.2f} s"


def scale(options: Options) -> Figures:
    """Time and memory as the input grows, against a server that answers at once."""
    with server_taking(lambda: 0) as server:
        for count in (options.size(10_000), options.size(100_000)):
            pairs = write_pairs(count, options.seed)
            yield f"annotate, {count:,} pairs", measure(*annotate(pairs, server)).per_pair(count)
        database = Path(f"{pairs.stem}-{IN_FLIGHT}.db")
        yield "database", f"{database.stat().st_size / count / 1000:.1f} KB a pair"
        yield "the same command again", measure(*annotate(pairs, server))
        exports = ("export -o out.csv", "export -o out.parquet")
        for command in ("resume", "runs", f"show {count // 2}", *exports):
            yield command, measure(*A3E, *command.split(), "--db", database)
