"""Seeded inputs, and scripted servers with a given speed."""

import asyncio
import json
import random
from collections.abc import Callable
from pathlib import Path

from ..scripted import Body, Script, ScriptedServer, scripted_a3e

_WORDS = (
    "the a her his old young miller heron captain orchard ferry lantern winter promise quarrel "
    "carried hid feared sold mended followed forgot because after before until although quietly"
)


def write_pairs(count: int, seed: int) -> Path:
    """Pairs of about 1.4 KB, as Gentner's are, with 4 to 12 sentences a story and none repeated."""
    chance = random.Random(seed)
    path = Path(f"pairs-{count}-{seed}.jsonl")
    with path.open("w") as file:
        for number in range(count):
            row = {"id": number, "base": _story(chance), "target": _story(chance)}
            print(json.dumps(row | {"label": "True Analogy"}), file=file)
    return path


def _story(chance: random.Random) -> str:
    sentences = (chance.choices(_WORDS.split(), k=14) for _ in range(chance.randint(4, 12)))
    return " ".join(f"{' '.join(words).capitalize()}." for words in sentences)


def server_taking(seconds: Callable[[], float], script: Script = scripted_a3e) -> ScriptedServer:
    async def answer(body: Body) -> object:
        server.requests.clear()  # A long benchmark's requests would fill the memory.
        await asyncio.sleep(seconds())
        return script(body)

    server = ScriptedServer(answer)
    return server
