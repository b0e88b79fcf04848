"""The pairs as the page's script reads them. Each story is held once, and links are numbers."""

import difflib
from collections.abc import Sequence
from typing import Any

from a3e.errors import RowError
from a3e.schema import Annotation
from a3e.stimuli.pairs import split_sentences

from .cases import Case, class_name, outcome


class Evidence:
    def __init__(self) -> None:
        self.stories: list[list[str]] = []
        """Each as its sentences, with the space that follows them."""
        self._numbers: dict[str, int] = {}

    def pair(self, case: Case, annotations: Sequence[Annotation | None]) -> dict[str, Any]:
        base, target = map(self._story, case.pair)
        gold, name = case.gold, case.value("id")
        return {
            # As text, because a script would round a long number.
            "id": None if name is None else str(name),
            "place": case.record.place,
            "base": base,
            "target": target,
            "gold": None if gold is None else class_name(gold, isinstance(gold, bool)),
            "answers": [each and self._answer(each, base, target) for each in annotations],
        }

    def _story(self, story: str) -> int:
        if story not in self._numbers:
            self._numbers[story] = len(self.stories)
            self.stories.append(_pieces(story))
        return self._numbers[story]

    def _answer(self, annotation: Annotation, base: int, target: int) -> dict[str, Any]:
        bases, targets = self.stories[base], self.stories[target]
        answer = {
            "label": outcome(annotation),
            "confidence": annotation.confidence and round(annotation.confidence, 2),
            "review": annotation.needs_review,
            "reason": annotation.error or annotation.reason,
            "entities": [f"{each.base} ~ {each.target}" for each in annotation.entities],
            "links": [
                [_find(link.base, bases), _find(link.target, targets), link.verdict, link.reason]
                for link in annotation.mapping
            ],
        }
        return {name: value for name, value in answer.items() if value}


def _pieces(story: str) -> list[str]:
    """Cut at each sentence's start, so that the pieces join to exactly the story again."""
    try:
        sentences = split_sentences(story)
    except (RowError, UnicodeError):
        return [story]
    starts, end = [], 0
    for sentence in sentences:
        if (start := story.find(sentence, end)) >= 0:
            starts.append(start)
            end = start + len(sentence)
    cuts = [0, *starts[1:]]
    return [story[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True)]


def _find(text: str | None, pieces: list[str]) -> list[int]:
    """A side may join several sentences, or be a model's loose echo of one."""
    if not text:
        return []
    sentences = [piece.strip() for piece in pieces]
    if text in sentences:
        return [sentences.index(text)]
    overlapping = [at for at, each in enumerate(sentences) if each in text or text in each]
    return overlapping or list(map(sentences.index, difflib.get_close_matches(text, sentences, 1)))
