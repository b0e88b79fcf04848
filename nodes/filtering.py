"""The quality filter's rule: which annotated rows to keep."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from a3e.errors import A3EError
from a3e.jsontext import to_json
from a3e.schema import Annotation, FilterOutcome, Item, Label
from a3e.settings import Settings
from a3e.store.runs import Run

ANALOGIES = frozenset((Label.LITERALLY_SIMILAR, Label.TRUE_ANALOGY))
RULED_OUT = 0.02
"""Below this probability for all wanted labels together, a pair clearly has none of them."""
SURE = 0.9
"""From this probability for several wanted labels together, it is no matter which one is right."""


def rules_out(result: Item, wanted: Collection[Label], bound: float = RULED_OUT) -> bool:
    return bool(result["probabilities"]) and _probability(result, wanted) < bound


def _probability(result: Item, wanted: Collection[Label]) -> float:
    return round(float(sum(result["probabilities"].get(label) or 0 for label in wanted)), 6)


@dataclass(frozen=True)
class FilterRule:
    """A threshold, where there is one, takes the place of the annotator's `needs_review`."""

    wanted: frozenset[Label]
    min_confidence: float | None = None
    keep_unsure: bool = False
    min_score: float | None = None
    screens: bool = True

    @classmethod
    def of(
        cls,
        settings: Settings,
        keep: str | Iterable[str],
        min_confidence: float | None = None,
        keep_unsure: bool = False,
        min_score: float | None = None,
        screens: bool = True,
    ) -> Self:
        """From the user's options, which must make sense for the annotator in `settings`."""
        lists = [keep] if isinstance(keep, str) else keep
        wanted = frozenset(Label.parse(name) for names in lists for name in names.split(","))
        if not wanted:
            raise A3EError(f"Name a label to keep: {', '.join(Label)}.")
        _check_thresholds(settings, min_confidence, min_score)
        return cls(wanted, min_confidence, keep_unsure, min_score, screens)

    @staticmethod
    def of_run(run: Run) -> FilterRule:
        """The rule by which a stored run of `filter` wrote its files."""
        given = run.rerun["parameters"]
        kind = FilterRule if "min_score" in given else _FirstRule
        names = ("keep", "min_confidence", "keep_unsure", "min_score")
        return kind.of(Settings(), **{name: given[name] for name in names if name in given})

    def screened(self, pair: Item) -> Item:
        """A graph's input. A pair that a screen turns away gets its result, and is not judged."""
        from .screens import screen  # `annotate` need not compile their patterns.

        if reason := self.screens and screen(pair["base"], pair["target"]):
            result = Annotation(status="screened", reason=reason, annotator="screens")
            return pair | {"result": result.model_dump()}
        return pair

    def score_of(self, annotation: Item) -> float | None:
        """From 0 to 1, how strongly the pair has a wanted label; None if the annotator cannot say.

        For the two analogy labels together that is the annotation's `score`. For others it is the
        sum of their probabilities. A language model has none, and rates only the causes: its
        judgements of entities and events then leave two labels, which share out that rating.
        """
        if not annotation.get("label"):
            return None
        rating: float | None = annotation.get("score")
        if rating is not None and self.wanted == ANALOGIES:
            return rating
        if annotation.get("probabilities"):
            return _probability(annotation, self.wanted)
        if rating is None:
            return None
        entities, events, _ = Label(annotation["label"]).judgements
        if_shared, if_not = (Label.from_judgements(entities, events, c) for c in (True, False))
        return round(
            rating * (if_shared in self.wanted) + (1 - rating) * (if_not in self.wanted), 6
        )

    def decide(self, annotation: Item) -> tuple[FilterOutcome, str]:
        """The row's outcome, and the reason for it."""
        if annotation.get("status") == "screened":
            return "rejected", annotation["reason"]
        if annotation["label"] is None:
            return "failed", annotation["error"]
        if self.min_score is not None:
            return self._by_score(annotation, self.min_score)
        if self.min_confidence is not None:
            return self._by_confidence(annotation, self.min_confidence)
        if self._is_sure_of_some(annotation):
            return "kept", f"labelled {annotation['label']}"
        return self._by_review(annotation, RULED_OUT)

    def lines(self, run: Run, *, kept: bool, **positions: Any) -> Iterator[str]:
        """A run's kept rows as JSON, or all its other rows with their outcomes."""
        for row, result in run.results(**positions):
            annotation = result.fields
            outcome, reason = self.decide(annotation)
            if (outcome == "kept") == kept:
                decided = annotation | {"outcome": outcome, "outcome_reason": reason}
                yield run.join(row.body, result.body if kept else to_json(decided))

    def _by_score(self, annotation: Item, least: float) -> tuple[FilterOutcome, str]:
        label, score = annotation["label"], self.score_of(annotation)
        if score is None:
            return "undecided", f"labelled {label}, but the annotator gave no score"
        if score < least:
            return "rejected", f"labelled {label}, with a score of only {score:g}"
        return "kept", f"labelled {label}, with a score of {score:g}"

    def _by_confidence(self, annotation: Item, least: float) -> tuple[FilterOutcome, str]:
        label, probability = annotation["label"], _probability(annotation, self.wanted)
        if label not in self.wanted and probability < max(least, 0.5):
            return "rejected", f"labelled {label}"
        if probability < least:
            return "undecided", f"{label} with a confidence of only {probability:.2f}"
        return "kept", f"labelled {label}"

    def _by_review(self, annotation: Item, ruled_out: float) -> tuple[FilterOutcome, str]:
        label, is_unsure = annotation["label"], annotation["needs_review"]
        if label not in self.wanted:
            if is_unsure and not rules_out(annotation, self.wanted, ruled_out):
                return "undecided", f"probably {label}, but a wanted label is not ruled out"
            return "rejected", f"labelled {label}"
        if is_unsure and not self.keep_unsure:
            return "undecided", f"probably {label}, but it needs review"
        return "kept", f"labelled {label}"

    def _is_sure_of_some(self, annotation: Item) -> bool:
        """Whether the annotator's only doubt is which of the wanted labels the pair has."""
        if not annotation["probabilities"] or annotation.get("doubt"):
            return False
        probability = _probability(annotation, self.wanted)
        return probability >= SURE and probability > _probability(annotation, [annotation["label"]])


class _FirstRule(FilterRule):
    """Release 0.1.0's, so that its runs export as they were written."""

    def decide(self, annotation: Item) -> tuple[FilterOutcome, str]:
        if (label := annotation["label"]) is None:
            return "failed", annotation["error"]
        outcome, reason = self._by_review(annotation, 0.02)
        if outcome == "kept" and (annotation["confidence"] or 0) < (self.min_confidence or 0):
            return "undecided", f"{label} with a confidence of only {annotation['confidence']:.2f}"
        return outcome, reason


def _check_thresholds(settings: Settings, confidence: float | None, score: float | None) -> None:
    for option, value in (("--min-confidence", confidence), ("--min-score", score)):
        if value is not None and not 0 <= value <= 1:
            raise A3EError(f"{option} must be from 0 to 1, not {value}.")
    if confidence is not None and score is not None:
        raise A3EError("Give --min-confidence or --min-score, not both.")
    if not settings.names_language_model or settings.votes > 1:
        return
    if confidence is not None:
        raise A3EError(
            "--min-confidence needs a measured confidence, which one answer of a language "
            "model does not give. Add --votes 5, or use the embedded model."
        )
    if score is not None and settings.method != Settings.method:
        raise A3EError(
            f"--min-score needs a score, which the method {settings.method} does not give. "
            "Use the default method, or add --votes 5."
        )
