"""Reading a server's answer as a reply or a failure, and what a failure says of itself.

An error's message may quote a story, so its words only choose what the client tries next.
"""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from a3e.errors import RowError

from ..chat import Reply

_MESSAGE_CHARACTERS = 300
_NO_CREDIT = re.compile(r"insufficient_(quota|credit|balance|funds)|billing_|budget_exceeded")
_ABOUT_CREDIT = re.compile(r"\b(credits?|quota|billing|balance|funds)\b", re.I)
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|max_model_len|too (long|large)|max(imum)?[ _]\w*[ _]?length",
    re.I,
)
_LIMIT_AND_REQUESTED = re.compile(r"limit:? (\d+),.*?requested:? ~?(\d+)", re.I)
_NO_ROOM_TO_FINISH = "Could not finish the message because max_tokens"


@dataclass(frozen=True)
class Failure:
    """An answer that is no reply, or the lack of an answer."""

    status: int
    """The HTTP status or, for an error sent with 200, the one that it names. 0 for no answer."""
    message: str
    code: str = ""
    """The error's own `code` and `type`."""
    param: str = ""
    retry_after: float | None = None
    timed_out: bool = False
    status_was_sent: bool = False

    @property
    def is_out_of_credit(self) -> bool:
        """The account is at fault, whatever was asked."""
        said = self.message if self.status == 429 else ""
        return self.status == 402 or bool(_NO_CREDIT.search(f"{self.code} {said}"))

    @property
    def mentions_credit(self) -> bool:
        """To be trusted only in the answer to a probe, which holds no story."""
        return bool(_ABOUT_CREDIT.search(self.message))

    @property
    def is_too_long(self) -> bool:
        """The request exceeds the context, or a whole minute's allowance of tokens."""
        if numbers := _LIMIT_AND_REQUESTED.search(self.message):
            return int(numbers[2]) > int(numbers[1])
        return self.status == 413 or bool(_TOO_LONG.search(f"{self.code} {self.message}"))

    @property
    def is_refusal(self) -> bool:
        """Sending the same again would not help."""
        if self.status in (429, 500):
            return self.is_too_long
        return 0 < self.status < 500 and self.status not in (408, 409, 425)

    @property
    def is_rate_limit(self) -> bool:
        """The server asks for a wait, which says nothing against the request."""
        return not self.is_refusal and (self.status == 429 or self.retry_after is not None)

    @property
    def is_about_room(self) -> bool:
        """Some servers count the room reserved for the reply against their limits."""
        named = re.search(r"max_\w*tokens", self.param or self.message)
        return self.is_too_long or bool(named)

    def row_error(self) -> RowError:
        """The error for a request that a probe has shown to be at fault."""
        if self.is_too_long:
            return RowError(f"the prompt is too long for the model ({self})")
        return RowError(f"the server answers other requests, but not this one ({self})")

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}" if self.status_was_sent else self.message


def read_response(status: int, body: Any, retry_after: str | None = None) -> Reply | Failure:
    """Read a response's body, given as text or as parsed JSON."""
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    error = _error_in(body)
    if status == 200:
        with suppress(ValueError):
            return Reply.from_completion(body)
        error = error or f"the answer is not a chat completion: {_words(body)}"
    fields = error if isinstance(error, dict) else {"message": error or body}
    failure = Failure(
        _status_named(fields) if status == 200 else status,
        _words(fields.get("message", fields)),
        code=f"{fields.get('code') or ''} {fields.get('type') or ''}".strip(),
        param=str(fields.get("param") or ""),
        retry_after=_seconds(retry_after),
        status_was_sent=status not in (0, 200),
    )
    # OpenAI's reasoning models report a budget spent on thinking as an error.
    return Reply(text="", cut_off=True) if _NO_ROOM_TO_FINISH in failure.message else failure


def _error_in(body: Any) -> Any:
    """Servers put the error in `error`, in `detail`, at the top, in a list, or in the choice."""
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return None
    with suppress(LookupError, TypeError, AttributeError):
        choice = body["choices"][0]
        broke_off = choice.get("finish_reason") in ("error", "abort")
        return choice.get("error") or (broke_off and "the server broke off its reply")
    return body.get("error") or body.get("detail") or (body if "message" in body else None)


def _status_named(error: dict[str, Any]) -> int:
    for name in ("code", "status", "status_code"):
        if re.fullmatch(r"[45]\d\d", str(error.get(name))):
            return int(error[name])
    kind = f"{error.get('code')} {error.get('type')}"
    return 429 if "rate_limit" in kind else 400 if "invalid_" in kind else 500


def _words(said: Any) -> str:
    words = " ".join(str(said or "")[: 10 * _MESSAGE_CHARACTERS].split())[:_MESSAGE_CHARACTERS]
    # What is left of a key beside the stars that a server puts in is still a part of it.
    return re.sub(r"\S*\*{3}\S*", "[key]", words.encode(errors="replace").decode())


def _seconds(retry_after: str | None) -> float | None:
    if retry_after:
        with suppress(ValueError):
            return float(retry_after)
        with suppress(ValueError):
            return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return None
