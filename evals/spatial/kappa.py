"""Agreement between the raters of the same analogies."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations

from a3e.errors import A3EError
from a3e.jsontext import evened
from a3e.schema import Item
from a3e.stimuli.spatial.design import LABELS, label_named
from a3e.stimuli.spatial.inputs import StudyInput

from ..stats import cohen_kappa, fleiss_kappa
from ..tables import Table


@dataclass(frozen=True)
class CohenKappa:
    """The agreement of two raters beyond chance."""

    raters: list[str]
    kappa: float | None


@dataclass(frozen=True)
class Kappa:
    """Fleiss' kappa of all raters and Cohen's of each pair. `str()` gives them as a table."""

    items: int
    """How many items every rater has labelled. Only these count."""
    left_out: int
    fleiss: float | None
    cohen: list[CohenKappa]

    def as_json(self) -> Item:
        return asdict(self)

    def __str__(self) -> str:
        rows = [["Cohen", " and ".join(pair.raters), pair.kappa] for pair in self.cohen]
        caption = f"{self.items:,} items; {self.left_out:,} more lack a rater's label"
        header = ["measure", "raters", "kappa"]
        return Table(caption, header, [*rows, ["Fleiss", "all", self.fleiss]], names=2).text()


def rater_agreement(inputs: Sequence[StudyInput]) -> Kappa:
    """Each column of labels is one rater."""
    keys = _item_columns(inputs) if inputs else []
    raters = [rater for data in inputs for rater in _raters(data, keys)]
    if len(inputs) == 1:
        raters = [(name.removeprefix(f"{inputs[0].name}: "), labels) for name, labels in raters]
    if len(raters) < 2:
        raise A3EError("Kappa needs two label files, or one with two columns of labels.")
    items = [item for item in raters[0][1] if all(item in labels for _, labels in raters)]
    if not items:
        raise A3EError(f"No item has a label from every rater, going by {' and '.join(keys)}.")
    given = [(name, [labels[item] for item in items]) for name, labels in raters]
    return Kappa(
        items=len(items),
        left_out=len({item for _, labels in raters for item in labels}) - len(items),
        fleiss=fleiss_kappa(zip(*(labels for _, labels in given), strict=True)),
        cohen=[
            CohenKappa([one[0], other[0]], cohen_kappa(one[1], other[1]))
            for one, other in combinations(given, 2)
        ],
    )


def _item_columns(inputs: Sequence[StudyInput]) -> list[str]:
    """What identifies an item in every file. With nothing, its position does."""
    common = set.intersection(*(set(data.columns) for data in inputs))
    for wanted in (["item"], ["id"], ["verb", "analogy"], ["analogy"]):
        if common.issuperset(wanted):
            return wanted
    if len({len(data.rows) for data in inputs}) > 1:
        raise A3EError("The files differ in length, and share no item, id or analogy column.")
    return []


def _raters(data: StudyInput, keys: list[str]) -> list[tuple[str, dict[Hashable, str]]]:
    labelled = (name for _, row in data.rows for name, cell in row.items() if label_named(cell))
    columns = [name for name in dict.fromkeys(labelled) if name not in ("analogy", "response")]
    if not columns:
        raise A3EError(f"{data.name} holds none of the labels {', '.join(LABELS)}.")
    return [
        (
            f"{data.name}: {column}" if len(columns) > 1 else data.name,
            _labels(data, column, keys),
        )
        for column in columns
    ]


def _labels(data: StudyInput, column: str, keys: list[str]) -> dict[Hashable, str]:
    seen: Counter[tuple[str, ...]] = Counter()
    labels: dict[Hashable, str] = {}
    for place, row in data.rows:
        seen[key := tuple(evened(str(row.get(name))) for name in keys)] += 1
        if label := label_named(row.get(column)):
            labels[key, seen[key]] = label
        elif row.get(column):
            raise data.fault(place, f"{str(row[column])[:40]!r} is none of {', '.join(LABELS)}")
    return labels
