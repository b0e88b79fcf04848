"""A worker annotates whole shard files, on a model loaded once."""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from a3e.errors import A3EError
from a3e.jsontext import to_json
from a3e.schema import Annotation, Item
from a3e.settings import Settings, as_tuple
from a3e.stimuli.pairs import PairLayout
from a3e.stimuli.reading import read_records
from a3e.stimuli.records import Columns, Record
from a3e.store.jobs import Call, Result
from a3e.store.outputs import file_digest, replacing
from a3e.store.runs import Row, Run
from a3e.store.writers import write_rows

from .runner import Runner
from .shards import ShardFile, ShardManifest
from .tasks import Source, annotation_task, pair_source

log = logging.getLogger("a3e")


class ShardError(A3EError):
    """One shard cannot be done, and the others can go on."""


@dataclass(frozen=True)
class WorkerConfig:
    settings: Settings
    layout: PairLayout
    folder: Path = field(default_factory=Path.cwd)
    variables: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    """The caller's keys and addresses. All are set, lest a key go to another's server."""

    def enter_worker(self) -> None:
        for name, value in self.variables.items():
            os.environ.pop(name, None)
            os.environ.update({name: value} if value else {})
        with suppress(OSError):  # Only relative names of models and prompts need it.
            os.chdir(self.folder)


class Worker:
    """Annotates whole shards on a model loaded once. A shard is a run in a database in memory."""

    def __init__(self, config: WorkerConfig) -> None:
        self._layout, self._is_fresh = config.layout, config.settings.fresh
        settings = replace(config.settings, db=None, fresh=False, progress=False)
        self.runner = Runner(settings, Call("annotate", {}))
        self._task = annotation_task(self.runner.models, settings)

    def annotate(self, shard: ShardFile) -> tuple[ShardManifest, bool]:
        """The shard's manifest, and whether it was done before. Doing it twice does no harm."""
        source = pair_source(shard.input, self._layout)
        source = replace(source, records=_blaming_shard(source)).opened()
        manifest = ShardManifest(
            annotator=self._task.name,
            version=version("a3e"),
            fingerprint=self._task.fingerprint,
            recipe=json.loads(to_json(self._task.recipe)),
            input_digest=source.digest,
            columns=self._layout.columns.choices,
            layout=_options_of(self._layout),
        )
        earlier = self._earlier(shard, manifest)
        if earlier and not earlier.failed:
            return earlier, True
        try:
            if earlier:
                self._reuse(shard)
            run = self.runner.run(self._task, source)
            shard.output.parent.mkdir(parents=True, exist_ok=True)
            with replacing(shard.output) as draft:
                write_rows(run.lines, draft, shard.output.suffix, run.schema)
            _count(manifest, run, earlier).write(shard)
        finally:
            self.runner.forget()
        return manifest, False

    def _earlier(self, shard: ShardFile, ours: ShardManifest) -> ShardManifest | None:
        if not shard.output.exists() or not (theirs := ShardManifest.read(shard)):
            return None
        if theirs.output_digest != file_digest(shard.output):
            _set_aside(shard.output)
            return None
        if not (self._is_fresh or theirs.is_same_job(ours)):
            raise A3EError(
                f"{shard.output} was made with another model or other settings "
                f"({theirs.annotator}). Choose another folder with -o, or replace it with --fresh."
            )
        return theirs if theirs.input_digest == ours.input_digest and not self._is_fresh else None

    def _reuse(self, shard: ShardFile) -> None:
        """Cache the good annotations of an earlier output, so that only failures are redone."""
        source, results = pair_source(shard.input, self._layout), {}
        outputs = read_records(shard.output, Columns((("annotation",),)))
        for record, output in zip(source.records, outputs, strict=False):
            if (found := output.fields.get("annotation")) and found["status"] == "ok":
                item = source.item(Row(0, record.place, record.error, record.text))
                body = to_json(Annotation.model_validate(found).model_dump(mode="json"))
                results[self._task.key(item)] = Result(True, body)
        self.runner.cache_for(self._task).add_results(results)


def _options_of(layout: PairLayout) -> Item:
    """A column's name is in the manifest's `columns` already, but not the label after it."""
    given = asdict(layout) | {"base_column": None}
    given["target_column"] = [name for name in as_tuple(layout.target_column) if "=" in name]
    return {name: value for name, value in given.items() if value not in (None, [])}


def _blaming_shard(source: Source) -> Iterator[Record]:
    try:
        yield from source.records
    except A3EError as error:
        raise ShardError(str(error)) from error


def _set_aside(edited: Path) -> None:
    """Readers of the folder expect the shard under its own name, so the edited file moves."""
    kept = edited.with_name(f"_edited-{file_digest(edited)[:8]}-{edited.name}")
    edited.rename(kept)
    log.warning("%s has been edited since a3e wrote it, so it is kept as %s.", edited, kept.name)


def _count(manifest: ShardManifest, run: Run, earlier: ShardManifest | None) -> ShardManifest:
    summary = run.summary()
    manifest.labels = {label: n for (label,), n in run.count_by("label").items() if label}
    manifest.need_review = run.count_by("needs_review")[True,]
    manifest.failed, manifest.first_error = summary.failed, next(iter(summary.failures), None)
    manifest.renamed = sorted(run.renamed)
    manifest.usage = dict(Counter(summary.usage) + Counter(earlier.usage if earlier else {}))
    return manifest
