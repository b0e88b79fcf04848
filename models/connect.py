"""The one rule that picks a chat model from the settings."""

import os
from collections.abc import Sequence

from a3e.errors import A3EError
from a3e.settings import HOSTED, Settings

from .chat import ChatModel
from .server.client import Dialect, Sender, ServerChat
from .server.replicas import OPENAI_URL, HttpReplica, identify


async def connect(settings: Settings) -> ChatModel:
    """Reach or load the model that the settings name. The caller closes it."""
    model = settings.model
    # LangChain's integrations and torch are loaded only for the models that need them.
    if model is not None and not isinstance(model, str):
        from .langchain import langchain_chat

        return langchain_chat(model, settings)
    name = model.partition(":")[2] if model and model.startswith(HOSTED) else model
    if name and model == f"azure:{name}":
        from .langchain import azure_chat

        return azure_chat(name, settings)
    if settings.base_urls:
        return await _server(settings.base_urls, name, settings.key_variable, settings)
    if not name:
        raise A3EError("This needs a language model. Name one with --model or --base-url.")
    if model == f"hf:{name}":
        from .langchain import hugging_face_chat

        return hugging_face_chat(name, settings)
    if model == f"openai:{name}":
        if not (settings.api_key or os.environ.get("OPENAI_API_KEY")):
            raise A3EError(f"Set OPENAI_API_KEY to use {model}.")
        url = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        return await _server([url], name, "OPENAI_API_KEY", settings)
    from .local.chat import LocalChat

    return await LocalChat.load(name, settings)


async def _server(
    urls: Sequence[str], name: str | None, key_name: str, settings: Settings
) -> ChatModel:
    key = (settings.api_key or os.environ.get(key_name) or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise A3EError(f"{key_name} holds characters that no key has.")
    replicas = [HttpReplica(url, key, key_name) for url in urls]
    try:
        identity = await identify(replicas, name)
        sender = Sender(replicas, Dialect(identity["name"]), settings)
        chat = ServerChat(sender, identity, settings)
        if unlisted := [each for each in replicas if each.listed and chat.name not in each.listed]:
            await chat.check_unlisted(unlisted[0])
    except BaseException:
        for replica in replicas:
            await replica.close()
        raise
    return chat
