"""Whether an annotator is right as often as it says."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from .answers import Answer

BINS = 10


def calibration(answers: Sequence[Answer]) -> dict[str, Any] | None:
    if not (measured := [answer for answer in answers if answer.chances]):
        return None
    groups = defaultdict(list)
    for answer in measured:
        groups[min(int(_confidence(answer) * BINS), BINS - 1)].append(answer)
    bins = [_bin(groups[number]) for number in sorted(groups)]
    gaps = sum(each["rows"] * abs(each["confidence"] - each["accuracy"]) for each in bins)
    sure = [answer.is_right for answer in measured if not answer.annotation.needs_review]
    return {
        "rows": len(measured),
        "ece": gaps / len(measured),
        "brier": fmean(map(_squared_error, measured)),
        "sure_share": len(sure) / len(answers),
        "sure_accuracy": fmean(sure) if sure else None,
        "bins": bins,
    }


def _confidence(answer: Answer) -> float:
    return answer.chances.get(answer.predicted, 0.0)


def _bin(answers: Sequence[Answer]) -> dict[str, float]:
    return {
        "rows": len(answers),
        "confidence": fmean(map(_confidence, answers)),
        "accuracy": fmean(answer.is_right for answer in answers),
    }


def _squared_error(answer: Answer) -> float:
    """Summed over the classes, as Brier defined it, so from 0 to 2."""
    chances = {answer.gold: 0.0} | answer.chances
    return sum((chance - (name == answer.gold)) ** 2 for name, chance in chances.items())
