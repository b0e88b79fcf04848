"""Drawing labelled pairs from the corpus, in contrasts that differ only in what is to be learnt."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from random import Random
from typing import NamedTuple, Self

from a3e.schema import Label, Pair

from .corpus import Group, Mention, Sentence, Story

_POSSESSIVE = re.compile(r"(my|your|his|its|our|their)|her(?= [a-z]{4})", re.IGNORECASE)
_PRONOUN = re.compile(
    r"i|me|you|he|him|she|her|it|we|us|they|them|my|your|his|its|our|their|\w+sel(f|ves)",
    re.IGNORECASE,
)
_CASES = {"i": "I", "me": "I", "my": "I", "we": "we", "us": "we", "our": "we"}
_OWN = {"I": "my", "we": "our"}
_OBJECT = {"I": "me", "we": "us"}


class Truth(NamedTuple):
    """None where a source does not say: `is_analogy`, for one, is silent about entities."""

    entities: bool | None
    events: bool | None
    causes: bool

    @classmethod
    def of(cls, gold: Label | bool) -> Self:
        return cls(*gold.judgements) if isinstance(gold, Label) else cls(None, gold or None, gold)

    def allows(self, label: Label) -> bool:
        return all(own in (None, other) for own, other in zip(self, label.judgements, strict=True))


class Edit(NamedTuple):
    name: str
    event: int
    sentence: Sentence

    @property
    def is_swap(self) -> bool:
        return self.name.startswith("swap")

    @property
    def is_harmless(self) -> bool:
        return self.name.startswith("same")


class Example(NamedTuple):
    base: Story
    target: Story
    truth: Truth
    edits: tuple[Edit | None, Edit | None] = (None, None)
    certainty: float = 1
    """How likely it is that the causes are shared, where the truth says so."""

    @property
    def sentences(self) -> tuple[list[Sentence], list[Sentence]]:
        return _edited(self.base, self.edits[0]), _edited(self.target, self.edits[1])

    @property
    def stories(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        base, target = self.sentences
        return tuple(each.text for each in base), tuple(each.text for each in target)

    @property
    def pair(self) -> Pair:
        return Pair.of(*map(" ".join, self.stories))

    @property
    def is_aligned(self) -> bool:
        """Whether the marks say which sentences and entities correspond."""
        return self.base.plot == self.target.plot and self.base.is_marked and self.target.is_marked

    @property
    def breaks(self) -> list[Edit]:
        """The edits that spoil the analogy: those that the other story does not share."""
        real = [edit for edit in self.edits if edit and not edit.is_harmless]
        return [] if len(real) == 2 and real[0][:2] == real[1][:2] else real


Contrast = list[Example]
"""Examples that are learnt from in the same step."""


def example(base: Story, target: Story, *edits: Edit | None) -> Example:
    """Two stories of one group, with the truth that their plots, settings and edits give."""
    (one, _, fault), (other, _, other_fault) = (s.plot.partition("!") for s in (base, target))
    events: bool | None = one[0] == other[0]
    if events and (fault or other_fault):
        events = False if "topic" in (fault, other_fault) else None
    made = Example(base, target, Truth(None, None, False), (*edits, None, None)[:2])  # type: ignore[arg-type]
    causes = bool(events) and one == other and not made.breaks
    entities: bool | None = base.setting == target.setting
    if entities and made.is_aligned and base is not target and base.has_loose_cast:
        # They would teach that any two people are of a kind.
        entities = None
    return made._replace(truth=Truth(entities, events, causes))


def examples(group: Group) -> list[Example]:
    """Every two stories whose relation is known: two failed analogies may happen to match."""
    pairs = combinations(group.stories, 2)
    return [example(*each) for each in pairs if not all("!" in story.plot for story in each)]


def plot_contrast(group: Group, stranger: Story, unrelated: float, random: Random) -> Contrast:
    """A story with an analogy, and with another story or, by chance `unrelated`, a stranger."""
    known = examples(group)
    if not (analogies := [each for each in known if each.truth.causes]):
        return random.sample(known, min(2, len(known)))
    analogy = random.choice(analogies)
    story = random.choice(analogy[:2])
    if random.random() < 0.02:
        analogy = example(story, story)
    others = [e for e in known if not e.truth.causes and (e.base is story or e.target is story)]
    if not others or random.random() < unrelated:
        return [analogy, Example(story, stranger, Truth(False, False, False))]
    weights = [1 + bool(each.truth.entities) + bool(each.truth.events) for each in others]
    return [analogy, *random.choices(others, weights)]


def proverb_contrast(stories: Sequence[Story], random: Random) -> Contrast:
    """A story with one of the same proverb, and with one of another, often on its own topic."""
    story = random.choice(stories)
    any_length, on_topic = random.random() < 0.1, random.random() < 0.55
    like = [s for s in stories if any_length or _is_one_line(s) == _is_one_line(story)]
    same = [each for each in like if each.proverb == story.proverb and each is not story]
    others = [each for each in like if each.proverb != story.proverb]
    near = [each for each in others if on_topic and each.setting == story.setting]
    return [
        Example(story, other, Truth(story.setting == other.setting, shared, shared), certainty=0.75)
        for shared, choices in ((True, same), (False, near or others))
        for other in random.sample(choices, min(1, len(choices)))
    ]


def _is_one_line(story: Story) -> bool:
    return sum(len(each.text) for each in story.sentences) < 190


def edit_contrast(group: Group, random: Random) -> Contrast:
    """Two marked stories as an analogy, and the same two with one sentence broken."""
    if not (aligned := [each for each in examples(group) if each.is_aligned]):
        return []
    one, other = random.sample(random.choice(aligned)[:2], 2)
    if random.random() < 0.03:
        other = one
    elif one.setting != other.setting and one.language == "en" and random.random() < 0.2:
        other = _recast(one, other)
    breaking = [key for key in other.edits if _can_break(other, Edit(*key, other.edits[key]))]
    swaps: list[tuple[Edit | None, Edit]] = list(_invented_swaps(one, other))
    if swaps and (not breaking or random.random() < 0.12):
        shared, broken = random.choice(swaps)
    elif breaking:
        key = random.choice(breaking)
        shared = Edit(*key, one.edits[key]) if key in one.edits else None
        broken = Edit(*key, other.edits[key])
    else:
        return []
    if not broken.is_swap or random.random() < 0.5:
        one, other = _shortened(one, other, broken, random)
    harmless = [_harmless(story, random) for story in (one, other)]
    if shared and random.random() < 0.35:
        # Both stories edited alike are analogous again, so oddness alone tells nothing.
        return [example(one, other, shared, broken), example(one, other, harmless[0], broken)]
    return [example(one, other, *harmless), example(one, other, harmless[0], broken)]


def _edited(story: Story, edit: Edit | None) -> list[Sentence]:
    return [edit.sentence if edit and edit.event in s.events else s for s in story.sentences]


def _recast(story: Story, cast: Story) -> Story:
    """The story word for word, but with another's entities: the plainest kind of analogy."""
    names = {}
    for entity in {each for sentence in story.sentences for each in sentence.entities}:
        with suppress(LookupError):
            names[entity] = _name(cast.sentences, entity)

    def renamed(sentence: Sentence) -> Sentence:
        marked, end = "", 0
        for mention in sentence.mentions:
            name, clitic = sentence.name(mention), ""
            if mention.entity in names and not re.fullmatch("they|them|their|its?", name, re.I):
                name, clitic = _in_place_of(names[mention.entity], sentence.text, mention)
            marked += f"{sentence.text[end : mention.start]}[{mention.entity} {name}]{clitic}"
            end = mention.end
        return Sentence.parse(marked + sentence.text[end:], sentence.events)

    edits = {key: renamed(sentence) for key, sentence in story.edits.items()}
    return Story(story.plot, cast.setting, "en", list(map(renamed, story.sentences)), edits)


