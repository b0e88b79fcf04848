"""The public rows that the shipped model learns from, is calibrated on, or is tested on.

The corpus lists them by hashes, so their stories stay in their authors' files.
"""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from a3e.errors import A3EError
from a3e.jsontext import digest
from a3e.stimuli.datasets import PinnedFile

from .corpus import Story
from .sampling import Contrast, Example, Truth

ARN = "arn-clear"
_PARC = "orensul/ParallelPARC", "5b88971a6ce1ba120e8bc6f78f2b2c8d623dc622"
_FILES = [
    PinnedFile(
        *_PARC,
        "datasets/silver_training_set/silver_set_analogies_w_challenging_distractors_w_random.csv",
        "7afe13a7ec1a077ceff93ff8de37fd82602b8fdada8af15013afe0a305a8a65f",
    ),
    PinnedFile(
        *_PARC,
        "datasets/gold_test_set/gold_set_analogies.csv",
        "ecfee95115b87a135eab7cb8a05e0d284623749c8681a57836623d44933687a1",
    ),
    PinnedFile(
        *_PARC,
        "datasets/gold_set_candidates_for_further_inspection.csv",
        "7bc69115c6392f85936123604b5654adf7cd24191a0e068ddb53c42bf4aee503",
    ),
    PinnedFile(
        "loginaway/StoryAnalogy",
        "32ddf0e560d2d52af55e3c43bba6ee5aebdbefc3",
        "src/data/storyanalogy_multiple_choice.json",
        "17d17bb054857084f18d3dbec0cad50f89fba44665d3f05e247e1191d0173eef",
    ),
    PinnedFile(
        "JHU-CLSP/AnaloBench",
        "bab03715cc6a3679562382b55404d569d343a11d",
        "data/stories-10.csv",
        "bfe04e2e0b720dee8aa45cb65caebf1af05c57937f34c34f20e32c3fba7b8d66",
    ),
]


class Row(NamedTuple):
    source: str
    use: str
    """train, calibration or test."""
    group: str
    example: Example


def read_public(listing: Path, copies: Sequence[Path] = ()) -> list[Row]:
    """The listed rows. Their stories come from `copies`, and any others are downloaded."""
    with listing.open(newline="") as file:
        rows = list(csv.DictReader(file))
    stories = _stories(copies)
    if _lacking(rows, stories) - {ARN}:
        stories |= _stories(each.fetch("Or use --public.") for each in _FILES)
    if lacking := _lacking(rows, stories):
        raise A3EError(
            f"{listing} lists stories of {' and '.join(sorted(lacking))} that were not found. "
            "Name a copy with --public; ARN has no address to download it from."
        )
    return [Row(row["source"], row["use"], row["group"], _example(row, stories)) for row in rows]


def public_contrasts(rows: Iterable[Row]) -> dict[str, list[Contrast]]:
    """By source, each training row that is no analogy beside one of its group that is."""
    groups, contrasts = defaultdict(list), defaultdict[str, list[Contrast]](list)
    for row in rows:
        if row.use == "train":
            groups[row.source, row.group].append(row.example)
    for (source, _), examples in groups.items():
        analogies = [each for each in examples if each.truth.causes]
        others = [each for each in examples if not each.truth.causes]
        for other in others:
            nearest = sorted(analogies, key=lambda each: each.base != other.base)
            contrasts[source].append([*nearest[:1], other])
        contrasts[source] += [] if others else [[each] for each in analogies]
    return contrasts


def story_hash(text: str) -> str:
    return digest("".join(filter(str.isalnum, text)))[:12]


def _stories(files: Iterable[Path]) -> dict[str, str]:
    return {story_hash(text): text for path in files for text in _texts(_load(path))}


def _lacking(rows: list[dict[str, str]], stories: dict[str, str]) -> set[str]:
    return {row["source"] for row in rows if not {row["base"], row["target"]} <= stories.keys()}


def _load(path: Path) -> object:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        if path.suffix == ".csv":
            return list(csv.reader(file))
        return json.load(file) if path.suffix == ".json" else list(map(json.loads, file))


def _texts(value: object) -> Iterator[str]:
    """Every text, whichever column or list of choices it stands in."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _example(row: dict[str, str], stories: dict[str, str]) -> Example:
    entities, events = ({"0": False, "1": True}.get(row[name]) for name in ("entities", "events"))
    truth = Truth(entities, events, row["causes"] == "1")
    return Example(Story.of(stories[row["base"]]), Story.of(stories[row["target"]]), truth)
