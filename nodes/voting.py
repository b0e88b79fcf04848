"""The majority of several sampled annotations."""

from collections import Counter

from a3e.errors import RowError
from a3e.schema import Item, Label


def tally_votes(pair: Item, annotator: str) -> Item:
    """A tie goes to the label voted first. The evidence is that of the first winning vote."""
    votes = pair["votes"]
    results = [vote["result"] for vote in votes if "error" not in vote]
    if 2 * len(results) <= len(votes):
        cause = next(vote["error"] for vote in votes if "error" in vote)
        raise RowError(f"{len(votes) - len(results)} of {len(votes)} votes failed: {cause}")
    counts = Counter(result["label"] for result in results)
    winner, support = counts.most_common(1)[0]
    tally = {
        "confidence": support / len(results),
        "probabilities": {label.value: counts[label] / len(results) for label in Label},
        "needs_review": support < len(votes),
        "annotator": annotator,
    }
    return {"result": next(result for result in results if result["label"] == winner) | tally}
