"""One answer as it grows, token by token, whichever decoder drives it."""

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

import torch
from llguidance import LLMatcher
from PIL import Image


@dataclass(eq=False, kw_only=True)
class Generation:
    """A prompt, the tokens written so far, and the rules for choosing the next."""

    text: str
    images: list[Image.Image]
    prompt: list[int]
    limit: int
    has_ended: Callable[[list[int]], bool]
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    seed: int = 0
    forced: list[int] = field(default_factory=list)
    """Tokens to write whatever the model prefers, so as to measure their `probability`."""
    schema: LLMatcher | None = None
    """Holds the answer to a JSON schema, from the end of any thinking."""
    ends_thinking: Callable[[list[int]], bool] | None = None
    """Set while the model thinks."""
    probability: float = 1.0
    written: list[int] = field(default_factory=list)
    thought: int = 0
    """How many of the written tokens are thinking."""
    is_complete: bool = False
    finished: Future[None] = field(default_factory=Future)

    def __post_init__(self) -> None:
        # With a generator of its own, a sample does not depend on the rest of the batch.
        self._chance = torch.Generator().manual_seed(self.seed)

    def advance(self, logits: torch.Tensor, *, skip_ahead: bool = False) -> int:
        """Choose a token. With `skip_ahead`, also write those that the schema then dictates."""
        token = self._pick(logits.float().cpu())
        self.written.append(token)
        if self.ends_thinking:
            self.thought += 1
            self.ends_thinking = None if self.ends_thinking(self.written) else self.ends_thinking
        elif self.schema:
            self.schema.consume_token(token)
            if skip_ahead:
                dictated = self.schema.compute_ff_tokens()[: self.limit - len(self.written)]
                self.schema.consume_tokens(dictated)
                self.written += dictated
        closed = self.schema and self.schema.is_stopped()
        self.is_complete = bool(closed) or self.has_ended(self.written)
        if self.is_complete or len(self.written) >= self.limit:
            self.finish()
        return token

    def finish(self, error: Exception | None = None) -> None:
        """Wake the asker."""
        with suppress(InvalidStateError):  # The asker may have been cancelled meanwhile.
            if error:
                self.finished.set_exception(error)
            else:
                self.finished.set_result(None)

    def _pick(self, logits: torch.Tensor) -> int:
        if self.forced:
            token = self.forced[len(self.written)]
            self.probability *= float(logits.softmax(-1)[token])
            return token
        if self.schema and not self.ends_thinking:
            allowed = torch.frombuffer(
                bytearray(self.schema.compute_logit_bias()), dtype=torch.uint8
            )
            logits = logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)
        if not self.temperature:
            return int(logits.argmax())
        shares = (logits / self.temperature).softmax(-1)
        if self.top_k or self.top_p < 1:
            ranked, order = shares.sort(descending=True)
            kept = max(1, int((ranked.cumsum(0) - ranked < self.top_p).sum()))
            shares[order[min(kept, self.top_k or kept) :]] = 0
        return int(torch.multinomial(shares, 1, generator=self._chance))
