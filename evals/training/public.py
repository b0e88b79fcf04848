"""The rows of ParallelPARC's silver set and of StoryAnalogy that the shipped model learns from.

The corpus lists them by hashes, so their stories stay in their authors' files.
"""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path

from a3e import stimuli
from a3e.errors import A3EError
from a3e.jsontext import digest
from a3e.schema import Pair
from a3e.stimuli import datasets

from .examples import Example, Truth

_STORYANALOGY = datasets.DATASETS["storyanalogy"].file
_PARALLELPARC = datasets.DATASETS["parallelparc"].file
_SILVER = datasets.PinnedFile(
    _PARALLELPARC.repository,
    _PARALLELPARC.commit,
    "datasets/silver_training_set/silver_set_analogies_w_challenging_distractors_w_random.csv",
    "7afe13a7ec1a077ceff93ff8de37fd82602b8fdada8af15013afe0a305a8a65f",
)
_COLUMNS = stimuli.Columns((("base",), ("source",), ("source_paragraph",)))


def read_public(listing: Path, copies: Iterable[Path] = ()) -> dict[str, list[Example]]:
    """The listed rows by source. Their stories come from `copies`, or else are downloaded."""
    with listing.open(newline="") as file:
        rows = list(csv.DictReader(file))
    if not rows:
        return {}
    files = list(copies) or [each.fetch("Or use --public.") for each in (_SILVER, _STORYANALOGY)]
    stories = {story_hash(text): text for path in files for text in _texts(path)}
    if missing := {row[side] for row in rows for side in Pair._fields} - stories.keys():
        names = " or ".join(map(str, files))
        raise A3EError(f"{len(missing):,} stories that {listing} lists are not in {names}.")
    public: dict[str, list[Example]] = {}
    for row in rows:
        public.setdefault(row["source"], []).append(_example(row, stories))
    return public


def story_hash(text: str) -> str:
    return digest("".join(filter(str.isalnum, text)))[:12]


def _texts(path: Path) -> Iterator[str]:
    """Every text in the file, whichever column or list of choices it stands in."""
    for record in stimuli.read_records(path, _COLUMNS):
        for value in record.fields.values():
            cells = value if isinstance(value, list) else [value]
            yield from (cell for cell in cells if isinstance(cell, str))


def _example(row: dict[str, str], stories: dict[str, str]) -> Example:
    truth = Truth(None, row["events"] == "1", row["causes"] == "1")
    return Example(Pair.of(stories[row["base"]], stories[row["target"]]), truth, row["group"])
