"""Reading a user's labelled pairs: gold labels, corrections, or a language model's annotations."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from a3e.errors import A3EError, RowError
from a3e.models.embedded.fitted import pair_hash
from a3e.schema import Label, Pair
from a3e.stimuli.labels import Gold, annotation_in
from a3e.stimuli.pairs import PairLayout, split_sentences
from a3e.stimuli.records import Record, find_column

Example = tuple[Pair, Label | bool]


class Labelled(NamedTuple):
    examples: list[Example]
    origins: Counter[str]
    """Where the labels came from."""
    skipped: list[tuple[str, str]]
    """The place and the cause of each row that cannot be used."""


def read_labelled(path: Path, layout: PairLayout) -> Labelled:
    """Of two rows with the same stories the later wins, so corrections can be appended."""
    found: dict[int, tuple[Example, str]] = {}
    names: set[str] = set()
    skipped = []
    for record in layout.read(path):
        names.update(record.fields)
        try:
            example, origin = _example(record, layout)
            found[pair_hash(example[0])] = example, origin
        except RowError as error:
            skipped.append((record.place, str(error)))
    if (gold_column := layout.gold_column) and not find_column(names, gold_column):
        raise A3EError(f"{path} has no column {gold_column!r}; found {', '.join(sorted(names))}.")
    origins = Counter(origin for _, origin in found.values())
    return Labelled([example for example, _ in found.values()], origins, skipped)


def _example(record: Record, layout: PairLayout) -> tuple[Example, str]:
    if record.error:
        raise RowError(record.error)
    pair = layout.pair_in(record.fields)
    gold, origin = _label(record, layout)
    for story in pair:
        split_sentences(story)  # Refuses a story with too many sentences.
    return (pair, gold), origin


def _label(record: Record, layout: PairLayout) -> tuple[Gold, str]:
    """A gold label outranks the row's annotation: that is how a correction is made."""
    if (gold := layout.gold_in(record.fields)) is not None:
        return gold, f"the column {layout.gold_name(record.fields)}"
    annotation = annotation_in(record.fields)
    if annotation is None:
        raise RowError("it has no label or annotation; name the label's column with --gold-column")
    if annotation.label is None:
        raise RowError("its annotation failed")
    return annotation.label, f"annotations by {annotation.annotator}"
