"""Which model writes and which judges in `synthesize`, and the key that each may be sent."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from a3e.errors import A3EError
from a3e.settings import Settings

from .synthesize import GENERATOR_TEMPERATURE

_EMBEDDED = "embedded"


def generator_settings(settings: Settings) -> Settings:
    if not settings.names_language_model:
        raise A3EError("synthesize needs a model that writes. Name one with --model or --base-url.")
    given = settings.temperature
    return replace(settings, temperature=GENERATOR_TEMPERATURE if given is None else given)


def annotator_settings(settings: Settings, model: str | None, urls: Sequence[str]) -> Settings:
    settings = replace(settings, temperature=None)
    if model == _EMBEDDED or (settings.embedded and not (settings.cascade or model or urls)):
        return _embedded(settings, urls)
    if urls:
        is_same_server = set(urls) <= set(settings.base_urls)
        key = settings.key_variable if is_same_server else "A3E_ANNOTATOR_API_KEY"
        return replace(settings, model=model, base_urls=tuple(urls), key_variable=key)
    if model and (model.startswith("openai:") or Path(model).is_dir()):
        return replace(settings, model=model, base_urls=())
    return replace(settings, model=model or settings.model)


def _embedded(settings: Settings, urls: Sequence[str]) -> Settings:
    if urls or settings.cascade or settings.votes > 1 or settings.method != Settings.method:
        raise A3EError(
            "The embedded annotator takes no --annotator-base-url, --method, --votes or --cascade."
        )
    return replace(settings, model=None, base_urls=(), prompts=None, max_tokens=None)
