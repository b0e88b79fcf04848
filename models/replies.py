"""Reading a JSON reply, which a server may or may not have held to its schema."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from a3e.errors import InvalidReplyError

from .chat import Reply

CUT_OFF = "it was cut off at the token limit"
_MOST_BRACES = 200
_decoder = json.JSONDecoder(strict=False)


# A server that enforces these bounds keeps a small model from rambling up to the token limit.
# A longer text from any other server is accepted.
Name = Annotated[str, Field(json_schema_extra={"maxLength": 60})]
Phrase = Annotated[str, Field(json_schema_extra={"maxLength": 120})]
Sentence = Annotated[str, Field(json_schema_extra={"maxLength": 300})]


class ReplyModel(BaseModel):
    # OpenAI's strict mode needs the schema closed; a harmless extra key is still not worth a retry.
    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})

    @classmethod
    @cache
    def reply_schema(cls) -> dict[str, Any]:
        return cls.model_json_schema()

    @classmethod
    def read(cls, reply: Reply) -> Self:
        answer = reply.answer
        with suppress(ValidationError):
            # A whole object counts even when cut off: servers pad it with spaces up to the limit.
            return cls.model_validate_json(answer)
        if reply.cut_off:
            raise InvalidReplyError(CUT_OFF)
        return cls._last_in(answer)

    @classmethod
    def _last_in(cls, answer: str) -> Self:
        """Of the objects among prose and code fences, the last is the model's final word."""
        objects = [each for each in _objects_in(answer) if each.keys() & cls.model_fields.keys()]
        if not objects:
            problem = f"it has no JSON object with the keys {', '.join(cls.model_fields)}"
            raise InvalidReplyError(problem if answer else "it was empty")
        try:
            return cls.model_validate(objects[-1])
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:3])
            raise InvalidReplyError("; ".join(faults)) from None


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
            yield found
