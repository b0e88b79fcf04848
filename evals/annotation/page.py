"""The report and review page: the figures as HTML, and the pairs as data for its script."""

import difflib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from a3e.errors import RowError
from a3e.jsontext import digest
from a3e.nodes.filtering import ANALOGIES, FilterRule
from a3e.schema import Annotation, Label
from a3e.stimuli.pairs import split_sentences

from .. import pages
from . import plots
from .comparison import Comparison, Prediction, Sample, SampledRow, class_name
from .metrics import answers_of
from .scores import Scores
from .summary import label_table, overview_tables
from .threshold import curve_of

_FILES = Path(__file__).with_name("review")
_SCRIPTS = ("marks.js", "cards.js", "audit.js", "filters.js", "page.js")
_UNLISTED_DIGITS = 10


def report_page(
    title: str,
    comparison: Comparison,
    scores: Sequence[Scores],
    notes: Sequence[str],
    rule: FilterRule,
) -> str:
    """`rule` has the labels for which precision is drawn against yield."""
    sample = comparison.sample
    assert sample
    data = _data(comparison, sample)
    body = pages.fill(
        _FILES / "page.html",
        summary=None if sample.blind else _summary(comparison, scores, notes, rule),
        total=max(own.counts.total() for own in comparison.predictions),
        data=data,
        labels=list(Label),
        sample=sample,
    )
    return pages.render_page(
        f"{'Blind audit' if sample.blind else 'Analogy report'}: {title}",
        body,
        data=data,
        styles=[_FILES / "page.css"],
        scripts=[_FILES / script for script in _SCRIPTS],
    )


def _summary(
    comparison: Comparison, scores: Sequence[Scores], notes: Sequence[str], rule: FilterRule
) -> dict[str, Any]:
    golds = Counter(str(c.gold) for c in comparison.cases.values() if isinstance(c.gold, Label))
    counts = {"gold": golds} | {own.name: own.counts for own in comparison.predictions}
    details = {}
    for own, predictions in zip(scores, comparison.predictions, strict=False):
        if own.pairs:
            parts = details[own.annotator] = [plots.confusion(own), label_table(own).html()]
            parts += [plots.calibration(own.calibration)] if own.calibration else []
            if curve := curve_of(answers_of(comparison, predictions).values(), rule):
                parts.append(plots.precision_by_yield(curve, own.threshold, rule.wanted))
    return {
        "notes": notes,
        "tables": [table.html() for table in overview_tables(scores)] if scores else [],
        "distribution": plots.distribution({name: own for name, own in counts.items() if own}),
        "details": details,
    }


def _data(comparison: Comparison, sample: Sample) -> dict[str, Any]:
    """A blind page gets the stories of the audit, and nothing else about them."""
    first, stories = comparison.predictions[0], _Stories()
    listed, audited = sample.listed(), [] if first.missing_model else sample.audited()
    shown = {rows[0].key: rows for rows in listed}
    shown |= {row.key: [row] for row in audited if row.key not in shown}
    places = {key: place for place, key in enumerate(shown)}
    pairs = [stories.pair(rows[0]) for rows in shown.values()]
    data = {
        "labels": [
            {"name": label, "analogy": label.is_analogy, "colour": plots.COLOURS[label]}
            for label in Label
        ],
        "auditKey": first.audit_key,
        # Release 0.1.0's pages kept their marks under this key, by their places in `pairs`.
        "oldKey": digest([rows[0].pair for rows in shown.values()]),
        "stories": stories.pieces,
        "pairs": pairs,
        "listed": list(range(len(listed))),
        "audited": [places[row.key] for row in audited],
    }
    if sample.blind:
        return data
    for pair, rows in zip(pairs, shown.values(), strict=True):
        pair |= _verdicts(comparison, rows, *(stories.pieces[pair[s]] for s in ("base", "target")))
    unlisted = comparison.pair_counts.keys() - {hashed for hashed, _ in shown}
    return data | {
        "annotators": [own.name for own in comparison.predictions],
        "labelCounts": first.unseen_counts,
        "unlisted": " ".join(_name(hashed)[:_UNLISTED_DIGITS] for hashed in sorted(unlisted)),
    }


class _Stories:
    """Each story is held once, as its sentences with the space that follows them."""

    def __init__(self) -> None:
        self.pieces: list[list[str]] = []
        self._numbers: dict[str, int] = {}

    def pair(self, row: SampledRow) -> dict[str, Any]:
        for story in row.pair:
            if story not in self._numbers:
                self._numbers[story] = len(self.pieces)
                self.pieces.append(_pieces(story))
        base, target = map(self._numbers.get, row.pair)
        return {"key": _name(row.key[0]), "base": base, "target": target}


def _name(hashed: int) -> str:
    return f"{hashed:015x}"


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


def _verdicts(
    comparison: Comparison, rows: Sequence[SampledRow], bases: list[str], targets: list[str]
) -> dict[str, Any]:
    case = rows[0].case
    gold = comparison.cases.get(rows[0].key, case).gold
    answers = {
        row.column: _answer(Annotation.model_validate_json(row.annotation), bases, targets)
        for row in rows
        if row.annotation
    }
    return {
        # As text, because a script would round a long number.
        "id": None if case.id is None else str(case.id),
        "place": case.place,
        "gold": None if gold is None else class_name(gold, isinstance(gold, bool)),
        "answers": list(map(answers.get, range(len(comparison.predictions)))),
    }


def _answer(annotation: Annotation, bases: list[str], targets: list[str]) -> dict[str, Any]:
    base, target = _Sentences(bases), _Sentences(targets)
    answer = {
        "label": annotation.label or annotation.status,
        "by": annotation.annotator,
        "score": FilterRule(ANALOGIES).score_of(Prediction.of(annotation)._asdict()),
        "confidence": annotation.confidence and round(annotation.confidence, 2),
        "review": annotation.needs_review or None,
        "reason": annotation.error or annotation.reason,
        "entities": [f"{each.base} ~ {each.target}" for each in annotation.entities] or None,
        "links": [
            [
                base.find(link.base, [link.base_number or 0]),
                target.find(link.target, link.target_numbers),
                link.verdict,
                link.reason,
            ]
            for link in annotation.mapping
        ],
    }
    return {name: value for name, value in answer.items() if value is not None}


class _Sentences:
    """Finds the sentences of one story that an annotation's links mean, counting from 0."""

    def __init__(self, pieces: list[str]) -> None:
        self._texts, self._uses = [piece.strip() for piece in pieces], Counter[int]()

    def find(self, text: str | None, numbers: list[int]) -> list[int]:
        """Links without numbers that fit take the copies of a repeated sentence in turn."""
        if not text:
            return []
        found = [number - 1 for number in numbers]
        if not found or not all(
            0 <= at < len(self._texts) and self._texts[at] in text for at in found
        ):
            found = sorted(map(self._least_used, self._meant_by(text)))
        self._uses.update(found)
        return found

    def _meant_by(self, text: str) -> list[str]:
        """A side may join several sentences, or be a model's loose echo of one."""
        if text in self._texts:
            return [text]
        overlapping = [each for each in dict.fromkeys(self._texts) if each in text or text in each]
        return overlapping or difflib.get_close_matches(text, self._texts, 1)

    def _least_used(self, sentence: str) -> int:
        copies = (at for at, each in enumerate(self._texts) if each == sentence)
        return min(copies, key=self._uses.__getitem__)
