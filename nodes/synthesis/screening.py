"""Turn back a target that is not worth the annotator's calls."""

from a3e.schema import Item

from .likeness import contained

COPY = 0.8
"""From this share of common wording, a target is a copy of its base."""
_LENGTH_FACTOR = 3


def screen_target(job: Item) -> Item:
    return {"objection": _objection(job["base"], job["target"]), "annotation": None}


def _objection(base: str, target: str) -> Item | None:
    if contained(base, target) >= COPY:
        return {"outcome": "copy", "reason": "it repeats the wording of the base"}
    # A refusal or a ramble shares nothing with the base, and would pass for an Anomaly.
    ratio = len(target.encode()) / len(base.encode())
    if not 1 / _LENGTH_FACTOR <= ratio <= _LENGTH_FACTOR:
        how = "longer" if ratio > 1 else "shorter"
        return {"outcome": "rejected", "reason": f"it is far {how} than the base"}
    return None
