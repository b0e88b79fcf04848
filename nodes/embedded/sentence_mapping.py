"""Link each base sentence to the target sentences that are closest to it in meaning."""

from a3e.models import embedded
from a3e.schema import Item

from .stories import for_readable, stories_of


def map_sentences(pairs: list[Item], model: embedded.EmbeddedModel) -> list[Item]:
    def link(readable: list[Item]) -> list[Item]:
        return [
            {"links": list(map(list, match.links)), "link_features": match.features}
            for match in model.match_sentences(stories_of(readable))
        ]

    return for_readable(pairs, link)
