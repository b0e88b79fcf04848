"""Reading a JSON reply, which a server may or may not have held to its schema."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from a3e.errors import InvalidReplyError, RowError
from a3e.prompts.loader import Prompt

from .chat import Reply, Request, valid_unicode

T = TypeVar("T")

CUT_OFF = "it was cut off at the token limit"
_MOST_BRACES = 200
_FENCE = re.compile(r"^```\w*|```$")
_decoder = json.JSONDecoder(strict=False)


# A server that enforces these bounds keeps a small model from rambling up to the token limit.
# A longer text from any other server is accepted.
Name = Annotated[str, Field(json_schema_extra={"maxLength": 60})]
Phrase = Annotated[str, Field(json_schema_extra={"maxLength": 120})]
Sentence = Annotated[str, Field(json_schema_extra={"maxLength": 300})]


class CheckFailedError(RowError):
    """A reply was well formed, but the caller's check rejected it."""

    def __init__(self, problem: str, reply: Any) -> None:
        super().__init__(problem)
        self.reply = reply


class ReplyModel(BaseModel):
    """The form of a JSON reply."""

    # OpenAI's strict mode needs the schema closed; a harmless extra key is still not worth a retry.
    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})

    @classmethod
    @cache
    def reply_schema(cls) -> dict[str, Any]:
        """The JSON schema that a server is given."""
        return cls.model_json_schema()

    @classmethod
    def read(cls, reply: Reply, request: Request | None = None) -> Self:
        """The model's own answer to the request, or InvalidReplyError."""
        answer = _FENCE.sub("", reply.answer)
        with suppress(ValidationError):
            # A whole object counts even when cut off: servers pad it with spaces up to the limit.
            return cls.model_validate_json(answer)
        if reply.cut_off:
            raise InvalidReplyError(CUT_OFF)
        return cls._among_prose(answer, request.text if request else "")

    @classmethod
    def _among_prose(cls, answer: str, question: str) -> Self:
        """An object that the model quotes from a story is no answer, and nor are two answers."""
        objects = [each for each in _objects_in(answer) if each.keys() & cls.model_fields.keys()]
        quotable = _letters(question)
        own = [o for o in objects if _letters(json.dumps(o, ensure_ascii=False)) not in quotable]
        if not own:
            problem = (
                f"it has no JSON object of its own with the keys {', '.join(cls.model_fields)}"
            )
            raise InvalidReplyError(problem if answer else "it was empty")
        if any(each != own[0] for each in own):
            raise InvalidReplyError("it has several JSON objects that differ; give only one")
        try:
            return cls.model_validate(own[0])
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:3])
            raise InvalidReplyError("; ".join(faults)) from None


@dataclass(frozen=True)
class Fallback(Generic[T]):
    """How to ask for an answer as JSON, once its free text has proved unreadable."""

    prompt: Prompt
    form: type[ReplyModel]
    sketch: str
    """The form as the model is shown it, which must not itself be a valid answer."""
    convert: Callable[[Any], T]

    def request(self, retry: Request, reply: Reply, problem: str) -> Request:
        """The retry under the schema. A finished reply is shown whole, for its conclusion."""
        *question, echo, feedback = retry.messages
        echo = echo if reply.cut_off or not reply.answer else echo | {"content": reply.answer}
        feedback = feedback | {"content": self.prompt.render(problem=problem, form=self.sketch)}
        return replace(retry, messages=[*question, echo, feedback], schema=self.form.reply_schema())

    def read(self, reply: Reply, request: Request, parse: Callable[[str], T]) -> T:
        """Where a server ignores the schema, a model may mend its free text instead."""
        try:
            return self.convert(self.form.read(reply, request))
        except InvalidReplyError:
            if not reply.cut_off and "{" not in reply.answer:
                with suppress(InvalidReplyError):
                    return parse(reply.answer)
            raise


def _objects_in(text: str) -> Iterator[dict[str, Any]]:
    end = 0
    for _ in range(_MOST_BRACES):
        if (start := text.find("{", end)) < 0:
            return
        try:
            found, end = _decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
        else:
            yield json.loads(valid_unicode(json.dumps(found, ensure_ascii=False)))


def _letters(text: str) -> str:
    """Without the spacing, case and escapes that quoting changes."""
    return re.sub(r"\\(u[0-9a-f]{4}|[nt])|[^\w{}\[\]]", "", text.lower())
