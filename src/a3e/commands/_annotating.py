"""The work of `annotate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from a3e import graphs, stimuli, store
from a3e.settings import Settings
from a3e.store import STANDARD_STREAM

from . import _summary as summary
from ._batching import begin_round, finish_round
from ._output import check_outputs, default_output, write_run
from ._progress import run_with_progress


async def annotate_file(
    workspace: graphs.Workspace,
    settings: Settings,
    file: Path,
    output: Path | None,
    options: Mapping[str, Any],
) -> int:
    columns = stimuli.pair_columns(options["base_column"], options["target_column"])
    source, namesake = graphs.pair_source(workspace, file, columns), file
    if options["shard"]:
        shard = graphs.cluster.Shard.parse(options["shard"])
        source, namesake = shard.of(source, columns), shard.own(file)
    output = output or (STANDARD_STREAM if store.is_stream(file) else None)
    check_outputs(file, settings, output)
    begin_round(workspace, options, file, output)
    pipeline = await graphs.annotation_pipeline(workspace, settings)
    await finish_round(
        workspace, [pipeline], lambda: graphs.pair_source(workspace, file, columns), options
    )
    joiner = store.Joiner("annotation")

    def stream(run: store.Run, after: int, through: int) -> None:
        if output == STANDARD_STREAM:
            store.print_rows(joiner.lines(run, after=after, through=through))

    run = await run_with_progress(workspace, pipeline, source, on_reached=stream)
    summary.say(summary.label_lines(run))
    summary.say(summary.failure_lines(run))
    summary.say(summary.token_lines(run, workspace))
    if output != STANDARD_STREAM:
        output = output or default_output(namesake, "annotated", run)
        write_run(run, lambda: joiner.lines(run), output)
    summary.say(summary.renaming_lines(joiner))
    return summary.exit_status(run)
