"""Putting a batch to the embedded model, on behalf of a step that is written for one pair."""

from collections.abc import Callable

from torch import Tensor

from a3e.errors import RowError
from a3e.models import embedded
from a3e.schema import Item

from .stories import check_language, doubt_about, stories_in

Step = Callable[[Item, embedded.Comparison, embedded.Heads], Item]

_IN_DOUBT = 0.25
"""Shrinks the log-odds of a pair unlike those calibrated on, lest a filter rule a label out."""


def ask(
    pairs: list[Item], step: Step, model: embedded.EmbeddedModel, heads: embedded.Heads
) -> list[Item]:
    """An update for each pair: the step's, or an error for a pair in another language."""
    updates = dict(enumerate(map(_refusal, pairs)))
    readable = [index for index, refusal in updates.items() if not refusal]
    comparisons = model.compare([stories_in(pairs[index]) for index in readable])
    for index, comparison in zip(readable, comparisons, strict=True):
        is_sound = comparison.inputs.isfinite().all()
        broken = {"error": "the embedded model's scores for this pair are not numbers"}
        updates[index] = step(pairs[index], comparison, heads) if is_sound else broken
    return list(updates.values())


def log_odds(pair: Item, comparison: embedded.Comparison, heads: embedded.Heads) -> Tensor:
    """That the entities match, that the events do, and that the causes then do."""
    return heads.logits(comparison.inputs) * (_IN_DOUBT if doubt_about(pair, comparison) else 1)


def _refusal(pair: Item) -> Item:
    try:
        check_language(stories_in(pair))
    except RowError as error:
        return {"error": str(error)}
    return {}
