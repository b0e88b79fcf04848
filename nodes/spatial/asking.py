"""Generate, parse, retry and record: one trial, from its prompt to its result."""

from dataclasses import dataclass

from a3e.models.chat import Reply, Request
from a3e.models.model import Model
from a3e.schema import Item
from a3e.stimuli import spatial as stimuli

from .parsing import analogy_in, read_choice
from .wording import Wording

MAX_TOKENS = {"regular": 40, "analogy": 300, "zero-shot": 800}


@dataclass(frozen=True)
class Asker:
    model: Model
    wording: Wording
    retries: int = 0
    prefill: bool = True
    plain: bool = False

    def request(self, trial: Item, **fields: object) -> Request:
        messages, start = self.wording.chat(trial, prefill=self.prefill)
        limit = MAX_TOKENS[trial.get("prompting", "regular")]
        return self.model.request(
            messages, max_tokens=limit, prefill=start, plain=self.plain, **fields
        )


async def generate(trial: Item, asker: Asker) -> Item:
    request = asker.request(trial)
    problem = f"it must choose exactly one of {', '.join(trial['options'])}."
    for earlier in trial.get("rejected", ()):
        said = Reply(text=request.prefill + earlier["response"], cut_off=earlier["cut_off"])
        request = asker.model.retry_of(request, said, problem)
    reply = await asker.model.reply(request)
    return {"response": reply.text, "cut_off": reply.cut_off}


def parse(trial: Item) -> Item:
    option, from_prose = read_choice(trial["response"], trial["options"])
    return {"choice": stimuli.directions_of(trial).get(option or ""), "from_prose": from_prose}


def needs_retry(trial: Item, retries: int) -> bool:
    return "error" not in trial and not trial["choice"] and len(trial.get("rejected", ())) < retries


def retry(trial: Item) -> Item:
    """Set the invalid answer aside. `generate` shows it to the model when it asks again."""
    invalid = {"response": trial["response"], "cut_off": trial["cut_off"]}
    return {"rejected": [*trial.get("rejected", ()), invalid], "response": None}


def find_analogy(trial: Item) -> Item:
    return {"analogy": analogy_in(trial["response"])}


def record(trial: Item, fields: tuple[str, ...]) -> Item:
    """An answer that stays invalid is a finding about the model, so its row is no failure."""
    return {"result": {name: trial[name] for name in fields if name in trial} | {"status": "ok"}}
