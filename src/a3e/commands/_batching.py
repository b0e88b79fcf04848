"""One round of batch files: take results in, and write out the requests that come next.

A round only rehearses the work on stored replies. The run itself starts when no request is
missing, so a row that merely waits is never stored as failed, nor settled on half of its votes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import click

from a3e import graphs, store
from a3e.errors import A3EError, PausedError
from a3e.models.server.batch import BatchRound
from a3e.schema import Item

from ._summary import say


def begin_round(
    workspace: graphs.Workspace, options: Mapping[str, Any], *protect: Path | None
) -> None:
    """Where the options ask for batch files, make them the workspace's only way to a model."""
    requests, results = options["batch_out"], options["batch_in"]
    if not (requests or results):
        return
    if options["base_urls"] or not (options.get("model") or options.get("models")):
        raise A3EError("Batch files need --model, to name in each request, and no --base-url.")
    if requests:
        store.check_destination(requests, protect=[*protect, *results, options["db"]])
    assert workspace.cache
    workspace.batch = BatchRound(workspace.cache)
    workspace.cache = workspace.batch.cache
    # A resumed run has had its results, and must not get the ones that failed again.
    for path in () if workspace.resuming else results:
        counts = workspace.batch.take_in(path)
        say([f"Read {path}: {', '.join(f'{n:,} {kind}' for kind, n in counts.items())}."])


async def finish_round(
    workspace: graphs.Workspace,
    pipelines: Sequence[graphs.Pipeline],
    source: Callable[[], graphs.Source],
    options: Mapping[str, Any],
) -> None:
    """Pause unless the store has every reply that the pipelines need."""
    if not (batch := workspace.batch):
        return
    requests = options["batch_out"]
    if workspace.resuming:
        await _rehearse(pipelines, source)
        batch.cache.forget_failures()
    with ExitStack() as stack:
        # The last round leaves the file empty, so that no request is paid for twice.
        draft = stack.enter_context(store.replacing(requests)) if requests else None
        batch.begin(stack.enter_context(draft.open("wb")) if draft else None)
        await _rehearse(pipelines, source)
    if batch.waiting:
        raise _paused(batch.waiting, requests)


async def _rehearse(
    pipelines: Sequence[graphs.Pipeline], source: Callable[[], graphs.Source]
) -> None:
    for pipeline in pipelines:
        runner, items = graphs.Runner(pipeline, cache=None), usable_items(source())
        while some := list(islice(items, pipeline.batch_size)):
            await runner.process(some)


def usable_items(source: graphs.Source) -> Iterator[Item]:
    if source.digest is None:
        raise A3EError("Batch rounds read the input again each time. Give a file, not a pipe.")
    items = (source.item(record.place, record.error, record.text) for record in source.records)
    return (item for item in items if "error" not in item)


def _paused(waiting: Mapping[str, set[str]], requests: Path | None) -> PausedError:
    (model, keys), *others = waiting.items()
    asked = f"{len(keys):,} request{'s' * (len(keys) > 1)} to {model}"
    meta = click.get_current_context().meta
    if not requests:
        meta["resume_hint"] = "repeat the command with --batch-out FILE to write them."
        return PausedError(f"there is no reply yet to {asked}.")
    meta["resume_hint"] = (
        "run the batch, then repeat the command with --batch-in for its results and any error file."
    )
    later = f" Those to {', '.join(name for name, _ in others)} come later." if others else ""
    return PausedError(f"wrote {asked} in {requests}.{later}")
