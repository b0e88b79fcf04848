"""`fit`: new heads for a user's labels, and a cross-validated measure of what they gain."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from a3e.errors import A3EError
from a3e.models.embedded.cross_encoder import Stories
from a3e.models.embedded.entities import Array
from a3e.models.embedded.fitted import FittedModel, Heads, adapter_file, pair_hash, read_fitted
from a3e.models.embedded.hub import BASES
from a3e.models.embedded.model import align_all, load_encoder, reader_of
from a3e.schema import Label, Pair
from a3e.stimuli.pairs import split_sentences

from .regression import FOLDS, Features, cross_fitted, refit, review_threshold
from .sampling import Truth

FEWEST_PAIRS = 20
_OWN_WEIGHT, _PAIRS_AT_ONCE = 0.3, 256
_STATE_PENALTIES = (inf, 3000.0, 300.0, 30.0)
"""From ignoring the network's hidden state to leaning on it; held-out likelihood picks one."""


class Metrics(NamedTuple):
    """How a model does on the labelled pairs."""

    accuracy: float
    sure: float
    """The share of the pairs that would not need review."""
    sure_accuracy: float | None
    """The accuracy on those; None if there are none."""


@dataclass(frozen=True)
class FitResult:
    """A fitted model and its figures, which are cross-validated and split by base story.

    Attributes:
        pairs: How many different pairs it was fitted to.
        scored: How many of them the figures count: those that the starting model had not seen.
        before: The starting model's figures; None where too few pairs are new to it.
        after: The fitted model's figures; None likewise.
        model: The fitted model, which holds weights and hashes but no stories.
    """

    pairs: int
    scored: int
    before: Metrics | None
    after: Metrics | None
    model: FittedModel = field(repr=False)


class _Row(NamedTuple):
    stories: Stories
    truth: Truth
    group: str
    is_new: bool
    weight: float


def fit_model(
    pairs: Sequence[tuple[Pair, Label | bool]],
    start: Path | None = None,
    progress: bool = False,
    own: Collection[Pair] = (),
) -> FitResult:
    """Adapt the embedded model to labelled pairs.

    Args:
        pairs: Each with one of the six labels, or with whether it is an analogy. Of two with the
            same stories the later wins, so corrections can follow the labels that they correct.
        start: A fitted model to go on from; by default the shipped one.
        progress: Whether to show a progress bar on a terminal while the pairs are read.
        own: The pairs whose labels the embedded model gave itself. They count for less than the
            corrections beside them, and cannot vouch for its confidence.
    """
    weights = dict.fromkeys(own, _OWN_WEIGHT)
    old, labelled = read_fitted(start), {pair_hash(pair): (pair, gold) for pair, gold in pairs}
    rows = [
        _Row(
            _stories(pair),
            Truth.of(gold),
            pair.base.casefold(),
            key not in old.trained,
            weights.get(pair, 1),
        )
        for key, (pair, gold) in labelled.items()
    ]
    _check(rows)
    heads, before, after = dict(old.heads), list[tuple[bool, bool]](), list[tuple[bool, bool]]()
    for name in heads:
        if theirs := [row for row in rows if reader_of(row.stories) == name]:
            data = _read(name, heads[name], theirs, progress)
            new = np.array([row.is_new for row in theirs])
            before += _marks(data[new], heads[name].logits(data.inputs[new]), heads[name])
            heads[name], logits = _fit(heads[name], data, new)
            after += _marks(data[new], logits[new], heads[name])
    model = FittedModel(heads, old.trained.union(labelled))
    if len(after) < FEWEST_PAIRS:
        return FitResult(len(rows), 0, None, None, model)
    return FitResult(len(rows), len(after), _metrics(before), _metrics(after), model)


def _stories(pair: Pair) -> Stories:
    return tuple(split_sentences(pair.base)), tuple(split_sentences(pair.target))


def _check(rows: Sequence[_Row]) -> None:
    bases = len({row.group for row in rows})
    if len(rows) < FEWEST_PAIRS or bases < FOLDS:
        raise A3EError(
            f"Fitting needs at least {FEWEST_PAIRS} labelled pairs with {FOLDS} different base "
            f"stories; found {len(rows):,} with {bases:,}."
        )
    if len({row.truth for row in rows}) < 2:
        raise A3EError("All pairs have the same label. Fitting needs at least two different ones.")


def _read(name: str, heads: Heads, rows: Sequence[_Row], progress: bool) -> Features:
    encoder = load_encoder(BASES[name], adapter_file(heads.adapter))
    parts = (rows[start : start + _PAIRS_AT_ONCE] for start in range(0, len(rows), _PAIRS_AT_ONCE))
    aligned = (each for part in parts for each in align_all(encoder, [r.stories for r in part]))
    shown = tqdm(aligned, "Reading", len(rows), unit="pair", disable=None if progress else True)
    inputs = (each.inputs for each in shown)
    return Features.of(
        inputs,
        (row.truth for row in rows),
        [row.group for row in rows],
        [row.weight for row in rows],
    )


def _fit(start: Heads, data: Features, new: np.ndarray) -> tuple[Heads, Array]:
    """The new heads, and each pair's cross-fitted log-odds. Too few stories change nothing."""
    if len(set(data.groups)) < FOLDS:
        return start, start.logits(data.inputs)
    heads, logits = _adapt(start, data), cross_fitted(partial(_adapt, start), data)
    if (data.weights < 1).any():
        # Its own labels only make it bolder, so the same share of the pairs stays for review.
        unsure = data.outcomes(start.logits(data.inputs))[0] < start.review_threshold
        threshold = float(np.quantile(data.outcomes(logits)[0], unsure.mean()))
        return heads._replace(review_threshold=max(threshold, start.review_threshold)), logits
    if new.sum() < FEWEST_PAIRS:
        return heads, logits
    threshold = review_threshold(*data[new].outcomes(logits[new]))
    # A yes or no cannot vouch for the choice among six labels, so it never lowers the bar.
    if (data.allowed.sum(1) > 1).any():
        threshold = max(threshold, start.review_threshold)
    return heads._replace(review_threshold=threshold), logits


def _adapt(start: Heads, data: Features) -> Heads:
    """The penalty is chosen inside `data`, so an outer split that scores the result stays fair."""

    def held_out_loss(penalty: float) -> float:
        logits = cross_fitted(partial(refit, start, state_penalty=penalty), data, 3)
        return float(data.loss(logits)[0] @ data.weights)

    return refit(start, data, min(_STATE_PENALTIES, key=held_out_loss))


def _marks(data: Features, logits: Array, heads: Heads) -> list[tuple[bool, bool]]:
    """Whether each pair's label is right, and whether it needs no review."""
    confidence, right = data.outcomes(logits)
    return list(zip(right.tolist(), (confidence >= heads.review_threshold).tolist(), strict=True))


def _metrics(marks: list[tuple[bool, bool]]) -> Metrics:
    sure = [right for right, is_sure in marks if is_sure]
    accuracy = sum(right for right, _ in marks) / len(marks)
    return Metrics(accuracy, len(sure) / len(marks), sum(sure) / len(sure) if sure else None)
