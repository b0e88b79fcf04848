"""`fit`: adapt the embedded model to gold labels, corrections or a language model's annotations."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Unpack

from .errors import A3EError, RowError
from .evals.annotation.comparison import is_embedded
from .evals.annotation.inputs import Input, Inputs, open_inputs, several
from .jsontext import printable
from .models.embedded.fitted import pair_hash
from .schema import Pair
from .settings import PathLike
from .stimuli.labels import Gold, has_model_label, label_in
from .stimuli.pairs import LayoutOptions, PairLayout, split_sentences
from .stimuli.records import Record
from .store.jobs import Call
from .store.outputs import Outputs, open_outputs

if TYPE_CHECKING:
    from .evals.training.fitting import Metrics

log = logging.getLogger("a3e")

_SKIPPED_SHOWN = 3


@dataclass(frozen=True)
class FitSummary:
    """What fitting gained, cross-validated and split by base story. `str()` gives it as text.

    Attributes:
        pairs: How many different pairs the model was fitted to.
        skipped: How many rows could not be used.
        self_labelled: How many of the labels the embedded model had given itself.
        scored: How many pairs the figures count: those that the starting model had not seen.
        before: The starting model's `accuracy`, the share of pairs that it is `sure` of, and its
            `sure_accuracy` on those. None where too few pairs are new to it.
        after: The same for the fitted model.
        output: The file that was written.
    """

    pairs: int
    skipped: int
    self_labelled: int
    scored: int
    before: Metrics | None
    after: Metrics | None
    output: Path | None

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        if not (self.before and self.after):
            yield "Accuracy is not measured: the model had learnt from all or most of these pairs."
            return
        yield f"Accuracy on {self.scored:,} pairs, cross-validated and split by base story:"
        yield from (f"  before  {_figures(self.before)}", f"  after   {_figures(self.after)}")
        if seen := self.pairs - self.scored:
            yield f"{seen:,} more pairs are not scored, because the model had learnt from them."
        if self.self_labelled:
            yield "Labels that the embedded model gave itself flatter both figures, unless checked."
        if self.after.accuracy <= self.before.accuracy:
            yield "Fitting did not raise the accuracy on these labels."


def _figures(metrics: Metrics) -> str:
    if metrics.sure_accuracy is None:
        return f"{metrics.accuracy:.3f}  (all need review)"
    sure = f"{metrics.sure:.0%} need no review, and {metrics.sure_accuracy:.0%} of those are right"
    return f"{metrics.accuracy:.3f}  ({sure})"


class _Example(NamedTuple):
    pair: Pair
    label: Gold
    origin: str
    annotator: str | None
    """None for a gold label."""


def fit(
    data: Inputs,
    output: PathLike | None = None,
    *,
    embedded: PathLike | None = None,
    db: PathLike | None = None,
    progress: bool = False,
    **options: Unpack[LayoutOptions],
) -> FitSummary:
    """Adapt the embedded model to labelled pairs. It needs 20, with five base stories.

    A row's label is one of the six, or yes or no for an analogy. It comes from the gold column or,
    where that is missing or blank, from the row's annotation. The `label` that `synthesize` or
    `dataset` wrote is a model's, unless it has been corrected. Of two labels for the same pair, a
    gold one wins over a model's, and otherwise the later.

    Args:
        data: A file, an iterable of mappings, a DataFrame or a Dataset; or a list of several,
            such as an annotated file and the corrections to it.
        output: The model file to write, for `embedded=`. Without it the gain is only measured.
        embedded: A fitted model to start from, in place of the shipped one.
        db: A database that records what was written.
        progress: Show progress on stderr.
        **options: See `a3e.LayoutOptions`.
    """
    call, path = Call.of("fit", locals()), Path(output) if output else None
    if path:
        (inputs := Outputs(None)).protect(*several(data), db)
        inputs.check(path)
    examples, skipped = _read(open_inputs(data, PairLayout(**options)))
    for origin, count in Counter(each.origin for each in examples).most_common():
        log.info("%s labels from %s.", f"{count:,}", printable(origin))
    if skipped:
        heading = f"{len(skipped):,} rows cannot be used:"
        log.warning("%s", "\n  ".join([heading, *map(printable, skipped[:_SKIPPED_SHOWN])]))

    from .evals.training.fitting import fit_model  # Loads torch, so bad input is refused first.

    pairs = [(each.pair, each.label) for each in examples]
    own = [each.pair for each in examples if is_embedded(each.annotator or "")]
    found = fit_model(pairs, Path(embedded) if embedded else None, progress, own)
    if path:
        with open_outputs(db, call) as outputs:
            content = found.model.to_bytes()
            path = outputs.write(path, lambda draft: draft.write_bytes(content), named=True)
    figures = found.scored, found.before, found.after
    return FitSummary(found.pairs, len(skipped), len(own), *figures, path)


def _read(inputs: list[Input]) -> tuple[list[_Example], list[str]]:
    """The labelled pairs, and the place and cause of each row that cannot be used."""
    examples: dict[int, _Example] = {}
    unusable = []
    for source in inputs:
        name = f"{source.name}, " * (len(inputs) > 1)
        has_column = not source.layout.gold_column
        for record in source.records:
            has_column = has_column or bool(source.layout.gold_name(record.fields))
            key = pair_hash(source.pair(record))
            try:
                example = _example(record, source.layout, name)
            except RowError as error:
                unusable.append((key, f"{name}{record.place}: {error}"))
                continue
            if not example.annotator or examples.get(key, example).annotator:
                examples[key] = example
        if not has_column:
            column, found = source.layout.gold_column, ", ".join(sorted(source.columns))
            raise A3EError(f"{source.name} has no column {column!r}; found {found}.")
    return list(examples.values()), [cause for key, cause in unusable if key not in examples]


def _example(record: Record, layout: PairLayout, name: str) -> _Example:
    if record.error:
        raise RowError(record.error)
    pair = layout.pair_in(record.fields)
    for story in pair:
        split_sentences(story)  # Refuses a story with too many sentences.
    fields, cell = record.fields, layout.gold_in(record.fields)
    if cell is not None and (layout.gold_column or not has_model_label(fields)):
        return _Example(pair, cell, f"{name}the column {layout.gold_name(fields)}", None)
    label, is_gold, annotation = label_in(fields, cell, is_named=False)
    if label is None and annotation:
        raise RowError("its annotation failed")
    if label is None:
        raise RowError("it has no label or annotation; name the label's column with --gold-column")
    if is_gold:
        return _Example(pair, label, f"{name}corrections of a model's labels", None)
    annotator = annotation.annotator if annotation else "a model"
    return _Example(pair, label, f"annotations by {annotator}", annotator)
