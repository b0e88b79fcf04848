"""A scripted generator, for tests and benchmarks. Its stories are nonsense with a label marked."""

import random
import re
import string
from dataclasses import dataclass

from a3e.schema import Label

from .scripted import Body, scripted_a3e

_RULE = re.compile(r"(?m)^(?:Entities|Events|Causes) must (match|differ):")


def wanted_in(body: Body) -> Label | None:
    """The label that a request for a target describes; None for any other request."""
    rules = _RULE.findall(body["messages"][0]["content"])
    return Label.from_judgements(*(rule == "match" for rule in rules)) if rules else None


@dataclass(frozen=True)
class ScriptedGenerator:
    """A script for `ScriptedServer` that also annotates. Equal requests get equal replies."""

    hit_rate: float = 1.0
    """The share of targets that `scripted_a3e` will give the wanted label."""

    def __call__(self, body: Body) -> str:
        if (wanted := wanted_in(body)) is None:
            return scripted_a3e(body)
        prompt = body["messages"][0]["content"]
        chance = random.Random(f"{body.get('seed')} {prompt}")
        others = [label for label in Label if label != wanted]
        label = wanted if chance.random() < self.hit_rate else chance.choice(others)
        base = prompt.partition("\nBase: ")[2].partition("\n")[0]
        story = re.sub(r"\w", lambda _: chance.choice(string.ascii_lowercase), base.strip('"'))
        return f"[{label}] " + ". ".join(part.capitalize() for part in story.split(". "))
