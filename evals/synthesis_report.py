"""The yield and the cost of a run of `synthesize`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from a3e.nodes import screens
from a3e.store.runs import Run

from .card import Card

OUTCOMES = ("accepted", "rejected", "undecided", "copy", "duplicate", "failed")
_SCREENED = (screens.CHAT, screens.EXPLANATION, screens.CUT_OFF)
_WHY_REMOVED = {
    "rejected": "the target has another label than was wanted, or the wrong length",
    "undecided": "the annotator was unsure",
    "copy": screens.COPY,
    "duplicate": "near-duplicate of an earlier target with the same label",
    "failed": "the base or a reply was unusable",
}
"""A row's own reason may quote a story or a server, so the card gives these."""


@dataclass(frozen=True, kw_only=True)
class SynthesisReport:
    """The yield and the cost of `synthesize`.

    Attributes:
        outcomes: How many rows had each outcome.
        labels: The same for each wanted label.
        rounds: For each `round`, its `attempts`, how many were `accepted`, and their `tokens`.
        removed: How many rows were not accepted, by the reason.
        need_review: How many accepted pairs the annotator was unsure of.
        calls: The calls behind all rows.
        tokens: Their tokens. None unless every call reported its own.
        tokens_per_accepted: Those tokens for each accepted pair.
        count: The limit on accepted pairs, if one was set.
        token_budget: The limit on tokens, if one was set.
        stopped_by: `count`, `token budget`, or None if the rows ran out.
    """

    outcomes: dict[str, int]
    labels: dict[str, dict[str, int]]
    rounds: list[dict[str, int]]
    removed: dict[str, int]
    need_review: int
    calls: int
    tokens: int | None
    tokens_per_accepted: int | None
    count: int | None
    token_budget: int | None
    stopped_by: str | None

    @classmethod
    def of(cls, run: Run, count: int | None, budget: int | None, stopped_by: str | None) -> Self:
        """Count a finished run's rows."""
        labels, rounds = (
            defaultdict[str, Counter[str]](Counter),
            defaultdict[int, Counter[str]](Counter),
        )
        usage, removed, need_review = Counter[str](), Counter[str](), 0
        for row, stored in run.results():
            result = stored.fields
            outcome, reason = result["outcome"], result["outcome_reason"]
            labels[row.fields["wanted"]][outcome] += 1
            usage.update(json.loads(stored.usage))
            for attempt in result["attempts"]:
                rounds[attempt["round"]].update(attempts=1, tokens=attempt["tokens"], accepted=0)
            if outcome == "accepted":
                rounds[result["rounds"]]["accepted"] += 1
                need_review += result["annotation"]["needs_review"]
            else:
                removed[reason if reason in _SCREENED else _WHY_REMOVED[outcome]] += 1
        outcomes = sum(labels.values(), Counter[str]())
        tokens = usage["prompt_tokens"] + usage["completion_tokens"]
        is_known, accepted = not usage["unmetered_calls"], outcomes["accepted"]
        return cls(
            outcomes=_in_order(outcomes),
            labels={label: _in_order(counts) for label, counts in labels.items()},
            rounds=[{"round": number, **rounds[number]} for number in sorted(rounds)],
            removed=dict(removed),
            need_review=need_review,
            calls=usage["calls"],
            tokens=tokens if is_known else None,
            tokens_per_accepted=round(tokens / accepted) if is_known and accepted else None,
            count=count,
            token_budget=budget,
            stopped_by=stopped_by,
        )

    def lines(self) -> Iterator[str]:
        """The summary that the command prints."""
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in self.outcomes.items())
        yield f"{sum(self.outcomes.values()):,} rows: {counts}"
        for label, counted in self.labels.items():
            yield f"  {label:<18}{counted['accepted']:>8,} of {sum(counted.values()):,}"
        for each in self.rounds:
            accepted, attempts = each["accepted"], each["attempts"]
            yield f"Round {each['round']}: {accepted:,} of {attempts:,} ({accepted / attempts:.0%})"
        if self.tokens_per_accepted:
            yield f"{self.tokens_per_accepted:,} tokens per accepted pair."
        if self.stopped_by:
            yield f"Stopped at the {self.stopped_by}."
        elif self.count:
            yield (
                f"The bases ran out before --count {self.count}, of which each label gets an equal "
                "share. Raise --per-label or --rounds, or leave a label out."
            )
        if self.outcomes["undecided"]:
            yield "The annotator was unsure of the undecided; see --keep-unsure."

    def card(self, run: Run, license: str | None, data: Path | None) -> Card:
        """The card for the run's accepted pairs, which lie in the file `data`."""
        accepted = self.outcomes["accepted"]
        return Card(
            files={"train": data.name} if data else {},
            splits={"train": {label: each["accepted"] for label, each in self.labels.items()}},
            sources=[run.input] if run.input and run.rerun["parameters"].get("data") else [],
            writers={run.record["generator"]["name"]: accepted},
            labellers={run.name: accepted},
            need_review=self.need_review,
            removed=self.removed,
            license=license,
            synthesis=run.record,
        )


def _in_order(counts: Counter[str]) -> dict[str, int]:
    return {outcome: counts[outcome] for outcome in OUTCOMES}
