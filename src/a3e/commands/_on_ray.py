"""The work of `annotate --ray`."""

import signal
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

from a3e import stimuli
from a3e.errors import A3EError, PausedError
from a3e.graphs import cluster
from a3e.settings import Settings
from a3e.store import STANDARD_STREAM

from . import CANNOT_RUN, SOME_FAILED
from ._summary import count_lines, say


def annotate_shards(
    settings: Settings, file: Path, output: Path | None, options: Mapping[str, Any]
) -> int:
    if output == STANDARD_STREAM:
        raise A3EError("With --ray, -o names a folder; the rows cannot go to stdout.")
    shards = cluster.find_shards(file, output)
    shards[0].outputs.mkdir(exist_ok=True)
    columns = stimuli.pair_columns(options["base_column"], options["target_column"])
    receipts = list(_finish(shards, cluster.WorkOrder(settings, columns), options))
    if not receipts:
        return CANNOT_RUN
    if len({receipt.fingerprint for receipt in receipts}) > 1:
        raise A3EError("The nodes have different models or versions of a3e; see the receipts.")
    say(_summary_lines(receipts, len(shards)))
    say([f"Wrote {shards[0].outputs}"])
    is_whole = len(receipts) == len(shards) and not any(each.failed for each in receipts)
    return 0 if is_whole else SOME_FAILED


def _finish(
    shards: list[cluster.ShardFile], order: cluster.WorkOrder, options: Mapping[str, Any]
) -> Iterator[cluster.Receipt]:
    signal.signal(signal.SIGTERM, _pause)
    finishing = cluster.annotate_on_ray(options["ray"], shards, order, options["workers"])
    for number, (shard, done) in enumerate(finishing, 1):
        if isinstance(done, Exception):
            news = f"cannot be read: {done}"
        else:
            receipt, was_done = done
            rows = sum(receipt.labels.values()) + receipt.failed
            news = f"{rows:,} rows{', already done' * was_done}"
            yield receipt
        say([f"{number}/{len(shards)} {shard.name}: {news}"])


def _pause(*_: object) -> NoReturn:
    raise PausedError("the process was asked to stop.")


def _summary_lines(receipts: list[cluster.Receipt], shards: int) -> Iterator[str]:
    labels = sum((Counter(receipt.labels) for receipt in receipts), Counter[str]())
    yield from count_lines(labels)
    yield f"{sum(receipt.need_review for receipt in receipts):,} need review."
    if failed := sum(receipt.failed for receipt in receipts):
        error = next(receipt.first_error for receipt in receipts if receipt.failed)
        yield f"{failed:,} failed, such as {error!r}. Repeat the command to try them again."
    if unread := shards - len(receipts):
        yield f"{unread:,} shard(s) could not be read; the causes are above."
    for name in sorted({name for receipt in receipts for name in receipt.renamed}):
        yield f"The input's own annotation field is kept as {name}."
