"""One table, as text, HTML or rows for a CSV file. latex.py sets it for a paper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from markupsafe import Markup as Html
from tabulate import tabulate

from a3e.jsontext import printable


class Formatted(float):
    """A number with its own text. In a CSV file it stays a plain number."""

    text: str

    def __new__(cls, value: float, text: str) -> Self:
        number = super().__new__(cls, value)
        number.text = text
        return number


def with_interval(value: float | None, interval: Sequence[float] | None) -> float | None:
    """A cell such as `0.80 [0.71, 0.88]`."""
    if value is None or not interval:
        return value
    return Formatted(value, f"{value:z.2f} [{interval[0]:z.2f}, {interval[1]:z.2f}]")


def starred(value: float | None, p: float | None) -> float | None:
    """A cell with a star where p is below 0.05."""
    if value is None or p is None or p >= 0.05:
        return value
    return Formatted(value, f"{value:z.2f}*")


def p_value(p: float | None) -> float | None:
    """A cell that never shows a p of zero."""
    return None if p is None else Formatted(p, "<0.001" if p < 0.001 else f"{p:.3f}")


def cell_text(value: object) -> str:
    """A score to two places, a count with separators, and a dash for what is undefined."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, Formatted):
        return value.text
    return format(value, "z.2f" if isinstance(value, float) else "," if type(value) is int else "")


@dataclass(frozen=True)
class Table:
    """Rows of text and numbers under a header.

    Attributes:
        names: How many columns say what a row is about. They are set left, and the rest right.
        name: The stem of its file, where it is exported.
    """

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    names: int = 1
    name: str = ""

    def without_empty_columns(self) -> Self:
        kept = [
            at
            for at in range(len(self.header))
            if at < self.names or any(row[at] is not None for row in self.rows)
        ]
        header, *rows = ([row[at] for at in kept] for row in (self.header, *self.rows))
        return replace(self, header=header, rows=rows)

    def text(self) -> str:
        header, *rows = ([printable(cell) for cell in row] for row in self.cells())
        sides = ["left" if at < self.names else "right" for at in range(len(header))]
        # As a row, the header is not given tabulate's extra padding.
        body = tabulate([header, *rows], tablefmt="plain", disable_numparse=True, colalign=sides)
        return f"{printable(self.caption)}\n{body}" if self.caption else body

    def html(self) -> Html:
        header, *rows = self.cells()
        titles = Html().join(
            Html('<th scope="col" class="{}">{}</th>').format("name" * (at < self.names), title)
            for at, title in enumerate(header)
        )
        return Html(
            '<div class="scroll"><table><caption>{}</caption>\n'
            "<thead><tr>{}</tr></thead>\n<tbody>{}</tbody></table></div>"
        ).format(self.caption, titles, Html("\n").join(map(self._html_row, rows)))

    def records(self) -> list[dict[str, Any]]:
        """The rows by their columns' titles, with the numbers unrounded."""
        return [dict(zip(self.header, row, strict=True)) for row in self.rows]

    def cells(self) -> list[list[str]]:
        """The header, then the rows, as text."""
        return [list(map(cell_text, row)) for row in (self.header, *self.rows)]

    def _html_row(self, cells: Sequence[str]) -> Html:
        names = map(Html('<th scope="row" class="name">{}</th>').format, cells[: self.names])
        numbers = map(Html("<td>{}</td>").format, cells[self.names :])
        return Html("<tr>{}</tr>").format(Html().join([*names, *numbers]))
