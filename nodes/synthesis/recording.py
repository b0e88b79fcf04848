"""A row's result: its last attempt, and all that led to it."""

from a3e.schema import Item

from .reviewing import new_attempt


def record_attempts(job: Item) -> Item:
    """Takes a failed row too, whose last attempt is the one that the error cut short."""
    attempts, error = job.get("attempts", []), job.get("error")
    if error:
        attempts = [*attempts, new_attempt(job) | {"outcome": "failed", "reason": error}]
    last = attempts[-1]
    return {
        "target": last["target"],
        "label": last["label"],
        "outcome": last["outcome"],
        "outcome_reason": last["reason"],
        "rounds": len(attempts),
        "tokens": sum(attempt["tokens"] for attempt in attempts),
        "attempts": attempts,
        "annotation": None if error else job["annotation"],
        "error": error,
    }
