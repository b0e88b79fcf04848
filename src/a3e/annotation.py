"""`annotate` and `filter`: a whole file or table as a stored run, written to files."""

from __future__ import annotations

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, get_args

from .errors import A3EError
from .nodes.filtering import FilterRule
from .runner.runner import Runner
from .runner.tasks import Source, Task, annotation_task, pair_source
from .schema import FilterOutcome, Label
from .settings import STANDARD_STREAM, Options, Output, Settings
from .stimuli.pairs import LayoutOptions, PairLayout
from .stimuli.reading import Data, default_output, is_stream, path_of
from .store.jobs import Call
from .store.runs import Run, RunSummary

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

log = logging.getLogger("a3e")


class PairOptions(LayoutOptions, Options, total=False):
    """The options of a function that reads pairs and judges them."""


@dataclass(frozen=True, kw_only=True)
class AnnotationSummary(RunSummary):
    """A `RunSummary`, with the count of each label and the file or folder that was written."""

    annotator: str
    labels: dict[Label, int]
    need_review: int
    output: Path | None
    unread_shards: int = 0

    def lines(self) -> Iterator[str]:
        yield from (f"  {label:<18}{count:>8,}" for label, count in self.labels.items())
        advice = (
            " To send just those to a language model, add --cascade with --model or --base-url."
        )
        is_embedded = self.annotator.partition(":")[0] == "embedded"
        yield f"{self.need_review:,} need review." + advice * bool(self.need_review and is_embedded)
        yield from super().lines()
        if self.unread_shards:
            yield f"{self.unread_shards:,} shard(s) could not be read; the causes are above."


@dataclass(frozen=True, kw_only=True)
class FilterSummary(RunSummary):
    """A `RunSummary`, with the count of each outcome and the files that were written."""

    outcomes: dict[FilterOutcome, int]
    screened: int
    """How many of the rejected rows the screens turned away unjudged."""
    output: Path | None
    rejected: Path | None

    def lines(self) -> Iterator[str]:
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in self.outcomes.items())
        yield f"{sum(self.outcomes.values()):,} rows: {counts}"
        if self.screened:
            yield f"{self.screened:,} of the rejected were screened out unjudged; see --no-screens."
        if self.outcomes["undecided"]:
            yield "To settle the undecided, see --cascade, --min-score and --keep-unsure."
        yield from super().lines()


def annotate(
    data: Data,
    output: Output,
    *,
    model: str | BaseChatModel | None = None,
    shard: str | None = None,
    ray: str | None = None,
    workers: int | None = None,
    **options: Unpack[PairOptions],
) -> AnnotationSummary:
    """Label each pair of stories in `data`, and write the rows with their annotations.

    To get the annotations as objects instead, use `Annotator`.

    Args:
        data: A file, `-` for stdin, an iterable of mappings, a DataFrame or a Dataset.
        output: A file, whose extension picks the format; `-` for stdout; or True for
            `<stem>.annotated.jsonl` beside the input.
        model: As for `Annotator`. Without it or `base_url`, the embedded model judges.
        shard: `I/N` takes only the Ith of N slices, with a database and an output of its own.
        ray: The address of a Ray cluster, over which `data`, a folder of shards, is spread.
        workers: How many Ray workers there are.
        **options: See `a3e.LayoutOptions` and `a3e.Options`.
    """
    call, layout = Call.of("annotate", locals()), PairLayout.take(options)
    settings, path = Settings.of(model, **options), path_of(data)
    _check_cluster_options(path, settings, shard, ray, workers)
    if path and ray is not None:
        return _annotate_on_ray(path, output, settings, layout, ray, workers)
    source = pair_source(data, layout)
    if path and shard is not None:
        from .runner.shards import Slice

        part = Slice.parse(shard)
        source, path = part.of(source, partial(layout.read, data)), part.own(path)
        if settings.db and not settings.resume:
            settings = replace(settings, db=part.own(settings.db))
        if output and output is not True and Path(output) != STANDARD_STREAM:
            output = part.own(Path(output))
    with Runner(settings, call) as runner:
        source, files = runner.open(source), [_File.of(output, path, "annotated", Run.lines)]
        runner.outputs.check_rows(files[0].path)
        run, (written,) = _run_and_write(
            runner, annotation_task(runner.models, settings), source, files
        )
        counts = run.count_by("label", "needs_review")
        return AnnotationSummary(
            **vars(run.summary()),
            annotator=run.name,
            labels={label: counts[label, True] + counts[label, False] for label in Label},
            need_review=sum(count for (_, is_unsure), count in counts.items() if is_unsure),
            output=written,
        )


