"""What the client sends: a request in OpenAI's format, and the probes that are made from it."""

from dataclasses import dataclass, replace
from itertools import cycle, islice

from ..chat import NEXT_TURN, THINKING_TOKENS, Message, Request
from .replicas import Body

PREFILL, SCHEMA = "continue_final_message", "response_format"
LIMITS = ("max_tokens", "max_completion_tokens")
_MOST_ALTERNATIVES = 20
PADDING = "one two three four " * 50


@dataclass(frozen=True)
class Dialect:
    """OpenAI's request format, less the fields that one server refuses."""

    model: str
    refused: frozenset[str] = frozenset()

    def without(self, *fields: str) -> "Dialect":
        """The same dialect, with these fields refused too."""
        return replace(self, refused=self.refused.union(fields))

    def body(self, request: Request) -> Body:
        """The JSON to send. The user's own fields come last, and are never left out."""
        # Every server knows `max_tokens`, but OpenAI's reasoning models want the newer name.
        limit = LIMITS["max_tokens" in self.refused]
        body: Body = {"model": self.model, **self._question(request)}
        body |= {"temperature": request.temperature, limit: request.max_tokens}
        if request.temperature:
            body["seed"] = request.sampling_seed
        if request.candidates:
            body |= {limit: 1, "logprobs": _MOST_ALTERNATIVES if request.plain else True}
            body |= {} if request.plain else {"top_logprobs": _MOST_ALTERNATIVES}
        if request.schema:
            schema = {"name": request.schema["title"], "schema": request.schema, "strict": True}
            body[SCHEMA] = {"type": "json_schema", "json_schema": schema}
        if request.thinking is not None and not request.plain:
            body["chat_template_kwargs"] = {"enable_thinking": request.thinking}
            body |= {} if request.thinking else {"reasoning_effort": "none"}
        body = {name: value for name, value in body.items() if name not in self.refused}
        for name, value in (request.extra_body or {}).items():
            both = name == "chat_template_kwargs" and isinstance(value, dict)
            body[name] = body.get(name, {}) | value if both else value
        return body

    def _question(self, request: Request) -> Body:
        if request.plain:
            return {"prompt": request.transcript, "stop": [NEXT_TURN]}
        if not request.prefill:
            return {"messages": request.messages}
        if PREFILL in self.refused:
            return {"messages": _ending_with(request.messages, request.prefill)}
        started = [*request.messages, {"role": "assistant", "content": request.prefill}]
        return {"messages": started, PREFILL: True, "add_generation_prompt": False}


def probe_for(request: Request, characters: int = 0) -> Request:
    """A request with the same roles and fields, but no story or schema, padded to this length."""
    roles = ("system", "user") if request.messages[0]["role"] == "system" else ("user",)
    padding = "".join(islice(cycle(PADDING), characters // len(roles)))
    return replace(
        request,
        messages=[{"role": role, "content": f"Say OK. {padding}".strip()} for role in roles],
        max_tokens=16,  # The least that some gateways take.
        schema=None,
        sample=0,
        attempt=0,
        prefill=request.prefill and "O",
        candidates=request.candidates and ("K",),
    )


def with_room(request: Request) -> Request:
    """The request, with room for a model to think before it answers."""
    return replace(request, max_tokens=request.max_tokens + THINKING_TOKENS)


def _ending_with(messages: list[Message], cue: str) -> list[Message]:
    """Where an answer cannot be started for the model, its start ends the question."""
    *earlier, last = messages
    content, line = last["content"], f"\n{cue}"
    ending = line if isinstance(content, str) else [{"type": "text", "text": line}]
    return [*earlier, last | {"content": content + ending}]
