"""The options that every command and the library share."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict

from .errors import A3EError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

PathLike = str | os.PathLike[str]
Output = PathLike | Literal[True] | None
"""A file, `-` for stdout, True for the default name, or None for no file."""

DEFAULT_DATABASE = Path("a3e.db")
STANDARD_STREAM = Path("-")
VOTING_TEMPERATURE = 0.7
HOSTED = ("openai:", "azure:", "hf:")
"""The prefixes of models that a provider serves."""


class ModelOptions(TypedDict, total=False):
    """How a language model is reached and asked, as on the command line.

    Keys:
        base_url: An OpenAI-compatible server, or several replicas of one.
        api_key: Its key. The default is A3E_API_KEY, or the provider's usual variable.
        prompts: A folder of templates that override the built-in ones.
        temperature: The default is 0, or 0.7 with votes.
        seed: Seeds all sampling.
        max_tokens: The limit for each reply. By default each step sets its own.
        extra_body: More fields for each request.
        thinking: Whether a reasoning model thinks first. By default the server decides.
        concurrency: Requests in flight.
        timeout: Seconds that a request may take.
        patience: Seconds that a server may stay down before the work pauses.
        db: An SQLite file that stores the work as a run, and spares repeated calls.
        fresh: Retire all that `db` holds from this model, and ask again.
        batch_out: Call no model, but write the pending requests to this batch file.
        batch_in: Files of batch results to take in first.
        progress: Show progress on stderr.
        resume: The number of a run in `db` to go on with.
        metadata: JSON to store with the run.
    """

    base_url: str | Iterable[str] | None
    api_key: str | None
    prompts: PathLike | None
    temperature: float | None
    seed: int
    max_tokens: int | None
    extra_body: dict[str, Any] | None
    thinking: bool | None
    concurrency: int
    timeout: float
    patience: float
    db: PathLike | None
    fresh: bool
    batch_out: PathLike | None
    batch_in: PathLike | Sequence[PathLike]
    progress: bool
    resume: int | None
    metadata: dict[str, Any] | None


class JudgeOptions(ModelOptions, total=False):
    """`ModelOptions`, and how pairs are judged.

    Keys:
        votes: Sample this many annotations of each pair, and take the majority.
        embedded: An embedded model made by `fit`.
        cascade: Ask the language model only where the embedded model is unsure.
    """

    votes: int
    embedded: PathLike | None
    cascade: bool


class Options(JudgeOptions, total=False):
    """`JudgeOptions`, and `method`: how a language model is asked, `a3e` by default."""

    method: str


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options, checked. `Options` says what they mean."""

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
    batch_out: Path | None = None
    batch_in: tuple[Path, ...] = ()
    progress: bool = False
    resume: int | None = None

    @classmethod
    def of(cls, model: str | BaseChatModel | None = None, **options: Any) -> Self:
        """From a model and `Options` as a caller gives them."""
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        options = {k: v for k, v in options.items() if v is not None and k != "metadata"}
        for name in ("db", "prompts", "embedded", "batch_out"):
            options[name] = Path(options[name]) if options.get(name) else None
        options["batch_in"] = tuple(map(Path, as_tuple(options.get("batch_in"))))
        return cls(model=model, base_urls=as_tuple(options.pop("base_url", None)), **options)

    def __post_init__(self) -> None:
        whole = {
            "votes": self.votes,
            "concurrency": self.concurrency,
            "max-tokens": self.max_tokens,
        }
        for name, value in whole.items():
            if value is not None and not (isinstance(value, Integral) and value > 0):
                raise A3EError(f"{name} must be above 0 and a whole number, not {value!r}.")
        if not self.timeout > 0:
            raise A3EError(f"timeout must be above 0, not {self.timeout}.")
        if not (self.temperature or 0) >= 0:
            raise A3EError(f"temperature must be 0 or more, not {self.temperature}.")
        check_addresses(self.base_urls)

    @property
    def names_language_model(self) -> bool:
        return self.model is not None or bool(self.base_urls)

    @property
    def is_remote(self) -> bool:
        return bool(self.base_urls) or str(self.model).startswith(HOSTED)

    @property
    def sampling_temperature(self) -> float:
        if self.temperature is not None:
            return self.temperature
        return VOTING_TEMPERATURE if self.votes > 1 else 0.0

    def for_judge(self, model: str | None, base_url: str | Iterable[str] | None) -> Self:
        """For a second model that judges this one's work. A key goes only to its own server."""
        own, urls = replace(self, temperature=None), as_tuple(base_url)
        if urls and set(urls) <= set(self.base_urls):
            return replace(own, model=model, base_urls=urls)
        elsewhere = replace(own, model=model, base_urls=urls, api_key=None, extra_body=None)
        if urls:
            return replace(elsewhere, key_variable="A3E_ANNOTATOR_API_KEY")
        if model and (model.startswith(HOSTED) or Path(model).is_dir()):
            return elsewhere
        return replace(own, model=model or self.model)


def as_tuple(values: Any) -> tuple[Any, ...]:
    """An option that takes one value, several, or None."""
    return (values,) if isinstance(values, str | os.PathLike) else tuple(values or ())


def check_addresses(urls: str | Iterable[str] | None) -> None:
    """Addresses are stored and printed, so one that may hold a secret is refused unseen."""
    if any("@" in url or "?" in url for url in as_tuple(urls)):
        raise A3EError(
            "A server's address must hold no password or query, because addresses are stored. "
            "Put the key in A3E_API_KEY."
        )