def _can_break(story: Story, edit: Edit) -> bool:
    """Two entities that swap all their mentions have only swapped names."""
    before = "".join(sentence.entities for sentence in story.sentences)
    after = "".join(sentence.entities for sentence in _edited(story, edit))
    renamed = list(map(before.index, before)) == list(map(after.index, after)) and before != after
    return not edit.is_harmless and not (edit.is_swap and renamed)


def _harmless(story: Story, random: Random) -> Edit | None:
    edits = [Edit(*key, sentence) for key, sentence in story.edits.items()]
    usable = [edit for edit in edits if edit.is_harmless and story.place_of(edit.event) is not None]
    return random.choice(usable) if usable and random.random() < 0.5 else None


def _shortened(one: Story, other: Story, edit: Edit, random: Random) -> tuple[Story, Story]:
    """Long stories cost more to learn from, so they often stop soon after the edit."""
    last = max(edit.event + random.randrange(3), 4)
    kept = [
        [s for s in story.sentences if min(s.events, default=0) <= last] for story in (one, other)
    ]
    told = [frozenset().union(*(s.events for s in sentences)) for sentences in kept]
    if told[0] != told[1] or random.random() < 0.3:
        return one, other
    return replace(one, sentences=kept[0]), replace(other, sentences=kept[1])