def filter(
    data: Data,
    output: Output,
    *,
    keep: str | Iterable[str],
    rejected: Output = None,
    min_score: float | None = None,
    min_confidence: float | None = None,
    keep_unsure: bool = False,
    screens: bool = True,
    model: str | BaseChatModel | None = None,
    **options: Unpack[PairOptions],
) -> FilterSummary:
    """Write the pairs in `data` that have a wanted label, with their annotations.

    To get the rows back instead, use `Annotator.filter`.

    Args:
        data: A file, `-` for stdin, an iterable of mappings, a DataFrame or a Dataset.
        output: The file of kept rows, `-` for stdout, or True for `<stem>.kept.jsonl`.
        keep: The wanted label, or several.
        rejected: The file of all other rows, with their outcomes; True for the default name.
        min_score: Keep exactly the pairs that score at least this for the wanted labels.
            `evaluate` finds the threshold for a precision.
        min_confidence: Keep the pairs whose wanted labels are together at least this probable.
        keep_unsure: Without a threshold, also keep wanted labels that need review.
        screens: Reject, unjudged, a target that is a refusal, has chat around it, explains its
            own analogy, is cut off, or copies the base.
        model: As for `Annotator`.
        **options: See `a3e.LayoutOptions` and `a3e.Options`.
    """
    call, layout = Call.of("filter", locals()), PairLayout.take(options)
    settings = Settings.of(model, **options)
    rule = FilterRule.of(settings, keep, min_confidence, keep_unsure, min_score, screens)
    path, pairs = path_of(data), pair_source(data, layout)
    if rejected is True and path and is_stream(path):
        rejected = None
    files = [
        _File.of(output, path, "kept", partial(rule.lines, kept=True)),
        _File.of(rejected, path, "rejected", partial(rule.lines, kept=False)),
    ]
    with Runner(settings, call) as runner:
        source = runner.open(replace(pairs, prepare=lambda row: rule.screened(pairs.prepare(row))))
        runner.outputs.check_rows(*(file.path for file in files))
        task = annotation_task(runner.models, settings, rule.wanted)
        run, written = _run_and_write(runner, task, source, files)
        if not rejected and (export := run.command_line("export")):
            log.info("No --rejected file was named. For those rows: %s --rejected FILE", export)
        counts = Counter(rule.decide(result.fields)[0] for _, result in run.results())
        outcomes = {outcome: counts[outcome] for outcome in get_args(FilterOutcome)}
        return FilterSummary(
            **vars(run.summary()),
            outcomes=outcomes,
            screened=run.count_by("status")["screened",],
            output=written[0],
            rejected=written[1],
        )


@dataclass(frozen=True)
class _File:
    path: Path | None
    is_named: bool
    lines: Callable[..., Iterable[str]]
    """Takes the run, and optionally `after` and `through` as `Run.lines` does."""

    @classmethod
    def of(
        cls, output: Output, source: Path | None, kind: str, lines: Callable[..., Iterable[str]]
    ) -> _File:
        if output is not True:
            return cls(Path(output) if output else None, True, lines)
        return cls(default_output(source, f".{kind}.jsonl"), False, lines)

    def other_names(self, annotator: str) -> Iterator[Path]:
        """A default name that is taken gets the annotator's."""
        if self.path and not self.is_named:
            stem, kind, _ = self.path.name.rsplit(".", 2)
            name = re.sub(r"[^\w.]+", "-", annotator).strip("-")[-80:]
            for number in count(1):
                yield self.path.with_name(
                    f"{stem}.{name}{f'-{number}' * (number > 1)}.{kind}.jsonl"
                )


