"""A run's figures, as they go into its record."""

import json
from collections import Counter, defaultdict

from a3e.schema import Item
from a3e.store import Run

OUTCOMES = ("accepted", "rejected", "undecided", "copy", "duplicate", "failed")


def report_on(run: Run) -> Item:
    labels: defaultdict[str, Counter[str]] = defaultdict(Counter)
    rounds: defaultdict[int, Counter[str]] = defaultdict(Counter)
    usage: Counter[str] = Counter()
    for row in run.rows.settled():
        result = row.outcome.result
        labels[row.fields["wanted"]][result["outcome"]] += 1
        usage.update(json.loads(row.outcome.usage))
        for attempt in result["attempts"]:
            rounds[attempt["round"]].update(attempts=1, tokens=attempt["tokens"], accepted=0)
        rounds[result["rounds"]]["accepted"] += result["outcome"] == "accepted"
    outcomes = sum(labels.values(), Counter[str]())
    return {
        "outcomes": _in_order(outcomes),
        "labels": {label: _in_order(counts) for label, counts in labels.items()},
        "rounds": [{"round": number, **rounds[number]} for number in sorted(rounds)],
        **_costs(usage, outcomes["accepted"]),
    }


def _in_order(counts: Counter[str]) -> dict[str, int]:
    return {outcome: counts[outcome] for outcome in OUTCOMES}


def _costs(usage: Counter[str], accepted: int) -> Item:
    """Tokens are null unless every call reported its own."""
    is_known = not usage["unmetered_calls"]
    tokens = usage["prompt_tokens"] + usage["completion_tokens"]
    return {
        "calls": usage["calls"],
        "tokens": tokens if is_known else None,
        "tokens_per_accepted": round(tokens / accepted) if is_known and accepted else None,
    }
