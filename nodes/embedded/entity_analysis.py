"""Pair up the characters and objects by their roles, and judge whether they are alike in kind."""

from a3e.models import embedded
from a3e.schema import Item

from .asking import log_odds


def analyse_entities(pair: Item, comparison: embedded.Comparison, heads: embedded.Heads) -> Item:
    chance = float(log_odds(pair, comparison, heads)[embedded.ENTITIES].sigmoid())
    return {
        "entities": [{"base": base, "target": target} for base, target in comparison.entities],
        "entities_reason": f"probability of a match {chance:.2f}",
        "entities_similar": chance >= 0.5,
    }
