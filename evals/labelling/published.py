"""Figures that others have published for the public sets."""

import csv
from pathlib import Path
from typing import Any

from a3e.graphs.annotation import METHODS

_TEXT = ("method", "model", "source")


def published_figures(dataset: str | None, method: str) -> list[dict[str, Any]]:
    """Those of the same method, or else of the paper's own, with people and other systems."""
    with Path(__file__).with_name("published.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.pop("dataset") == dataset]
    nearest = method if any(row["method"] == method for row in rows) else "a3e-paper"
    return [_typed(r) for r in rows if r["method"] == nearest or r["method"] not in METHODS]


def _typed(row: dict[str, str]) -> dict[str, Any]:
    figures = {name: float(cell) for name, cell in row.items() if cell and name not in _TEXT}
    return {name: cell or None for name, cell in row.items()} | figures
