"""Fitting the heads to observed examples, and finding the confidence that can be trusted."""

from collections.abc import Callable
from math import inf

import torch
from sklearn.model_selection import GroupKFold
from torch import Tensor

from a3e.models import embedded

from .observed import Observed

SURE_ACCURACY = 0.9
FOLDS = 5
_STANDARD_ERRORS = 1.645
_FEW_INPUTS_PENALTY = 4.0
_RESCALING_PENALTIES = torch.tensor([20.0, 1.0])
"""On the factor's logarithm and on the shift: one easy source must not make the model bold."""

Trainer = Callable[[Observed], embedded.Heads]


def refit(start: embedded.Heads, data: Observed, state_penalty: float = inf) -> embedded.Heads:
    """Ridge regression that shrinks towards `start`, so that few labels change little."""
    mean, scale = data.inputs.mean(0), 1 / data.inputs.std(0, correction=0).clamp(min=0.02)
    scale[: embedded.STATE.start] /= _FEW_INPUTS_PENALTY**0.5
    scale[embedded.STATE] /= state_penalty**0.5
    scaled, before = (data.inputs - mean) * scale, start.logits(data.inputs)

    def objective(change: Tensor) -> Tensor:
        penalty = change.square().sum() / (2 * len(scaled))
        return data.loss(before + scaled @ change[:-1] + change[-1]) + penalty

    change = _minimise(objective, torch.zeros(len(mean) + 1, 3))
    weights = change[:-1] * scale[:, None]
    bias = change[-1] - mean @ weights
    return start._replace(weights=start.weights + weights, bias=start.bias + bias)


def rescale(heads: embedded.Heads, data: Observed) -> embedded.Heads:
    """Platt scaling: a factor and a shift for each judgement, so that confidence fits `data`."""
    logits = heads.logits(data.inputs)

    def objective(change: Tensor) -> Tensor:
        penalty = (change.square().T @ _RESCALING_PENALTIES).sum() / (2 * len(logits))
        return data.loss(logits * change[0].exp() + change[1]) + penalty

    factor, shift = _minimise(objective, torch.zeros(2, 3))
    return heads._replace(
        weights=heads.weights * factor.exp(), bias=heads.bias * factor.exp() + shift
    )


def cross_fitted(train: Trainer, data: Observed, folds: int = FOLDS) -> Tensor:
    """Each example's log-odds under heads that were fitted without its group."""
    groups = [example.group for example in data.examples]
    logits = torch.zeros(len(groups), 3)
    for seen, unseen in GroupKFold(min(folds, len(set(groups)))).split(groups, groups=groups):
        logits[unseen] = train(data.only(seen)).logits(data.inputs[unseen])
    return logits


def sure_from(assurance: Tensor, right: Tensor) -> float:
    """The least assurance from which accuracy is, by Wilson's lower bound, SURE_ACCURACY."""
    ordered, order = assurance.sort(descending=True)
    count, z = torch.arange(1, len(order) + 1), _STANDARD_ERRORS
    hits = right[order].cumsum(0)
    margin = z * (hits * (count - hits) / count + z**2 / 4).sqrt()
    enough = ordered[(hits + z**2 / 2 - margin) / (count + z**2) >= SURE_ACCURACY]
    # A label that is less likely than not is never sure, however good the others are.
    return max(float(enough.min()), 0.5) if len(enough) else inf


def _minimise(objective: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    value = start.requires_grad_()
    optimizer = torch.optim.LBFGS([value], max_iter=100, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        value.grad = None
        torch.autograd.backward(loss := objective(value))
        return loss

    optimizer.step(evaluate)  # type: ignore[no-untyped-call]
    return value.detach()
