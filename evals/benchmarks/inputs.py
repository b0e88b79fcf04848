"""Seeded inputs, and scripted servers with a given speed."""

import asyncio
import inspect
import json
import random
import re
from collections.abc import Callable
from pathlib import Path

from ..scripted import Body, Script, ScriptedServer, scripted_a3e
from ..scripted_synthesis import ScriptedGenerator

_WORDS = (
    "the a her his old young miller heron captain orchard ferry lantern winter promise quarrel "
    "carried hid feared sold mended followed forgot because after before until although quietly"
)
_DIRECTION = re.compile(r"\b(?:up|down|left|right)\b|[↑↓←→]")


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


def answer_anything(body: Body) -> str:
    """Equal requests get equal replies, whether they annotate, generate or choose a direction."""
    question = body["messages"][-1 if len(body["messages"]) == 1 else -2]["content"]
    if options := _DIRECTION.findall(question) if "Base" not in question else None:
        return f"analogy: as scripted\nconcept: '{random.Random(question).choice(options)}'"
    return ScriptedGenerator(hit_rate=0.6)(body)


def server_taking(seconds: Callable[[], float], script: Script = scripted_a3e) -> ScriptedServer:
    async def answer(body: Body) -> object:
        server.requests.clear()  # A long benchmark's requests would fill the memory.
        await asyncio.sleep(seconds())
        reply = script(body)
        return await reply if inspect.isawaitable(reply) else reply

    server = ScriptedServer(answer)
    return server
