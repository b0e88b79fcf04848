"""The quality filter's rule: which annotated rows to keep."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from a3e.errors import A3EError
from a3e.jsontext import to_json
from a3e.schema import FilterOutcome, Item, Label
from a3e.settings import Settings
from a3e.store.runs import Run

RULED_OUT = 0.02
"""Below this probability for all wanted labels together, a pair clearly has none of them."""


def rules_out(result: Item, wanted: Collection[Label]) -> bool:
    probabilities = result["probabilities"]
    return bool(probabilities) and sum(probabilities[label] for label in wanted) < RULED_OUT


@dataclass(frozen=True)
class FilterRule:
    wanted: frozenset[Label]
    min_confidence: float | None = None
    keep_unsure: bool = False

    @classmethod
    def of(
        cls,
        settings: Settings,
        keep: str | Iterable[str],
        min_confidence: float | None = None,
        keep_unsure: bool = False,
    ) -> Self:
        lists = [keep] if isinstance(keep, str) else keep
        wanted = frozenset(Label.parse(name) for names in lists for name in names.split(","))
        if not wanted:
            raise A3EError(f"Name a label to keep: {', '.join(Label)}.")
        if min_confidence is not None and not 0 <= min_confidence <= 1:
            raise A3EError(f"--min-confidence must be from 0 to 1, not {min_confidence}.")
        if min_confidence is not None and settings.names_language_model and settings.votes == 1:
            raise A3EError(
                "--min-confidence needs a measured confidence, which one answer of a language "
                "model does not give. Add --votes 5, or use the embedded model."
            )
        return cls(wanted, min_confidence, keep_unsure)

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """The rule that a stored run of `filter` was given."""
        given = run.rerun["parameters"]
        return cls.of(Settings(), given["keep"], given["min_confidence"], given["keep_unsure"])

    def decide(self, result: Item) -> tuple[FilterOutcome, str]:
        label = result["label"]
        if label is None:
            return "failed", result["error"]
        if label not in self.wanted:
            if result["needs_review"] and not rules_out(result, self.wanted):
                return "undecided", f"probably {label}, but a wanted label is not ruled out"
            return "rejected", f"labelled {label}"
        if result["needs_review"] and not self.keep_unsure:
            return "undecided", f"probably {label}, but it needs review"
        if self.min_confidence is not None and result["confidence"] < self.min_confidence:
            return "undecided", f"{label} with a confidence of only {result['confidence']:.2f}"
        return "kept", f"labelled {label}"

    def lines(self, run: Run, *, kept: bool, **positions: Any) -> Iterator[str]:
        """A run's kept rows as JSON, or all its other rows with their outcomes."""
        for row, result in run.results(**positions):
            annotation = result.fields
            outcome, reason = self.decide(annotation)
            if (outcome == "kept") == kept:
                decided = annotation | {"outcome": outcome, "outcome_reason": reason}
                yield run.join(row.body, result.body if kept else to_json(decided))
