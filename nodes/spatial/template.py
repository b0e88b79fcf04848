"""From a template to a chat. Lines such as `[user]` start turns, and `image(...)` adds pictures."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from a3e.errors import A3EError
from a3e.models.chat import Message
from a3e.prompts.loader import Prompt, Prompts
from a3e.schema import Item
from a3e.stimuli.spatial import pictures
from a3e.stimuli.spatial.design import directions_of

_ROLE = re.compile(r"(?m)^\[(system|user|assistant)\][ \t]*(?:\n|\Z)")
_IMAGE_MARK = "\0"  # No verb holds it, so users' text cannot pass for a picture.
_OPTIONAL = ("options", "ending", "composite")


class Chat(NamedTuple):
    messages: list[Message]
    prefill: str


@dataclass(frozen=True)
class ChatTemplate:
    prompt: Prompt

    @classmethod
    def named(cls, prompts: Prompts, name: str) -> "ChatTemplate":
        return cls(prompts.get(f"spatial/{name}", _OPTIONAL))

    def chat(self, trial: Item, *, prefill: bool = True) -> Chat:
        """A last `[assistant]` turn starts the answer or, without `prefill`, ends the question."""
        turns = self._turns(trial)
        start = turns.pop()[1] if turns and turns[-1][0] == "assistant" else ""
        if not turns or turns[-1][0] != "user":
            raise A3EError(
                f"The prompt {self.prompt.path} must end in a [user] turn, or its answer."
            )
        if start and not prefill:
            turns[-1], start = ("user", f"{turns[-1][1]}\n{start}"), ""
        return Chat([{"role": role, "content": _content(text)} for role, text in turns], start)

    def _turns(self, trial: Item) -> list[tuple[str, str]]:
        values = {"ending": "concept", "composite": trial.get("layout") == "composite"} | trial
        text = self.prompt.render(**values, image=lambda name: self._image(name, trial))
        pieces = ["user", *_ROLE.split(text)]
        turns = zip(pieces[::2], map(str.strip, pieces[1::2]), strict=True)
        return [(role, said) for role, said in turns if said]

    def _image(self, name: str, trial: Item) -> str:
        shown = directions_of(trial)
        if name == "composite":
            address = pictures.composite(tuple(shown.items()))
        elif name in shown:
            address = pictures.picture(shown[name])
        elif name in pictures.EXAMPLE_IDS:
            address = pictures.example_picture(pictures.EXAMPLE_IDS[name])
        else:
            known = ", ".join(["composite", *sorted(shown), *pictures.EXAMPLE_IDS])
            raise A3EError(
                f"The prompt {self.prompt.path} wants image {name!r}, not one of {known}."
            )
        return f"{_IMAGE_MARK}{address}{_IMAGE_MARK}"


def _content(text: str) -> str | list[dict[str, Any]]:
    if _IMAGE_MARK not in text:
        return text
    return [
        {"type": "image_url", "image_url": {"url": piece}}
        if at % 2
        else {"type": "text", "text": piece}
        for at, piece in enumerate(text.split(_IMAGE_MARK))
        if piece
    ]