def _invented_swaps(one: Story, other: Story) -> Iterator[tuple[Edit, Edit]]:
    """Where both stories name two entities once each, their names can be exchanged.

    Only English is edited so, because case endings would keep the roles as they were.
    """
    written = [s.entities for (name, _), s in other.edits.items() if name.startswith("swap")]
    if not one.language == other.language == "en" or not written:
        return
    for event in sorted(frozenset().union(*(sentence.events for sentence in one.sentences))):
        for entities in combinations(sorted(set(written[0])), 2):
            with suppress(LookupError):
                yield _swap(one, event, entities), _swap(other, event, entities)


def _swap(story: Story, event: int, entities: tuple[str, str]) -> Edit:
    """Raises LookupError where exchanging the names would not alter who does what."""
    place, partner = story.place_of(event), dict([entities, entities[::-1]])
    if place is None or len((sentence := story.sentences[place]).events) > 1:
        raise LookupError
    elsewhere = "".join(each.entities for each in story.sentences if each is not sentence)
    if not all(sentence.entities.count(each) == 1 and each in elsewhere for each in entities):
        raise LookupError
    marked, end = "", 0
    for mention in sentence.mentions:
        entity, name, clitic = mention.entity, sentence.name(mention), ""
        if entity in partner:
            entity = partner[entity]
            name, clitic = _in_place_of(_name(story.sentences, entity), sentence.text, mention)
        if (between := sentence.text[end : mention.start]).strip() in ("and", "with") and end:
            raise LookupError
        marked, end = f"{marked}{between}[{entity} {name}]{clitic}", mention.end
    swapped = Sentence.parse(marked + sentence.text[end:], sentence.events)
    return Edit(f"swap {entities}", event, swapped)


def _name(sentences: Sequence[Sentence], entity: str) -> str:
    """The shortest name of an entity that needs no antecedent."""
    names = [
        s.name(mention) for s in sentences for mention in s.mentions if mention.entity == entity
    ]
    nouns = [name for name in names if not _PRONOUN.fullmatch(name)]
    name = min(nouns, key=len) if nouns else _CASES[names[0].lower()]
    return re.sub(r"^(an?|the|his|her|its|their) ", "the ", name, flags=re.IGNORECASE)


def _in_place_of(name: str, text: str, mention: Mention) -> tuple[str, str]:
    """The name in the form that its place in `text` calls for, and any `'s` after it."""
    start, clitic = mention.start, ""
    if (own := _POSSESSIVE.match(text, start)) and own.end() == mention.end:
        name, clitic = (_OWN[name], "") if name in _OWN else (name, "'s")
    elif start and not re.search(
        r"(,|\b(and|but|so|when|that|because|then)) $", text[:start], re.I
    ):
        name = _OBJECT.get(name, name)
    return name[0].upper() + name[1:] if not start else name, clitic
