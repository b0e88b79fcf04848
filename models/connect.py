"""The one rule that picks a chat model from the settings."""

import os

from a3e.errors import A3EError
from a3e.settings import Settings

from .chat import ChatModel
from .server.client import Endpoint

OPENAI_URL = "https://api.openai.com/v1"


async def connect(settings: Settings) -> ChatModel:
    model = settings.model
    if model is not None and not isinstance(model, str):
        from .langchain import LangChainChat

        return LangChainChat(model, settings)
    if settings.base_urls:
        key = settings.api_key or os.environ.get(settings.key_variable)
        name = model and model.removeprefix("openai:")
        return await Endpoint.connect(
            settings.base_urls, name, key, settings.key_variable, settings
        )
    if not model:
        raise A3EError("This needs a language model. Name one with --model or --base-url.")
    if model.startswith("openai:"):
        return await _connect_to_openai(model.removeprefix("openai:"), settings)
    # torch is loaded only for a model that runs here.
    from .local.chat import LocalChat

    return await LocalChat.load(model, settings)


async def _connect_to_openai(name: str, settings: Settings) -> ChatModel:
    key = settings.api_key or os.environ.get("OPENAI_API_KEY")
    if not key:
        raise A3EError(f"Set OPENAI_API_KEY to use openai:{name}.")
    url = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
    return await Endpoint.connect([url], name, key, "OPENAI_API_KEY", settings)
