"""The steps of the spatial study: ask a trial, label an analogy, weigh a prompt's ending."""

import re
from dataclasses import dataclass
from typing import TypedDict

from langgraph.runtime import Runtime

from a3e.errors import A3EError, InvalidReplyError, RowError
from a3e.jsontext import evened
from a3e.models.chat import Reply, Request
from a3e.models.model import Model
from a3e.prompts.loader import Prompt
from a3e.schema import Item
from a3e.stimuli.spatial.design import LABELS, directions_of

from .parsing import analogy_in, read_choice
from .template import ChatTemplate

MAX_TOKENS = {"regular": 40, "analogy": 300, "zero-shot": 800}
ENDINGS = tuple(
    spelt
    for word in ("choice", "selection", "concept")
    for spelt in (word.upper(), word.title(), word)
)
_OPENINGS = (" ", ' "', " '")
_RESULT = (
    *("response", "cut_off", "rejected", "choice", "from_prose"),
    *("analogy", "label", "labelled_by", "label_error"),
)
_PHYSICAL, _CULTURAL, _INTERACTIVE, _NO_ANALOGY = LABELS
# In the paper's order, which decides where several apply.
_RULES = (
    (r"\b(square|circle)s?\b", _INTERACTIVE),
    (r"\b(cultur(es?|al|ally)|diagrams?)\b", _CULTURAL),
    (r"\bgravity\b", _PHYSICAL),
    (r"\A\W*\Z", _NO_ANALOGY),
)
_NAMES = dict(
    zip(LABELS, ("physical", "cultur|convention", "interactive", "no analogy"), strict=True)
)


class TrialState(TypedDict, total=False):
    verb: str
    options: list[str]
    rendering: str
    prompting: str
    layout: str
    id_to_direction: dict[str, str]
    direction: str
    """The arrow that a vision model is asked to find."""
    ending: str

    response: str
    cut_off: bool
    rejected: list[Item]
    choice: str | None
    from_prose: bool
    analogy: str
    label: str | None
    labelled_by: str
    label_error: str
    result: Item


@dataclass(frozen=True)
class StudyContext:
    model: Model
    template: ChatTemplate | None = None
    retries: int = 0
    prefill: bool = True
    plain: bool = False
    judge: tuple[Model, Prompt] | None = None

    def request(self, trial: TrialState, **fields: object) -> Request:
        assert self.template
        messages, start = self.template.chat(dict(trial), prefill=self.prefill)
        limit = MAX_TOKENS[trial.get("prompting", "regular")]
        return self.model.request(
            messages, max_tokens=limit, prefill=start, plain=self.plain, **fields
        )


async def generate(state: TrialState, runtime: Runtime[StudyContext]) -> TrialState:
    model, request = runtime.context.model, runtime.context.request(state)
    problem = f"it must choose exactly one of {', '.join(state['options'])}."
    for earlier in state.get("rejected", ()):
        said = Reply(text=request.prefill + earlier["response"], cut_off=earlier["cut_off"])
        request = model.retry_of(request, said, problem)
    reply = await model.reply(request)
    return {"response": reply.text, "cut_off": reply.cut_off}


async def parse(state: TrialState) -> TrialState:
    option, from_prose = read_choice(state["response"], state["options"])
    return {"choice": directions_of(state).get(option or ""), "from_prose": from_prose}


async def retry(state: TrialState) -> TrialState:
    """Set the invalid answer aside. `generate` shows it to the model when it asks again."""
    invalid = {"response": state["response"], "cut_off": state["cut_off"]}
    return {"rejected": [*state.get("rejected", ()), invalid]}


async def find_analogy(state: TrialState) -> TrialState:
    return {"analogy": analogy_in(state["response"])}


async def record(state: TrialState) -> TrialState:
    """An answer that stays invalid is a finding about the model, so its row is no failure."""
    fields = dict(state)
    return {"result": {name: fields[name] for name in _RESULT if name in fields} | {"status": "ok"}}


async def label(state: TrialState, runtime: Runtime[StudyContext]) -> TrialState:
    """The type of an analogy: by the paper's fixed rules where one applies, else by the judge."""
    assert runtime.context.judge
    judge, prompt = runtime.context.judge
    # The prompt holds nothing but the analogy, so a repeated one finds its stored reply.
    analogy = evened(state["analogy"])
    if ruled := next((name for rule, name in _RULES if re.search(rule, analogy, re.I)), None):
        return {"label": ruled, "labelled_by": "rule"}
    request = judge.request(prompt.render(analogy=analogy), max_tokens=40)
    return {"label": await judge.ask_text(request, _read), "labelled_by": judge.chat.name}


async def label_trial(state: TrialState, runtime: Runtime[StudyContext]) -> TrialState:
    """The judge's failure must not cost the study the choice that came with the analogy."""
    try:
        return await label(state, runtime)
    except RowError as error:
        return {"label": None, "label_error": str(error)}


async def weigh_ending(state: TrialState, runtime: Runtime[StudyContext]) -> Item:
    """The probability on the valid answers, bare or in quotes. No spelling starts another."""
    answers = tuple(opening + option for option in state["options"] for opening in _OPENINGS)
    request = runtime.context.request(state, candidates=answers)
    if state["ending"] not in request.prefill:
        raise A3EError(
            "To compare endings, spatial/regular.txt must end in an [assistant] turn that uses "
            "{{ ending }}."
        )
    return {"validity": sum((await runtime.context.model.reply(request)).probabilities or ())}


def _read(answer: str) -> str:
    lines = answer.splitlines() or [""]
    for stretch in (answer, lines[-1], lines[0]):
        named = [label for label, name in _NAMES.items() if re.search(name, stretch, re.I)]
        if len(named) == 1:
            return named[0]
    raise InvalidReplyError(f"it must name exactly one of {', '.join(LABELS)}.")
