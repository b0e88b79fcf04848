"""What every kind of chat model takes and gives."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

Message = dict[str, Any]
"""A chat message in OpenAI's format."""

_THINKING_END = re.compile(r"</think(?:ing)?>|\[/THINK\]")
_THINKING_START = re.compile(r"<think(?:ing)?>|\[THINK\]")


@dataclass(frozen=True, kw_only=True)
class Request:
    messages: list[Message]
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    schema: dict[str, Any] | None = None
    sample: int = 0
    attempt: int = 0

    @property
    def sampling_seed(self) -> int:
        """A seed of its own for each vote and each retry, so that they can differ."""
        return (self.seed * 1_000_003 + self.sample * 101 + self.attempt) % 2**31


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str
    cut_off: bool = False
    model: str | None = None
    """The name that the server answered under, which for an alias gives the revision."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None

    @property
    def answer(self) -> str:
        """The text without its thinking. Some chat templates open the tag in the prompt."""
        after_thinking = _THINKING_END.split(self.text)[-1]
        return _THINKING_START.split(after_thinking)[0].strip()

    @property
    def usage(self) -> dict[str, int]:
        if self.prompt_tokens is None or self.completion_tokens is None:
            return {"calls": 1, "unmetered_calls": 1}
        return {
            "calls": 1,
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.completion_tokens,
        }


class ChatModel(ABC):
    name: str
    identity: dict[str, Any]
    """What tells this model from any other, wherever it runs. Stored replies are keyed by it."""

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Raise RowError where only this request is at fault."""

    @abstractmethod
    async def close(self) -> None: ...

    def observations(self) -> dict[str, Any]:
        """What answering revealed that belongs in a run's record."""
        return {}
