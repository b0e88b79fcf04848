"""`fit`: new heads for a user's labels, and an honest measure of what they gain."""

from collections.abc import Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from torch import Tensor

from a3e.errors import A3EError
from a3e.models import embedded

from .examples import Example
from .heads import FOLDS, cross_fitted, refit, sure_from
from .observed import Observed

FEWEST_PAIRS = 20
_STATE_PENALTIES = (inf, 3000.0, 300.0, 30.0)
"""From ignoring the judge's hidden state to leaning on it; held-out likelihood picks one."""


class Standing(NamedTuple):
    accuracy: float
    sure: float
    """The share of the pairs that would not need review."""
    sure_accuracy: float | None


class Fitted(NamedTuple):
    saved: embedded.Saved
    standings: dict[str, Standing]
    """Before and after; empty where too few pairs are new to the starting model."""
    scored: int
    """Pairs that the starting model had learnt from are fitted to, but never scored."""


def fit(examples: Sequence[Example], start: embedded.Saved) -> Fitted:
    _check(examples)
    hashes = [embedded.pair_hash(example.pair) for example in examples]
    data, old = Observed.by(embedded.shipped_model(), examples), embedded.Heads.of(start)
    heads, trained = _adapt(old, data), start.trained.union(hashes)
    new = [row for row, each in enumerate(hashes) if each not in start.trained]
    if len(new) < FEWEST_PAIRS:
        return Fitted(heads.saved(trained, start.adapter), {}, 0)
    scored, logits = data.only(new), cross_fitted(partial(_adapt, old), data)[new]
    heads = heads._replace(sure_from=_threshold(old, scored, logits))
    standings = {
        "before": standing(scored, old.logits(scored.inputs), old.sure_from),
        "after": standing(scored, logits, heads.sure_from),
    }
    return Fitted(heads.saved(trained, start.adapter), standings, len(new))


def standing(data: Observed, logits: Tensor, threshold: float) -> Standing:
    assurance, right = data.outcomes(logits)
    sure = right[assurance >= threshold].float()
    sure_accuracy = float(sure.mean()) if len(sure) else None
    return Standing(float(right.float().mean()), len(sure) / len(right), sure_accuracy)


def _check(examples: Sequence[Example]) -> None:
    bases = len({example.group for example in examples})
    if len(examples) < FEWEST_PAIRS or bases < FOLDS:
        raise A3EError(
            f"Fitting needs at least {FEWEST_PAIRS} labelled pairs with {FOLDS} different base "
            f"stories; found {len(examples):,} with {bases:,}."
        )
    if len({example.truth for example in examples}) < 2:
        raise A3EError("All pairs have the same label. Fitting needs at least two different ones.")


def _adapt(start: embedded.Heads, data: Observed) -> embedded.Heads:
    """The penalty is chosen inside `data`, so an outer split that scores the result stays fair."""

    def held_out_loss(penalty: float) -> float:
        return float(data.loss(cross_fitted(partial(refit, start, state_penalty=penalty), data, 3)))

    return refit(start, data, min(_STATE_PENALTIES, key=held_out_loss))


def _threshold(start: embedded.Heads, data: Observed, logits: Tensor) -> float:
    measured = sure_from(*data.outcomes(logits))
    # A yes or no cannot vouch for the choice among six labels, so it never lowers the bar.
    is_partial = any(None in example.truth for example in data.examples)
    return max(measured, start.sure_from) if is_partial else measured