def _run_and_write(
    runner: Runner, task: Task, source: Source, files: list[_File]
) -> tuple[Run, list[Path | None]]:
    """Rows go to stdout as they are judged, except between rounds of batch files."""
    is_live = not (runner.settings.batch_out or runner.settings.batch_in)

    def write(file: _File, run: Run, **positions: int) -> Path | None:
        lines, others = partial(file.lines, run, **positions), file.other_names(run.name)
        return file.path and runner.outputs.write_rows(
            file.path, lines, run.schema, named=file.is_named, other_names=others
        )

    async def print_rows(run: Run, after: int, through: int) -> None:
        for file in files:
            if file.path == STANDARD_STREAM and is_live:
                # A slow reader must not hold up the replies, which would time out.
                await asyncio.to_thread(write, file, run, after=after, through=through)

    run = runner.run(task, source, on_rows=print_rows)
    written = [
        file.path if file.path == STANDARD_STREAM and is_live else write(file, run)
        for file in files
    ]
    if written[0] and written[0] != STANDARD_STREAM:
        run.update(output=str(written[0].resolve()))
    _note_renamed(run.renamed)
    return run, written


def _note_renamed(names: Iterable[str]) -> None:
    for name in sorted(names):
        log.info("The input's own annotation field is kept as %s.", name)


def _check_cluster_options(
    path: Path | None, settings: Settings, shard: str | None, ray: str | None, workers: int | None
) -> None:
    is_on_ray, is_sliced = ray is not None, shard is not None
    if is_on_ray + is_sliced + bool(settings.batch_out or settings.batch_in) > 1:
        raise A3EError("Choose one of --ray, --shard and batch files.")
    if is_on_ray and settings.db:
        raise A3EError("--ray keeps no database; the output folder says what is done. Drop --db.")
    if workers and not is_on_ray:
        raise A3EError("--workers needs --ray. On one machine, see --concurrency.")
    if path and path.is_dir() and not is_on_ray:
        raise A3EError(f"{path} is a folder. Name a file, or use --ray for a folder of shards.")
    if (is_on_ray or is_sliced) and (not path or is_stream(path)):
        raise A3EError("Each of --shard and --ray needs a file, which it may read more than once.")


def _annotate_on_ray(
    path: Path,
    output: Output,
    settings: Settings,
    layout: PairLayout,
    ray: str,
    workers: int | None,
) -> AnnotationSummary:
    from .runner.ray_data import annotate_on_ray
    from .runner.shards import find_shards
    from .runner.worker import WorkerConfig

    if not output or (output is not True and Path(output) == STANDARD_STREAM):
        raise A3EError("With --ray, -o names a folder; the rows cannot go to stdout.")
    shards = find_shards(path, None if output is True else Path(output))
    shards[0].outputs.mkdir(exist_ok=True)
    manifests = annotate_on_ray(ray, shards, WorkerConfig(settings, layout), workers)
    if not manifests:
        raise A3EError("No shard could be read.")
    log.info("Wrote %s", shards[0].outputs)
    _note_renamed({name for each in manifests for name in each.renamed})
    labels, errors = _total(each.labels for each in manifests), [m.first_error for m in manifests]
    return AnnotationSummary(
        run=None,
        ok=labels.total(),
        failed=sum(each.failed for each in manifests),
        failures=[error for error in errors if error][:1],
        usage=dict(_total(each.usage for each in manifests)),
        calls_made=None,
        resume_command="the same command",
        annotator=manifests[0].annotator,
        labels={label: labels[label] for label in Label},
        need_review=sum(each.need_review for each in manifests),
        output=shards[0].outputs,
        unread_shards=len(shards) - len(manifests),
    )


def _total(counts: Iterable[Mapping[str, int]]) -> Counter[str]:
    return sum(map(Counter, counts), Counter[str]())
