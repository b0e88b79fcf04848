"""Scores from confusion matrices, for one matrix or a stack of resampled ones.

Rows are gold and columns are predicted. The last column holds the failures.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def per_label(confusion: Array) -> dict[str, Array]:
    """A score with nothing to divide by is 0, as in scikit-learn and the paper."""
    right = np.diagonal(confusion, axis1=-2, axis2=-1)
    gold, predicted = confusion.sum(-1), confusion.sum(-2)[..., :-1]
    return {
        "precision": right / np.maximum(predicted, 1),
        "recall": right / np.maximum(gold, 1),
        "f1": 2 * right / np.maximum(gold + predicted, 1),
        "gold": gold,
        "predicted": predicted,
        "right": right,
    }


def overall(confusion: Array) -> dict[str, Array]:
    """Macro averages are over every label that is gold or predicted. A failure is no label."""
    labels = per_label(confusion)
    present = (labels["gold"] + labels["predicted"] > 0).sum(-1)
    macro = {name: labels[name].sum(-1) / present for name in ("precision", "recall", "f1")}
    return {"accuracy": labels["right"].sum(-1) / labels["gold"].sum(-1)} | macro
