"""One answer as it grows, token by token, whichever decoder drives it."""

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

import torch
from PIL import Image


@dataclass(eq=False, kw_only=True)
class Draft:
    text: str
    images: list[Image.Image]
    prompt: list[int]
    limit: int
    is_complete: Callable[[list[int]], bool]
    temperature: float = 0.0
    seed: int = 0
    forced: list[int] = field(default_factory=list)
    """Tokens to write whatever the model prefers, so as to measure their `probability`."""
    probability: float = 1.0
    written: list[int] = field(default_factory=list)
    finished: Future[None] = field(default_factory=Future)

    def __post_init__(self) -> None:
        # With a generator of its own, a sample does not depend on the rest of the batch.
        self._chance = torch.Generator().manual_seed(self.seed)

    def advance(self, logits: torch.Tensor) -> int:
        self.written.append(self._pick(logits.float()))
        if len(self.written) >= self.limit or self.is_complete(self.written):
            self.finish()
        return self.written[-1]

    def finish(self, error: Exception | None = None) -> None:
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
        if not self.temperature:
            return int(logits.argmax())
        shares = (logits / self.temperature).softmax(-1).cpu()
        return int(torch.multinomial(shares, 1, generator=self._chance))
