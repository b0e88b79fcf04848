"""Pair up the characters and objects, and measure how alike they are."""

from a3e.models import embedded
from a3e.schema import Item

from .stories import for_readable, stories_of


def analyse_entities(pairs: list[Item], model: embedded.EmbeddedModel) -> list[Item]:
    def analyse(readable: list[Item]) -> list[Item]:
        return [
            {
                "entities": [{"base": base, "target": target} for base, target in match.pairs],
                "entity_features": match.features,
            }
            for match in model.match_entities(stories_of(readable))
        ]

    return for_readable(pairs, analyse)
