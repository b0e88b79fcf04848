"""Opening the models that the settings name, each with its cache and its identity."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3e.errors import A3EError, PausedError, UnreachableError
from a3e.jsontext import digest
from a3e.models.chat import ChatModel, same_model
from a3e.models.model import Model
from a3e.settings import HOSTED, Settings, as_tuple
from a3e.store.jobs import Job
from a3e.store.outputs import Outputs
from a3e.store.runs import Run

from .threads import LoopThread

if TYPE_CHECKING:
    from a3e.models.embedded.model import EmbeddedModel

    from .batch_files import BatchFiles


class Models:
    """Without a job, which means without a database on disk, no reply is stored."""

    def __init__(
        self,
        thread: LoopThread,
        job: Job | None,
        resumed: Run | None,
        batch_files: BatchFiles | None,
        outputs: Outputs,
    ) -> None:
        self.identities: dict[str, Any] = {}
        """By the model's role and the name that the user gave, either of which may be empty."""
        self._thread, self._job, self._resumed = thread, job, resumed
        self._batch_files, self._outputs = batch_files, outputs
        self._chats: dict[tuple[str | int, tuple[str, ...]], ChatModel] = {}
        self._models: list[Model] = []

    def language_model(self, settings: Settings, role: str = "") -> Model:
        """Connect to a language model, or load it, once however many tasks ask it."""
        name = settings.model if isinstance(settings.model, str) else ""
        place = (name or id(settings.model), settings.base_urls)
        if place not in self._chats:
            self._chats[place] = self._connect(settings)
            if earlier := self._earlier_identity(role + name, self._chats[place], settings):
                self._chats[place].adopt(earlier)
        chat = self._chats[place]
        if role + name not in self.identities:
            self.identities[role + name] = chat.identity
            self._outputs.models = digest(self._outputs.models, chat.identity)
        cache = self._job.cache([digest(chat.identity)]) if self._job else None
        if cache and self._batch_files:
            cache = self._batch_files.serving(cache)
        self._models.append(Model(chat, settings, cache))
        return self._models[-1]

    def embedded(self, fitted: Path | None) -> EmbeddedModel:
        from a3e.models.embedded.model import EmbeddedModel  # A server's client needs no torch.

        model = EmbeddedModel(fitted)
        self._outputs.models = digest(self._outputs.models, model.identity)
        return model

    def release(self, model: Model) -> None:
        """Free a model that the job has finished with."""
        self._chats = {place: chat for place, chat in self._chats.items() if chat is not model.chat}
        self._thread.wait(model.chat.close())

    def calls_made(self) -> int:
        return sum(model.spent["calls"] for model in self._models)

    def observations(self) -> dict[str, Any]:
        return {chat.name: chat.observations() for chat in self._chats.values()}

    async def close(self) -> None:
        for chat in self._chats.values():
            await chat.close()

    def _connect(self, settings: Settings) -> ChatModel:
        if self._batch_files:
            return self._batch_files.chat(settings)
        try:
            return self._thread.wait(connect(settings))
        except UnreachableError as error:
            if self._resumed:
                raise PausedError(str(error)) from error
            raise

    def _earlier_identity(self, role: str, chat: ChatModel, settings: Settings) -> Any:
        """The identity under which this model's work is stored, if a run says so.

        That is a resumed run, the last run at this address, or a shard's own: its server may have
        another port after each restart.
        """
        if self._resumed:
            return self._resumed.rerun.get("models", {}).get(role)
        if not (self._job and settings.base_urls):
            return None
        for run in reversed(Run.all(self._job.database)):
            given, earlier = run.rerun.get("parameters", {}), run.rerun.get("models", {}).get(role)
            addresses = [as_tuple(value) for name, value in given.items() if name.endswith("_url")]
            is_own_shard = given.get("shard") and run.job == self._job.id
            is_here = is_own_shard or settings.base_urls in addresses
            if earlier and is_here and same_model(earlier, chat.identity):
                return earlier
        return None


async def connect(settings: Settings) -> ChatModel:
    """Reach or load the model that the settings name. The caller closes it."""
    model = settings.model
    # LangChain's integrations and torch are loaded only for the models that need them.
    if model is not None and not isinstance(model, str):
        from a3e.models.langchain import langchain_chat

        return langchain_chat(model, settings)
    name = model.partition(":")[2] if model and model.startswith(HOSTED) else model
    if name and model == f"azure:{name}":
        from a3e.models.langchain import azure_chat

        return azure_chat(name, settings)
    if settings.base_urls:
        return await _server(settings.base_urls, name, settings.key_variable, settings)
    if not name:
        raise A3EError("This needs a language model. Name one with --model or --base-url.")
    if model == f"hf:{name}":
        from a3e.models.langchain import hugging_face_chat

        return hugging_face_chat(name, settings)
    if model == f"openai:{name}":
        if not (settings.api_key or os.environ.get("OPENAI_API_KEY")):
            raise A3EError(f"Set OPENAI_API_KEY to use {model}.")
        from a3e.models.server.replicas import OPENAI_URL

        url = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        return await _server([url], name, "OPENAI_API_KEY", settings)
    from a3e.models.local.chat import LocalChat

    return await LocalChat.load(name, settings)


async def _server(
    urls: Sequence[str], name: str | None, key_name: str, settings: Settings
) -> ChatModel:
    # The embedded model starts sooner without aiohttp.
    from a3e.models.server.client import Sender, ServerChat
    from a3e.models.server.dialect import Dialect
    from a3e.models.server.replicas import HttpReplica, identify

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
