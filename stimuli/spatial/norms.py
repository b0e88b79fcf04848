"""Published figures, which keep their authors' credit.

norms.csv: the percentages of Richardson, Spivey, Edelman and Naples (2001), as Bueno et al. use
them, and the counts of Bueno, Bavaresco, Cunha and Wicke, "Testing Spatial Intuitions of Humans and
Large Language and Multimodal Models in Analogies". published.csv: the latter's model results.
"""

import csv
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from .design import DIRECTIONS


class Norm(NamedTuple):
    concreteness: str
    axis: str
    richardson: tuple[int, ...]
    """In tenths of a percent, so that equal sums stay tied."""
    bueno: tuple[int, ...]


@cache
def norms() -> dict[str, Norm]:
    return {
        row["verb"]: Norm(
            row["concreteness"],
            row["axis"],
            tuple(round(10 * float(row[f"richardson_{way}"])) for way in DIRECTIONS),
            tuple(int(row[f"bueno_{way}"]) for way in DIRECTIONS),
        )
        for row in _rows("norms.csv")
    }


def published() -> list[dict[str, Any]]:
    """One row a run. A column such as `bueno.spearman.up` names the path to that score."""
    names = ("model", "rendering", "prompting")
    return [
        {key: cell if key in names else float(cell) for key, cell in row.items() if cell}
        for row in _rows("published.csv")
    ]


def _rows(name: str) -> list[dict[str, str]]:
    with Path(__file__).with_name(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
