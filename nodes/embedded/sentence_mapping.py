"""Link each base sentence to the target sentences that play its part."""

from a3e.models import embedded
from a3e.schema import Item


def map_sentences(pair: Item, comparison: embedded.Comparison, heads: embedded.Heads) -> Item:
    return {"links": list(map(list, comparison.links))}
