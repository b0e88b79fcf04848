"""The conclusion that the paper's authors run: a label from counts of links."""

from typing import NamedTuple

from a3e.errors import RowError
from a3e.schema import Item, Label

from ..conclusion import conclude


class Likeness(NamedTuple):
    background: bool
    role: bool
    plot: bool
    common_words: bool


class Counts(NamedTuple):
    similar: int = 0
    dissimilar: int = 0
    irrelevant: int = 0


def count_rule(likeness: Likeness, counts: Counts) -> Label:
    if not any(counts):
        raise RowError("there are no links to count")
    background, role, plot, common_words = likeness
    similar, dissimilar, irrelevant = counts
    entities = background or role
    events = similar > (dissimilar + irrelevant) / 2 or (background and role and plot)
    causes = dissimilar == 0 and similar >= irrelevant / 2
    if events:
        return Label.from_judgements(entities, events, causes)
    if entities or common_words:
        return Label.MERE_APPEARANCE
    # Shared causes without shared events are not in the paper's table, and so an anomaly.
    return Label.FALSE_ANALOGY if plot and not causes else Label.ANOMALY


def conclude_by_count(pair: Item, annotator: str) -> Item:
    likeness, counts = Likeness(**pair["likeness"]), Counts(**pair["counts"])
    alike = [name.replace("_", " ") for name, holds in likeness._asdict().items() if holds]
    links = ", ".join(f"{count} {verdict}" for verdict, count in counts._asdict().items())
    reason = f"Shared: {', '.join(alike) or 'nothing'}. Links: {links}."
    judgements = count_rule(likeness, counts).judgements._asdict()
    return conclude(pair | judgements | {"reason": reason}, annotator)
