"""What every kind of chat model takes and gives."""

import math
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Self

from a3e.errors import A3EError

Message = dict[str, Any]
"""A chat message in OpenAI's format."""

NEXT_TURN = "\nUser:"
"""Where a base model, having answered, starts to invent the next question."""

THINKING_TOKENS = 8192
"""The room that a model which thinks gets beyond a step's own limit."""

_THINKING_END = re.compile(r"</think(?:ing)?>|\[/THINK\]")
_THINKING_START = re.compile(r"<think(?:ing)?>|\[THINK\]")
_WORD = re.compile(r"[\u3040-\u9fff]{1,3}|[^\W\u3040-\u9fff]+")


@dataclass(frozen=True, kw_only=True)
class Request:
    """One question. The names and order of its fields make the keys of stored replies."""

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
    extra_body: dict[str, Any] | None = None
    thinking: bool | None = None

    @property
    def transcript(self) -> str:
        """The chat as running text. A lone message goes as it is, so a prompt can be exact."""
        if len(self.messages) == 1:
            return "\n".join(filter(None, (self.messages[0]["content"], self.prefill)))
        turns = [f"{each['role'].title()}: {each['content']}" for each in self.messages]
        return "\n".join([*turns, f"Assistant: {self.prefill}".rstrip()])

    @property
    def text(self) -> str:
        """The text of every message that has no picture."""
        return "\n".join(m["content"] for m in self.messages if isinstance(m["content"], str))

    @property
    def words(self) -> int:
        """How many words the text has. Tokenizers give at least about as many tokens."""
        return len(_WORD.findall(self.text))

    @property
    def sampling_seed(self) -> int:
        """A seed of its own for each vote and each retry, so that they can differ."""
        return (self.seed * 1_000_003 + self.sample * 101 + self.attempt) % 2**31


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What a model said, as it is stored."""

    text: str
    cut_off: bool = False
    reasoning: str | None = None
    """Thinking that the server sent apart from the text."""
    refusal: str | None = None
    """Why the model, or a filter in front of it, declined to answer."""
    model: str | None = None
    """The name that the server answered under, which for an alias gives the revision."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    probabilities: list[float] | None = None
    """One for each of the request's candidates."""
    first_tokens: dict[str, float] | None = None
    """The likeliest first tokens and their probabilities, where a server was asked for them."""

    @classmethod
    def from_completion(cls, completion: Any) -> Self:
        """Read OpenAI's format, and raise ValueError for anything else."""
        try:
            choice, usage = completion["choices"][0], completion.get("usage") or {}
            message = choice["message"] if "message" in choice else {"content": choice["text"]}
            text, ending = _text(message.get("content")), choice.get("finish_reason")
            reasoning = _text(message.get("reasoning") or message.get("reasoning_content"))
            if ending in ("error", "abort") or choice.get("error"):
                raise ValueError("the server broke off its reply")
            filtered = ending in ("content_filter", "refusal")
            return cls(
                # Some servers' reasoning parsers take a finished answer for thinking.
                text=reasoning if reasoning and ending == "stop" and not text.strip() else text,
                cut_off=ending == "length",
                reasoning=reasoning or None,
                refusal=_text(message.get("refusal")) or (ending if filtered else None),
                model=_text(completion.get("model")) or None,
                prompt_tokens=_count(usage.get("prompt_tokens")),
                completion_tokens=_count(usage.get("completion_tokens")),
                first_tokens=_first_tokens(choice.get("logprobs") or {}),
            )
        except (LookupError, TypeError, AttributeError, OverflowError) as error:
            raise ValueError("the answer is not a chat completion") from error

    @property
    def answer(self) -> str:
        """The text without its thinking. Some chat templates open the tag in the prompt."""
        after_thinking = _THINKING_END.split(self.text)[-1]
        return _THINKING_START.split(after_thinking)[0].strip()

    @property
    def shows_thinking(self) -> bool:
        """By its tags or reasoning, or by a budget spent on tokens that the server hides."""
        hidden = self.cut_off and not self.text
        return hidden or self.answer != self.text.strip() or self.reasoning not in (None, self.text)

    @property
    def usage(self) -> dict[str, int]:
        """One call and its tokens, to be added to a Counter."""
        if self.prompt_tokens is None or self.completion_tokens is None:
            return {"calls": 1, "unmetered_calls": 1}
        return {
            "calls": 1,
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.completion_tokens,
        }


class ChatModel(ABC):
    """A server, a batch file or a network that answers requests."""

    name: str
    identity: dict[str, Any]
    """What tells this model from any other. Stored replies and results are keyed by it."""

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Answer, or raise RowError where only this request is at fault."""

    async def close(self) -> None:  # noqa: B027
        """Release connections and weights."""

    def observations(self) -> dict[str, Any]:
        """What answering revealed that belongs in a run's record."""
        return {}

    def adopt(self, stored: dict[str, Any]) -> None:
        """Go on under the identity that a run was started with, unless this is another model."""
        if not same_model(stored, self.identity):
            raise A3EError(
                f"The run was started on {stored}, but this is {self.identity}. "
                "Resume on the same model, or repeat the command to start anew with this one."
            )
        self.identity = stored


def same_model(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether two identities agree in all but the place where the model is served."""
    moved = "address" in one and one["address"] != other.get("address")
    # Ollama's date of pulling is a file's time, which differs from host to host.
    local = {"address", "pulled"} if moved else {"address"}
    return all(one.get(name) == other.get(name) for name in (one.keys() | other.keys()) - local)


def without_addresses(recipe: Any) -> Any:
    """A recipe without the places where its models were served, for a hash that goes in outputs."""
    if not isinstance(recipe, dict):
        return recipe
    return {k: without_addresses(v) for k, v in recipe.items() if k not in ("address", "pulled")}


def valid_unicode(text: str) -> str:
    """Put U+FFFD for each half of a surrogate pair, which UTF-8 cannot carry."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _text(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    return valid_unicode(str(content or ""))


def _count(tokens: object) -> int | None:
    """An odd token count is no reason to lose a reply that was paid for."""
    return tokens if isinstance(tokens, int) else None


def _first_tokens(logprobs: Any) -> dict[str, float] | None:
    """Chat endpoints and llama.cpp give a list of entries; the older completions, a mapping."""
    if content := logprobs.get("content"):
        # Pieces of a character all come as the same empty or replaced text.
        shares: dict[str, float] = defaultdict(float)
        for each in content[0].get("top_logprobs") or ():
            shares[each["token"]] += math.exp(each["logprob"])
        return dict(shares)
    if positions := logprobs.get("top_logprobs"):
        return {token: math.exp(logprob) for token, logprob in positions[0].items()}
    return None
