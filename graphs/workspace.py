"""What one command or one Annotator has open: its database and its models."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from a3e.errors import A3EError
from a3e.models.chat import ChatModel
from a3e.models.connect import connect
from a3e.models.model import Model
from a3e.models.server.batch import BatchRound
from a3e.settings import Settings
from a3e.store import Cache, Run


@dataclass
class Workspace:
    cache: Cache | None = None
    rerun: dict[str, Any] = field(default_factory=dict)
    """The command and parameters that `resume` would repeat."""
    resuming: Run | None = None
    chats: dict[str, ChatModel] = field(default_factory=dict)
    """The open models, by role and the name that the user gave, either of which may be empty."""
    batch: BatchRound | None = None
    """Set where requests go through batch files instead of to a model."""
    spent_on: dict[int, Counter[str]] = field(default_factory=dict)
    """What this process has paid for each run."""
    _askers: list[Model] = field(default_factory=list)
    _open: dict[tuple[str, tuple[str, ...]], ChatModel] = field(default_factory=dict)

    async def language_model(self, settings: Settings, role: str = "") -> Model:
        """Connect to a model, or load it, once however many pipelines ask it."""
        name = settings.model if isinstance(settings.model, str) else ""
        place = (name, settings.base_urls)
        if place not in self._open:
            self._open[place] = self.batch.chat(name) if self.batch else await connect(settings)
        self.chats[role + name] = self._open[place]
        self._check_unchanged(role + name)
        self._askers.append(Model(self._open[place], settings, self.cache))
        return self._askers[-1]

    def spent(self) -> Counter[str]:
        """The calls and tokens that this process has paid for."""
        return sum((model.spent for model in self._askers), Counter())

    async def close(self) -> None:
        for chat in self._open.values():
            await chat.close()

    def _check_unchanged(self, name: str) -> None:
        before = self.resuming and self.resuming.rerun["models"].get(name)
        if before and before != self.chats[name].identity:
            raise A3EError(
                f"The run was started on {before}, but this is {self.chats[name].identity}. "
                "Resume on the same model, or repeat the command to start anew with this one."
            )
