"""OpenAI's chat format, and the ways in which servers depart from it."""

import logging
import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from .chat import NEXT_TURN, Message, Reply, Request

THINKING_TOKENS = 8192
PREFILL = "continue_final_message"
_MOST_ALTERNATIVES = 20

log = logging.getLogger("a3e")

TOO_LONG = re.compile(
    r"context[ _](length|size|window)|max_model_len|too (long|large)|max(imum)?[ _]\w*[ _]?length",
    re.IGNORECASE,
)
_OPTIONAL_FIELDS = {
    PREFILL: re.compile(f"{PREFILL}|add_generation_prompt|prefill|last (message|role)", re.I),
    "max_tokens": re.compile(r"max_tokens.*(not supported|use .max_completion_tokens)", re.I),
    "temperature": re.compile("temperature", re.I),
    "seed": re.compile(r"\bseed\b", re.I),
    "response_format": re.compile("response_format|schema|grammar|structured", re.I),
}


@dataclass
class Dialect:
    """Starts with what most servers take, and learns from what this one refuses."""

    model: str
    refused: set[str] = field(default_factory=set)
    thinking_tokens: int = 0

    def body(self, request: Request) -> dict[str, Any]:
        # Every server knows `max_tokens`, but OpenAI's reasoning models want the newer name.
        limit = "max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"
        body: dict[str, Any] = {
            "model": self.model,
            **self._question(request),
            "temperature": request.temperature,
            limit: request.max_tokens + self.thinking_tokens,
        }
        if request.temperature:
            body["seed"] = request.sampling_seed
        if request.candidates:
            body[limit] = 1
            body["logprobs"] = _MOST_ALTERNATIVES if request.plain else True
            body |= {} if request.plain else {"top_logprobs": _MOST_ALTERNATIVES}
        if request.schema:
            schema = {"name": request.schema["title"], "schema": request.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {name: value for name, value in body.items() if name not in self.refused}

    def _question(self, request: Request) -> dict[str, Any]:
        if request.plain:
            return {"prompt": request.transcript, "stop": [NEXT_TURN]}
        if not request.prefill:
            return {"messages": request.messages}
        if PREFILL in self.refused:
            return {"messages": _ending_with(request.messages, request.prefill)}
        started = [*request.messages, {"role": "assistant", "content": request.prefill}]
        return {"messages": started, PREFILL: True, "add_generation_prompt": False}

    def learn_from_refusal(self, body: dict[str, Any], complaint: str) -> bool:
        """Stop sending the field that the complaint names. False if it names none."""
        for name, pattern in _OPTIONAL_FIELDS.items():
            if name in body and pattern.search(complaint):
                self.refuse(name)
                return True
        return False

    def refuse(self, name: str) -> None:
        if name not in self.refused:
            self.refused.add(name)
            log.warning("%s refuses the field %s; going on without it.", self.model, name)

    def make_room_for_thinking(self) -> None:
        if not self.thinking_tokens:
            self.thinking_tokens = THINKING_TOKENS
            log.warning("%s thinks first; allowing it %d more tokens.", self.model, THINKING_TOKENS)


def _ending_with(messages: list[Message], cue: str) -> list[Message]:
    """Where an answer cannot be started for the model, its start ends the question."""
    *earlier, last = messages
    content, line = last["content"], f"\n{cue}"
    ending = line if isinstance(content, str) else [{"type": "text", "text": line}]
    return [*earlier, last | {"content": content + ending}]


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
