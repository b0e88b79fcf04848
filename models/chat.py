"""What every kind of chat model takes and gives."""

import math
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

Message = dict[str, Any]
"""A chat message in OpenAI's format."""

NEXT_TURN = "\nUser:"
"""Where a base model, having answered, starts to invent the next question."""

THINKING_TOKENS = 8192
"""The room that a model which thinks gets beyond a step's own limit."""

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
    prefill: str = ""
    """The start of the answer, for the model to continue. The reply does not repeat it."""
    plain: bool = False
    """Send running text instead of a chat, as a base model needs."""
    candidates: tuple[str, ...] = ()
    """Ask for no text, but for how likely the answer is to go on with each of these."""

    @property
    def transcript(self) -> str:
        """The chat as running text. A lone message goes as it is, so a prompt can be exact."""
        if len(self.messages) == 1:
            return "\n".join(filter(None, (self.messages[0]["content"], self.prefill)))
        turns = [f"{each['role'].title()}: {each['content']}" for each in self.messages]
        return "\n".join([*turns, f"Assistant: {self.prefill}".rstrip()])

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
    probabilities: list[float] | None = None
    """One for each of the request's candidates."""
    first_tokens: dict[str, float] | None = None
    """The likeliest first tokens and their probabilities, where a server was asked for them."""

    @property
    def answer(self) -> str:
        """The text without its thinking. Some chat templates open the tag in the prompt."""
        after_thinking = _THINKING_END.split(self.text)[-1]
        return _THINKING_START.split(after_thinking)[0].strip()

    @property
    def shows_thinking(self) -> bool:
        """By its tags, or by a budget that went on tokens which the server keeps to itself."""
        return self.answer != self.text.strip() or (self.cut_off and not self.text)

    @property
    def usage(self) -> dict[str, int]:
        if self.prompt_tokens is None or self.completion_tokens is None:
            return {"calls": 1, "unmetered_calls": 1}
        return {
            "calls": 1,
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.completion_tokens,
        }


def same_model(a: Any, b: Any) -> bool:
    return bool(a == b)


class ChatModel(ABC):
    name: str
    identity: dict[str, Any]
    """What tells this model from any other, wherever it runs. Stored replies are keyed by it."""

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Raise RowError where only this request is at fault."""

    @abstractmethod
    async def close(self) -> None: ...

    def adopt(self, identity: dict[str, Any]) -> None:
        from a3e.errors import A3EError

        if identity != self.identity:
            raise A3EError("Resume on the same model")

    def observations(self) -> dict[str, Any]:
        """What answering revealed that belongs in a run's record."""
        return {}


def _first_tokens(logprobs: Any) -> dict[str, float] | None:
    """Chat endpoints and llama.cpp give a list of entries; the older completions, a mapping."""
    if content := logprobs.get("content"):
        # Pieces of a character all come as the same empty or replaced text.
        shares: dict[str, float] = defaultdict(float)
        for each in content[0]["top_logprobs"]:
            shares[each["token"]] += math.exp(each["logprob"])
        return dict(shares)
    if positions := logprobs.get("top_logprobs"):
        return {token: math.exp(logprob) for token, logprob in positions[0].items()}
    return None


def _count(tokens: object) -> int | None:
    """An odd token count is no reason to lose a reply that was paid for."""
    return tokens if isinstance(tokens, int) else None


def read_completion(completion: Any) -> Reply:
    """Raise ValueError for anything that is not a chat completion."""
    try:
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        content = (
            choice["message"].get("content") if "message" in choice else choice["text"]
        ) or ""
        if not isinstance(content, str):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        return Reply(
            text=content,
            cut_off=choice.get("finish_reason") in ("length", "content_filter", "abort", "error"),
            model=completion.get("model"),
            prompt_tokens=_count(usage.get("prompt_tokens")),
            completion_tokens=_count(usage.get("completion_tokens")),
            first_tokens=_first_tokens(choice.get("logprobs") or {}),
        )
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("the answer is not a chat completion") from error
