"""The options that every command and the library share."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import A3EError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

DEFAULT_DATABASE = Path("a3e.db")
VOTING_TEMPERATURE = 0.7


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: str | BaseChatModel | None = None
    base_urls: tuple[str, ...] = ()
    api_key: str | None = field(default=None, repr=False)
    key_variable: str = "A3E_API_KEY"
    method: str = "a3e"
    embedded: Path | None = None
    cascade: bool = False
    votes: int = 1
    prompts: Path | None = None
    temperature: float | None = None
    seed: int = 0
    max_tokens: int | None = None
    extra_body: dict[str, Any] | None = None
    thinking: bool | None = None
    concurrency: int = 32
    timeout: float = 600
    patience: float = 60
    db: Path | None = None
    fresh: bool = False

    def __post_init__(self) -> None:
        for name in ("votes", "concurrency", "timeout", "max_tokens"):
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise A3EError(f"{name.replace('_', '-')} must be above 0, not {value}.")

    @property
    def names_language_model(self) -> bool:
        return self.model is not None or bool(self.base_urls)

    @property
    def sampling_temperature(self) -> float:
        if self.temperature is not None:
            return self.temperature
        return VOTING_TEMPERATURE if self.votes > 1 else 0.0
