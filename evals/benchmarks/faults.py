"""Whether kills and a failing server change a command's output."""

import asyncio
import random
import subprocess
from collections.abc import Sequence
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import mkdtemp

from aiohttp import web

from ..scripted import Body, ScriptedServer
from .inputs import answer_anything, server_taking, write_pairs
from .measuring import A3E, Figures, Options, measure

_IN_FLIGHT = 16
_KILLS = 50


def _commands(options: Options) -> dict[str, list[object]]:
    pairs, bases = (write_pairs(options.size(n), options.seed).resolve() for n in (200, 10))
    return {
        "annotate": ["annotate", pairs, "-o", "out.jsonl"],
        "spatial run": ["spatial", "run", "--verbs", 6],
        "synthesize": ["synthesize", bases, "--count", 40, "-o", "out.jsonl"],
    }


def kills(options: Options) -> Figures:
    """kill -9 at seeded random moments; then `resume`, or the same command again."""
    chance, commands = random.Random(options.seed), _commands(options)
    calls: list[None] = []

    def delay() -> float:
        calls.append(None)
        return 0.05

    with server_taking(delay, answer_anything) as server:
        for number, (name, words) in enumerate(commands.items()):
            command = _on(server, words)
            calls.clear()
            seconds, expected = _unbroken(command)
            needed, same, repeated = len(calls), 0, []
            turns = range(number, len(commands) if options.quick else _KILLS, len(commands))
            for turn in turns:
                calls.clear()
                same += _killed(command, chance.uniform(0, seconds), bool(turn % 2)) == expected
                repeated.append(len(calls) - needed)
            yield name, f"{same} of {len(turns)} the same; at most {max(repeated)} calls repeated"


def flaky(options: Options) -> Figures:
    """A server that fails a fifth of its requests: 429, 500, 503, an error page, no answer."""
    chance = random.Random(options.seed)

    def unreliable(body: Body) -> object:
        if chance.random() >= 0.2:
            return answer_anything(body)
        status = chance.choice((429, 500, 503, 200, 0))
        return web.Response(status=status, text="<html>") if status else asyncio.sleep(60)

    for name, words in _commands(options).items():
        with server_taking(lambda: 0.05, answer_anything) as server:
            calm, expected = _unbroken(_on(server, words))
        with server_taking(lambda: 0.05, unreliable) as server:
            seconds, output = _unbroken([*_on(server, words), "--timeout", "1"])
        verdict = "the same output" if output == expected else "ANOTHER OUTPUT"
        yield name, f"{verdict}, in {seconds:.1f} s against {calm:.1f} s"


def _on(server: ScriptedServer, words: Sequence[object]) -> list[str]:
    return list(map(str, [*A3E, *words, "--base-url", server.url, "--concurrency", _IN_FLIGHT]))


def _unbroken(command: list[str]) -> tuple[float, dict[Path, bytes]]:
    with chdir(mkdtemp(dir=".")):
        return measure(*command).seconds, _outputs()


def _killed(command: list[str], after: float, by_resume: bool) -> dict[Path, bytes]:
    with chdir(mkdtemp(dir=".")), Path("log").open("w") as log:
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(after)
            process.kill()
        # Before its first line of progress, a command has left no run to resume.
        has_run = "Run 1" in Path("log").read_text()
        measure(*((*A3E, "resume") if by_resume and has_run else command))
        return _outputs()


def _outputs() -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in Path().rglob("*.jsonl")}
