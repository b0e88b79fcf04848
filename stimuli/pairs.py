"""Finding the stories in a row, and making a pair for each of its targets."""

import ast
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, Self, TypedDict

import sentencex

from a3e.errors import A3EError, RowError
from a3e.schema import MAX_STORY_CHARACTERS, Pair, clean_story

from .labels import GOLD_NAMES, Gold, parse_gold
from .questions import EXPANDED, GOLD, Target, expanded, with_answers, with_fields
from .reading import Data, is_missing, read_records
from .records import Columns, Record, find_column, flattened, garbling, value_in

log = logging.getLogger("a3e")

MAX_SENTENCES = 500
_USUAL_NAMES = (
    ("base", "target"),
    ("source", "target"),
    ("story_a", "story_b"),
    ("s1", "s2"),
    ("source_paragraph", "target_paragraph"),
)
_NO_STORY = re.compile(
    r"\W*(nan|nat|na|n/a|null|nil|none( written)?|undefined|missing|tbd|todo|deleted|removed)?\W*"
    r"|#[\w/]+[!?]|Err:\d+",
    re.IGNORECASE,
)
"""What programs and people put in a cell that has no value."""


class LayoutOptions(TypedDict, total=False):
    """Where a file or table has its stories and its gold labels.

    Attributes:
        base_column: The column of the base story, if it has none of the usual names. `a.b` is
            the field b inside a.
        target_column: The same for the target story. Several names, or the name of a column of
            lists, give a pair for each target. `NAME=LABEL` makes LABEL that column's gold,
            as does a mapping from names to labels.
        answer_column: The column that says which target is the analogy: by its number, its
            letter, its text or the name of its column.
        answers_from: 0 or 1, the number of the first target, where the answers leave that open.
        gold_column: The column of the gold label, if it has none of the usual names.
        gold_at_least: Reads a numeric gold column as yes where it is at least this, else no.
        encoding: The encoding of a text file. Without it JSON is UTF-8 and a table's is guessed.
    """

    base_column: str | None
    target_column: str | Sequence[str] | Mapping[str, str | bool] | None
    answer_column: str | None
    answers_from: int | None
    gold_column: str | None
    gold_at_least: float | None
    encoding: str | None


