"""The models that a runner has open, each with the cache and the identity that it works under."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3e.errors import PausedError, UnreachableError
from a3e.jsontext import digest
from a3e.models.chat import ChatModel, same_model
from a3e.models.connect import connect
from a3e.models.model import Model
from a3e.settings import Settings, as_tuple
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
