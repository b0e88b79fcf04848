"""One round of batch files: take results in, work on the rows, and write the requests that wait."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO

from a3e.errors import A3EError, PausedError
from a3e.models.chat import ChatModel
from a3e.models.server.batch import BatchRound
from a3e.settings import Settings
from a3e.store.jobs import Cache
from a3e.store.outputs import Outputs
from a3e.store.runs import Run

log = logging.getLogger("a3e")

_NEEDS_MODEL = "Batch files need --model, to name in each request, and no --base-url."


class BatchFiles:
    """A runner's only way to its language models, where the settings name batch files."""

    def __init__(self, settings: Settings, cache: Cache, outputs: Outputs) -> None:
        if not settings.db:
            raise A3EError("Batch files need a database, which keeps the replies between rounds.")
        self._settings, self._outputs = settings, outputs
        self._round = BatchRound(cache)
        self._has_model = False
        if settings.batch_out:
            outputs.check(settings.batch_out)

    def chat(self, settings: Settings) -> ChatModel:
        if not isinstance(settings.model, str) or settings.base_urls:
            raise A3EError(_NEEDS_MODEL)
        self._has_model = True
        return self._round.chat(settings)

    def serving(self, cache: Cache) -> Cache:
        """A model's cache, as the rounds need it."""
        shared = self._round.cache
        self._round.cache = replace(shared, oldest=max(shared.oldest, cache.oldest))
        return replace(shared, oldest=cache.oldest)

    def round(self, work: Callable[[], list[Run]]) -> list[Run]:
        """Pause unless the work finds every reply that it needs. A row that waits stays pending."""
        if not self._has_model:
            raise A3EError(_NEEDS_MODEL)
        self._take_in(work)
        with ExitStack() as stack:
            parts: list[IO[bytes]] = []

            def open_part(number: int) -> IO[bytes]:
                parts.append(stack.enter_context(tempfile.TemporaryFile()))
                return parts[-1]

            self._round.begin(open_part if self._settings.batch_out else None)
            runs = work()
            files = self._write(self._settings.batch_out, parts) if self._settings.batch_out else []
        if self._round.waiting:
            for run in runs:
                run.update(state="done" if run.is_finished else "paused")
            raise self._paused(files)
        return runs

    def _take_in(self, work: Callable[[], object]) -> None:
        if self._settings.resume:
            # It has had its results. A first pass finds the replies that failed, to ask anew.
            self._round.begin(None)
            work()
            self._round.cache.forget_failures()
            return
        for path in self._settings.batch_in:
            counts = self._round.take_in(path)
            log.info("Read %s: %s.", path, ", ".join(f"{n:,} {kind}" for kind, n in counts.items()))

    def _write(self, first: Path, parts: Sequence[IO[bytes]]) -> list[Path]:
        """Files of earlier rounds that get no requests are emptied, so none is paid for twice."""
        written = []
        for number in count(1):
            path = first.with_stem(f"{first.stem}.{number}") if number > 1 else first
            if number <= len(parts):
                fill = partial(_copy, parts[number - 1])
                written.append(self._outputs.write(path, fill, named=number == 1))
            elif number == 1 or self._outputs.wrote(path):
                self._outputs.write(path, Path.touch, named=True)
            else:
                break
        return written

    def _paused(self, files: Sequence[Path]) -> PausedError:
        (model, keys), *others = self._round.waiting.items()
        asked = f"{len(keys):,} request{'s' * (len(keys) > 1)} to {model}"
        if not files:
            error = PausedError(f"there is no reply yet to {asked}.")
            error.add_note("Repeat the command with --batch-out FILE to write them.")
            return error
        later = f" Those to {', '.join(name for name, _ in others)} come later." if others else ""
        error = PausedError(f"wrote {asked} in {', '.join(map(str, files))}.{later}")
        error.add_note(
            "Run the batch, then repeat the command with --batch-in for its results and any "
            "error file."
        )
        return error


def _copy(part: IO[bytes], draft: Path) -> None:
    part.seek(0)
    with draft.open("wb") as file:
        shutil.copyfileobj(part, file)