@dataclass(frozen=True)
class PairLayout:
    """Reads pairs as `LayoutOptions` describe them."""

    base_column: str | None = None
    target_column: str | Sequence[str] | Mapping[str, str | bool] | None = None
    answer_column: str | None = None
    answers_from: int | None = None
    gold_column: str | None = None
    gold_at_least: float | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.base_column in self._targets:
            raise A3EError(f"The base and target columns are both {self.base_column!r}.")
        if self._is_labelled + bool(self.answer_column) + bool(self.gold_column) > 1:
            raise A3EError(
                "Give the gold in one way: --target-column NAME=LABEL, --answer-column "
                "or --gold-column."
            )
        if self.gold_at_least is not None and not self.gold_column:
            raise A3EError("--gold-at-least needs --gold-column, to name the column of numbers.")
        if self.answers_from not in ((None, 0, 1) if self.answer_column else (None,)):
            raise A3EError("--answers-from is 0 or 1, and needs --answer-column.")

    @classmethod
    def take(cls, options: Any) -> Self:
        """Remove the layout's options from a function's `**options`, and leave the others."""
        return cls(**{name: options.pop(name, None) for name in LayoutOptions.__annotations__})

    @cached_property
    def columns(self) -> Columns:
        """The columns of the stories: the base, then each target."""
        choices = (
            (self.base_column or base, *(self._targets or [target]))
            for base, target in _USUAL_NAMES
        )
        hint = "Name them with --base-column and --target-column."
        if any("=" in name for name in self._targets):
            hint = "In NAME=LABEL, the label is yes, no or one of the six."
        if any("," in name for name in self._targets):
            hint = "For several targets, repeat --target-column."
        return Columns(tuple(dict.fromkeys(choices)), hint, nested=True)

    def read(self, data: Data) -> Iterator[Record]:
        """A record for each pair, with the gold that the options define as `ground_truth`.

        A row with several targets gives a record for each, with the fields `base`, `target`,
        `target_column`, `target_number` and `question`. Other rows keep their form.
        """
        records = self._without_definitions(read_records(data, self._needed, self.encoding))
        if not (self._targets or self.answer_column or self.gold_column):
            return records
        questions = self._questions(records)
        if self.answer_column:
            questions = with_answers(questions, self.answer_column, self.answers_from)
        return self._pairs(questions)

    def pair_in(self, fields: Mapping[str, Any]) -> Pair:
        """The stories of a record, or of any row that has one target. Raises RowError."""
        if len(stories := self.stories_in(fields)) > 2:
            raise RowError("it has several targets; a3e.annotate gives a row for each")
        return Pair(story_of(stories[0], "base"), story_of(stories[1], "target"))

    def stories_in(self, fields: Mapping[str, Any]) -> list[Any]:
        """The base and the targets as the row has them, unchecked. Raises RowError."""
        if self._is_expanded(fields):
            return [fields["base"], fields["target"]]
        if stories := self.columns.pick(fields):
            return list(stories.values())
        raise RowError(self.columns.not_found(flattened(fields)))

    def gold_name(self, fields: Mapping[str, Any]) -> str | None:
        """The column that `gold_in` reads, as the row spells it."""
        if self.gold_column:
            return next(iter(Columns(((self.gold_column,),)).pick(fields)), None)
        return find_column(fields, *GOLD_NAMES)

    def gold_in(self, fields: Mapping[str, Any]) -> Gold | None:
        """A record's gold, or None where it has none. Raises RowError if it is unreadable."""
        return parse_gold(self._gold_cell(fields), self.gold_at_least)

    @cached_property
    def _targets(self) -> dict[str, Gold | None]:
        """Each named column, with the gold that it was given."""
        given = self.target_column or ()
        if isinstance(given, Mapping):
            given = [f"{name}={label}" for name, label in given.items()]
        given = [given] if isinstance(given, str) else given
        if len(targets := dict(map(_name_and_gold, given))) < len(given):
            raise A3EError("A target column is named twice.")
        return targets

    @property
    def _is_labelled(self) -> bool:
        return any(gold is not None for gold in self._targets.values())

    @cached_property
    def _needed(self) -> Columns:
        """An output of the same options is read too."""
        answer = (self.answer_column,) if self.answer_column else ()
        choices = self.columns.choices + (EXPANDED,) * bool(self._targets)
        needed = (each + answer * (self.answer_column not in each) for each in choices)
        return Columns(tuple(needed), self.columns.hint, nested=True)

    def _is_expanded(self, fields: Mapping[str, Any]) -> bool:
        if "target_column" not in fields or not all(name in fields for name in EXPANDED):
            return False
        return not self._targets or bool(self._named(str(fields["target_column"])))

    def _named(self, column: str) -> str | None:
        """The option's spelling of a target column."""
        return find_column(self._targets, column, column.rpartition(".")[2])

    def _gold_cell(self, fields: Mapping[str, Any]) -> Any:
        """A list has the gold of each target."""
        name = self.gold_name(fields)
        cell = name and (fields[name] if name in fields else value_in(fields, name))
        if "target_number" in fields and isinstance(each := _unpacked(cell), list):
            return {str(n): gold for n, gold in enumerate(each, 1)}.get(
                str(fields["target_number"]), cell
            )
        return cell

    def _without_definitions(self, records: Iterator[Record]) -> Iterator[Record]:
        """A row under the header that describes the columns has no id, and a title for a base."""
        head = list(islice(records, 1))
        if self._base_words(head) in (1, 2, 3) and not _has_id(head[0]):
            head += islice(records, 1)
            if self._base_words(head[1:]) > 10 and _has_id(head[1]):
                log.warning("Left out %s, which describes the columns.", head.pop(0).place)
        if not (self._targets or self.answer_column):
            _note_listed_target(self.columns.pick(head[0].fields))
        yield from chain(head, records)

    def _base_words(self, records: list[Record]) -> int:
        """0 for a short sentence, which is no title."""
        base = next(iter(self.columns.pick(records[0].fields).values()), "") if records else ""
        words = base.split() if isinstance(base, str) else []
        return 0 if len(words) <= 3 and not str(base).strip()[-1:].isalpha() else len(words)

    def _questions(self, records: Iterator[Record]) -> Iterator[list[Record]]:
        for number, record in enumerate(records, 1):
            if record.error or self._is_expanded(record.fields):
                yield [record]
            else:
                yield self._split(record, number)

    def _split(self, record: Record, number: int) -> list[Record]:
        fields = record.fields
        stories = self.columns.pick(fields) or self._with_absent_targets(fields)
        if not stories:
            return [record]
        (_, base), *cells = stories.items()
        targets = [Target(name, each) for name, cell in cells for each in self._listed(cell, base)]
        is_question = len(cells) > 1 or [each.story for each in targets] != [cells[0][1]]
        is_renamed = self.gold_column and tuple(stories) not in _USUAL_NAMES and self._targets
        if not (is_question or is_renamed or self._is_labelled):
            return [record]
        targets = targets or [Target(cells[0][0], None)]
        pairs = expanded(record, stories, targets, number if is_question else None)
        is_defined = self.gold_column or self.answer_column or self._is_labelled
        cell = None if is_defined else _unpacked(self._gold_cell(fields))
        if len(pairs) > 1 and cell is not None and not isinstance(cell, list):
            # One label beside several targets may as well be the number of the right one.
            return [with_fields(pair, {GOLD: None}) for pair in pairs]
        return pairs

    def _with_absent_targets(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """A row of JSON may leave out some of several targets."""
        absent = [name for name in self._targets if not Columns(((name,),)).pick(fields)]
        is_partial = len(absent) < len(self._targets)
        return self.columns.pick({**fields, **dict.fromkeys(absent)}) if is_partial else {}

    def _listed(self, cell: Any, base: Any) -> list[Any]:
        """A list holds targets, unless the base shows that stories are lists of sentences."""
        if not isinstance(items := _unpacked(cell), list):
            return [cell]
        has_choices = self.answer_column and len(self._targets) < 2
        are_stories = self._targets and not isinstance(_unpacked(base), list)
        is_nested = any(isinstance(item, list) for item in items)
        return items if has_choices or are_stories or is_nested else [cell]

    def _pairs(self, questions: Iterator[list[Record]]) -> Iterator[Record]:
        blanks: list[str] = []
        for records in questions:
            written = [r for r in records if len(records) == 1 or not _is_blank(r.fields["target"])]
            blanks += [records[0].place] * (len(records) - len(written) if written else 0)
            yield from map(self._with_gold, written or records[:1])
        if blanks:
            log.warning(
                "Left out %d target(s) with no story, the first at %s.", len(blanks), blanks[0]
            )

    def _with_gold(self, record: Record) -> Record:
        fields = record.fields
        if record.error or self.answer_column:
            return record
        if self._is_labelled:
            name = self._named(str(fields.get("target_column")))
            return with_fields(record, {GOLD: self._targets.get(name or "")})
        usual, gold = find_column(fields, *GOLD_NAMES), self._gold_cell(fields)
        is_in_place = usual and gold is fields[usual] and self.gold_at_least is None
        if is_in_place or self.gold_name(fields) is None:
            return record
        with suppress(RowError):  # Whoever scores the row reports it.
            gold = parse_gold(gold, self.gold_at_least)
        return with_fields(record, {GOLD: gold})


def story_of(value: Any, name: str) -> str:
    """A cell as a story, with even spacing. Raises RowError where it holds none."""
    story = clean_story(None if is_missing(value) else _unpacked(value), name)
    if len(story) < 20 and _NO_STORY.fullmatch(story):
        raise RowError(f"the {name} story is missing: its cell says {story!r}")
    # Evening out the spaces would hide some of the signs.
    if sign := garbling(value if isinstance(value, str) else story):
        raise RowError(f"the {name} story is garbled: {sign}; save it again from the original")
    return story


def split_sentences(story: str) -> list[str]:
    # The English rules know abbreviations, and end sentences at every script's full stop.
    sentences = [text for piece in sentencex.segment("en", story) if (text := piece.strip())]
    if len(sentences) > MAX_SENTENCES:
        raise RowError(f"a story has {len(sentences):,} sentences; the limit is {MAX_SENTENCES}")
    return sentences


def _name_and_gold(option: str) -> tuple[str, Gold | None]:
    name, _, label = option.rpartition("=")
    with suppress(RowError):
        if name and (gold := parse_gold(label)) is not None:
            return name, gold
    return option, None


def _unpacked(cell: Any) -> Any:
    """A table holds a list as text, in the notation of JSON or of Python."""
    is_list = isinstance(cell, str) and cell[:1] == "[" and cell[-1:] == "]"
    if is_list and len(cell) < 20 * MAX_STORY_CHARACTERS:
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell)
    return cell


def _is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_NO_STORY.fullmatch(cell.strip()[:40])) and len(cell.strip()) < 20
    return not cell or cell != cell


def _note_listed_target(stories: dict[str, Any]) -> None:
    if [isinstance(_unpacked(each), list) for each in stories.values()] == [False, True]:
        log.warning(
            "Each list in %(name)r is read as the sentences of one story. "
            "If it holds several targets, pass --target-column %(name)s.",
            {"name": list(stories)[1]},
        )


def _has_id(record: Record) -> bool:
    return next(iter(record.fields.values()), None) not in (None, "")
