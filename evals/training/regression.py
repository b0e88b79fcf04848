"""Fitting heads to labelled features, and finding the confidence that needs no review."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.model_selection import GroupKFold

from a3e.models.embedded.entities import Array
from a3e.models.embedded.fitted import COUNTED, FEATURES, LABELS, SIGNS, Heads, label_probabilities

from .sampling import Truth

SURE_ACCURACY = 0.9
FOLDS = 5
_STANDARD_ERRORS, _FEATURE_PENALTY = 1.645, 4.0


@dataclass(frozen=True)
class Features:
    """Labelled pairs as the cross-encoder has read them."""

    inputs: Array
    allowed: NDArray[np.bool_]
    """For each pair, which of the six labels agree with what is known about it."""
    groups: NDArray[np.str_]
    """Pairs of one group share a story or a plot, so a split never parts them."""
    weights: NDArray[np.float64]

    @classmethod
    def of(
        cls,
        inputs: Iterable[Array],
        truths: Iterable[Truth],
        groups: Sequence[str],
        weights: Sequence[float],
    ) -> Self:
        allowed = [list(map(truth.allows, LABELS)) for truth in truths]
        return cls(
            np.stack(list(inputs)), np.array(allowed), np.array(groups), np.array(weights, float)
        )

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        return type(self)(
            self.inputs[rows], self.allowed[rows], self.groups[rows], self.weights[rows]
        )

    def loss(self, logits: Array) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each pair's negative log-likelihood, and its gradient by the log-odds.

        A partly known truth is any label that it allows.
        """
        chances = (label_probabilities(logits).astype(float) + 1e-30) * self.allowed
        total = chances.sum(1, keepdims=True)
        slopes = -SIGNS * expit(-logits[:, None] * SIGNS) * COUNTED
        return -np.log(total[:, 0]), np.einsum("nl,nlj->nj", chances / total, slopes)

    def outcomes(self, logits: Array) -> tuple[Array, NDArray[np.bool_]]:
        """The probability of each pair's likeliest label, and whether that label is right."""
        chances = label_probabilities(logits)
        return chances.max(1), self.allowed[np.arange(len(self)), chances.argmax(1)]


def refit(
    start: Heads,
    data: Features,
    state_penalty: float = inf,
    free: NDArray[np.bool_] | bool = True,
) -> Heads:
    """Ridge regression that shrinks towards `start`, so that few labels change little.

    `free` says, for each of FEATURES and each head, whether its weight may change.
    """
    used = data.inputs[:, : len(FEATURES) if state_penalty == inf else None]
    penalties = np.full(used.shape[1], state_penalty)
    penalties[: len(FEATURES)] = _FEATURE_PENALTY
    mean, scale = used.mean(0), 1 / used.std(0).clip(min=0.02) / penalties**0.5
    scaled = np.column_stack([(used - mean) * scale, np.ones(len(data))]).astype(np.float32)
    before, mask = start.logits(data.inputs), np.ones((scaled.shape[1], 3), np.float32)
    mask[: len(FEATURES)] = free

    def objective(flat: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        losses, slopes = data.loss(before + scaled @ flat.astype(np.float32).reshape(-1, 3))
        gradient = (slopes.T * data.weights).astype(np.float32) @ scaled
        return np.sum(losses * data.weights) + flat @ flat / 2, (gradient.T * mask).ravel() + flat

    zeros = np.zeros(3 * scaled.shape[1])
    change = minimize(objective, zeros, jac=True, method="L-BFGS-B", tol=1e-6).x
    added = np.zeros_like(start.weights)
    added[: len(mean)] = change[:-3].reshape(-1, 3) * scale[:, None]
    bias = start.bias + change[-3:] - mean @ added[: len(mean)]
    return start._replace(weights=start.weights + added, bias=bias.astype(np.float32))


def cross_fitted(train: Callable[[Features], Heads], data: Features, folds: int = FOLDS) -> Array:
    """Each pair's log-odds under heads that were fitted without its group."""
    logits = np.zeros((len(data), 3), np.float32)
    splits = GroupKFold(min(folds, len(set(data.groups)))).split(logits, groups=data.groups)
    for seen, unseen in splits:
        logits[unseen] = train(data[seen]).logits(data.inputs[unseen])
    return logits


def review_threshold(confidence: Array, right: NDArray[np.bool_]) -> float:
    """The least confidence from which accuracy is, by Wilson's lower bound, SURE_ACCURACY."""
    order = np.argsort(-confidence)
    count, hits, z = np.arange(1, len(order) + 1), right[order].cumsum(), _STANDARD_ERRORS
    margin = z * np.sqrt(hits * (count - hits) / count + z**2 / 4)
    enough = confidence[order][(hits + z**2 / 2 - margin) / (count + z**2) >= SURE_ACCURACY]
    # A label that is less likely than not is never sure, however good the others are.
    return max(float(enough.min()), 0.5) if len(enough) else inf
