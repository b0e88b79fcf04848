"""Reading the corpus: groups of stories, in the two formats that corpus/README.md describes."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from a3e.errors import A3EError
from a3e.jsontext import digest
from a3e.schema import clean_story
from a3e.stimuli.pairs import split_sentences

_HELD_OUT_EVERY = 16
_LOOSE_CASTS = {"marked-short", "marked-tales", "retellings", "generated"}
_MENTION = re.compile(r"\[([A-Z]) ([^][]+)\]")
_STORY = re.compile(r"> ([a-z]\d?(?:![a-z]+)?) (\d+)(?: ([a-z]{2,3}))?")
_SENTENCE = re.compile(r"(?:((?:swap|change|same)\d?) )?(\d+(?:,\d+)*) (.+)")


class Mention(NamedTuple):
    start: int
    end: int
    entity: str


class Sentence(NamedTuple):
    text: str
    events: frozenset[int] = frozenset()
    mentions: tuple[Mention, ...] = ()

    @classmethod
    def parse(cls, marked: str, events: frozenset[int]) -> "Sentence":
        text, *rest = _MENTION.split(marked)
        mentions = []
        for entity, name, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            mentions.append(Mention(len(text), len(text) + len(name), entity))
            text += name + after
        return cls(text, events, tuple(mentions))

    @property
    def entities(self) -> str:
        return "".join(mention.entity for mention in self.mentions)

    def name(self, mention: Mention) -> str:
        return self.text[mention.start : mention.end]


@dataclass
class Story:
    plot: str
    setting: str
    language: str = "en"
    sentences: list[Sentence] = field(default_factory=list)
    edits: dict[tuple[str, int], Sentence] = field(default_factory=dict)
    """Replacement sentences, by the edit's name and the event that it alters."""
    proverb: str | None = None
    """Where it was written to illustrate one."""
    has_loose_cast: bool = False
    """Whether another story of its setting may have entities that are only loosely alike."""

    @classmethod
    def of(cls, text: str, plot: str = "", setting: str = "", language: str = "en") -> "Story":
        """A story without marks."""
        sentences = split_sentences(clean_story(text, "corpus"))
        return cls(plot, setting, language, list(map(Sentence, sentences)))

    @property
    def is_marked(self) -> bool:
        return any(sentence.mentions for sentence in self.sentences)

    @property
    def text(self) -> str:
        return " ".join(sentence.text for sentence in self.sentences)

    def place_of(self, event: int) -> int | None:
        """The index of the sentence that tells `event`, unless several do or none."""
        places = [at for at, sentence in enumerate(self.sentences) if event in sentence.events]
        return places[0] if len(places) == 1 else None


class Group(NamedTuple):
    name: str
    brief: str
    stories: list[Story]
    held_out: bool


def read_corpus(folder: Path) -> list[Group]:
    """Every group, with those of the briefs that are kept for testing."""
    groups = list(_families(folder / "families.jsonl"))
    for path in sorted(folder.glob("*/*.txt")):
        groups += read_groups(path)
    proverbs = [story for each in groups if each.brief == "proverbs" for story in each.stories]
    return [each for each in groups if each.brief != "proverbs"] + list(_by_proverb(proverbs))


def _by_proverb(stories: list[Story]) -> Iterator[Group]:
    """A proverb's stories lie in many files. Some of each are held out, rather than a proverb."""
    groups = defaultdict(list)
    for story in stories:
        groups[story.proverb, _is_held_out(story.text)].append(story)
    for (proverb, held_out), own in groups.items():
        yield Group(f"proverbs: {proverb}", "proverbs", own, held_out)


def _is_held_out(name: str) -> bool:
    return int(digest(name), 16) % _HELD_OUT_EVERY == 0


def read_groups(path: Path) -> Iterator[Group]:
    brief = path.parent.name
    for block in re.split(r"^= ?", path.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
        point, *stories = re.split(r"\n(?=>)", block.strip())
        try:
            parsed = [_story(*filter(None, map(str.strip, each.split("\n")))) for each in stories]
        except (ValueError, TypeError) as error:
            raise A3EError(f"{path}, in the group {point!r}: {error}") from None
        for story in parsed:
            story.has_loose_cast = brief in _LOOSE_CASTS
            story.proverb = point if brief == "proverbs" else None
        yield Group(f"{brief}/{path.stem}: {point}", brief, parsed, _is_held_out(point))


def _story(header: str, first: str, *others: str) -> Story:
    if not (fields := _STORY.fullmatch(header)):
        raise ValueError(f"{header!r} is not the first line of a story")
    story = Story(fields[1], fields[2], fields[3] or "en")
    if not others and not _MENTION.search(first):
        return Story.of(first, story.plot, story.setting, story.language)
    for line in (first, *others):
        _add_line(story, line)
    return story


def _add_line(story: Story, line: str) -> None:
    if not (parts := _SENTENCE.fullmatch(line)):
        raise ValueError(f"{line!r} has no event number")
    edit, events = parts[1], [int(number) for number in parts[2].split(",")]
    if not edit:
        story.sentences.append(Sentence.parse(parts[3], frozenset(events) - {0}))
    elif (place := story.place_of(events[0])) is not None:
        story.edits[edit, events[0]] = Sentence.parse(parts[3], story.sentences[place].events)


def _families(path: Path) -> Iterator[Group]:
    plots = {"main": "a", "variant": "a2"}
    for family in map(json.loads, path.read_bytes().splitlines()):
        stories = [
            Story.of(story["text"], plots.get(story["plot"], chr(ord("b") + at)), story["domain"])
            for at, story in enumerate(family["stories"])
        ]
        yield Group(f"family-{family['family']}", "families", stories, family["family"] % 10 == 0)
