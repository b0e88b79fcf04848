"""The work of `filter`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, get_args

from a3e import graphs, stimuli, store
from a3e.jsontext import to_json
from a3e.nodes import Sieve
from a3e.schema import Fate
from a3e.settings import Settings
from a3e.store import STANDARD_STREAM

from . import _summary as summary
from ._output import check_outputs, default_output, write_run
from ._progress import run_with_progress


@dataclass
class _Sorter:
    sieve: Sieve
    joiner: store.Joiner = field(default_factory=lambda: store.Joiner("annotation"))

    def lines(self, run: store.Run, kept: bool, **positions: int) -> Iterator[str]:
        for row in run.rows.settled(**positions):
            result = row.outcome.result
            outcome, reason = self.sieve.decide(result)
            if (outcome == "kept") == kept:
                decided = to_json(result | {"outcome": outcome, "outcome_reason": reason})
                yield self.joiner.join(row.body, row.outcome.body if kept else decided)

    def counts(self, run: store.Run) -> Counter[Fate]:
        return Counter(self.sieve.decide(row.outcome.result)[0] for row in run.rows.settled())


async def filter_file(
    workspace: graphs.Workspace, settings: Settings, file: Path, options: Mapping[str, Any]
) -> int:
    sieve = Sieve.of(settings, options["keep"], options["min_confidence"], options["keep_unsure"])
    columns = stimuli.pair_columns(options["base_column"], options["target_column"])
    source = graphs.pair_source(workspace, file, columns)
    is_piped = store.is_stream(file)
    kept = options["output"] or (STANDARD_STREAM if is_piped else None)
    rejected = options["rejected"]
    check_outputs(file, settings, kept, *([rejected] if rejected or not is_piped else []))
    pipeline = await graphs.annotation_pipeline(workspace, settings, sieve.wanted)
    sorter = _Sorter(sieve)

    def stream(run: store.Run, after: int, through: int) -> None:
        if STANDARD_STREAM in (kept, rejected):
            lines = sorter.lines(run, kept == STANDARD_STREAM, after=after, through=through)
            store.print_rows(lines)

    run = await run_with_progress(workspace, pipeline, source, on_reached=stream)
    summary.say(_outcome_lines(sorter.counts(run)))
    summary.say(summary.failure_lines(run))
    summary.say(summary.token_lines(run, workspace))
    if rejected is None and is_piped:
        summary.say(summary.unwritten_lines(run))
    elif rejected != STANDARD_STREAM:
        path = rejected or default_output(file, "rejected", run)
        write_run(run, partial(sorter.lines, run, False), path)
    if kept != STANDARD_STREAM:
        write_run(run, partial(sorter.lines, run, True), kept or default_output(file, "kept", run))
    summary.say(summary.renaming_lines(sorter.joiner))
    return summary.exit_status(run)


def _outcome_lines(counts: Counter[Fate]) -> Iterator[str]:
    yield f"{counts.total():,} rows: " + ", ".join(f"{counts[f]:,} {f}" for f in get_args(Fate))
    if counts["undecided"]:
        yield "A language model can settle the undecided (--cascade); see also --keep-unsure."
