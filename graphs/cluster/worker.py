"""Annotating whole shard files, with a model loaded once and no database."""

import asyncio
import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import IO

from a3e import stimuli, store
from a3e.errors import A3EError
from a3e.jsontext import to_json
from a3e.schema import Annotation, Item
from a3e.settings import Settings
from a3e.stimuli import Record

from ..annotation import annotation_pipeline
from ..runner import Runner
from ..runs import Source, pair_source
from ..streams import in_batches, overlapped
from ..workspace import Workspace
from .files import ShardFile
from .receipts import Receipt, sign_for, valid_receipt

_CONNECTION = ("A3E_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL")


@dataclass(frozen=True)
class WorkOrder:
    settings: Settings
    columns: stimuli.Columns
    folder: Path = field(default_factory=Path.cwd)
    connection: dict[str, str] = field(
        default_factory=lambda: {
            name: os.environ[name] for name in _CONNECTION if name in os.environ
        },
        repr=False,
    )

    def take_effect(self) -> None:
        """All three variables are the caller's, or one's key could go to the other's server."""
        for name in _CONNECTION:
            os.environ.pop(name, None)
        os.environ.update(self.connection)
        with suppress(OSError):  # Only relative names of models and prompts need it.
            os.chdir(self.folder)


class ShardFileError(A3EError):
    """One shard cannot be read, and the others can go on."""


class ShardWorker:
    def __init__(self, order: WorkOrder) -> None:
        self._columns = order.columns
        self._loop = asyncio.new_event_loop()
        self._workspace = Workspace()
        assembling = annotation_pipeline(self._workspace, order.settings)
        self._runner = Runner(self._loop.run_until_complete(assembling), cache=None)

    def annotate(self, shard: ShardFile) -> tuple[Receipt, bool]:
        """The shard's receipt, and whether it was finished before. Doing it twice does no harm."""
        try:
            source = pair_source(self._workspace, shard.source, self._columns)
        except A3EError as error:
            raise ShardFileError(str(error)) from error
        receipt = self._blank_receipt(source)
        earlier = valid_receipt(shard, receipt)
        if earlier and not earlier.failed:
            return earlier, True
        receipt.usage = earlier.usage if earlier else {}
        kept = _good_annotations(shard.output) if earlier else repeat(None)
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n") as spool:
            self._loop.run_until_complete(self._fill(spool, source, kept, receipt))
            _publish(shard, spool, source, receipt)
        return receipt, False

    def close(self) -> None:
        self._loop.run_until_complete(self._workspace.close())
        self._loop.close()

    def _blank_receipt(self, source: Source) -> Receipt:
        pipeline = self._runner.pipeline
        return Receipt(
            annotator=pipeline.name,
            fingerprint=pipeline.fingerprint,
            recipe=json.loads(to_json(pipeline.recipe)),
            input_digest=source.digest,
            columns=self._columns.choices,
        )

    async def _fill(
        self, spool: IO[str], source: Source, kept: Iterator[Item | None], receipt: Receipt
    ) -> None:
        pipeline, joiner = self._runner.pipeline, store.Joiner("annotation")
        spent_before = self._workspace.spent()

        async def judge(rows: list[tuple[Record, Item | None]]) -> list[tuple[Record, Item]]:
            items = [source.item(row.place, row.error, row.text) for row, old in rows if not old]
            new = iter(await self._runner.process(items))
            return [(row, old or next(new).result) for row, old in rows]

        batches = in_batches(zip(_blaming_file(source), kept, strict=False), pipeline.batch_size)
        async with aclosing(overlapped(batches, judge, pipeline.overlap)) as judged:
            async for batch in judged:
                for row, result in batch:
                    spool.write(joiner.join(row.text, to_json(result)) + "\n")
                    receipt.count(result)
        receipt.renamed = sorted(joiner.renamed)
        receipt.usage = dict(Counter(receipt.usage) + (self._workspace.spent() - spent_before))


def _blaming_file(source: Source) -> Iterator[Record]:
    try:
        yield from source.records
    except A3EError as error:
        raise ShardFileError(str(error)) from error


def _good_annotations(output: Path) -> Iterator[Item | None]:
    """For each row of an earlier output, its annotation unless that failed; then None for ever."""
    for record in stimuli.read_records(output, stimuli.Columns((("annotation",),))):
        found = record.fields.get("annotation")
        is_good = found and found["status"] == "ok"
        yield Annotation.model_validate(found).model_dump(mode="json") if is_good else None
    yield from repeat(None)


def _publish(shard: ShardFile, spool: IO[str], source: Source, receipt: Receipt) -> None:
    def lines() -> Iterator[str]:
        spool.seek(0)
        return (line.removesuffix("\n") for line in spool)

    for path in (shard.output, shard.receipt):
        path.parent.mkdir(parents=True, exist_ok=True)
    store.write_rows(lines, shard.output, source.schema)
    sign_for(shard, receipt)
