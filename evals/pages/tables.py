"""The same rows as a table on a page or in a terminal."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .frame import Html, fill

Rows = Iterable[Sequence[object]]


def figure_text(value: object) -> str:
    """A score to two places, a count with separators, and a dash for what is undefined."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, str):
        return value
    return format(value, "z.2f" if isinstance(value, float) else "," if type(value) is int else "")


def html_table(header: Sequence[str], rows: Rows, caption: str = "", *, names: int = 1) -> Html:
    """The first `names` columns are text, set left; the others are figures, set right."""
    cells = [list(map(figure_text, row)) for row in rows]
    template = Path(__file__).with_name("table.html")
    return fill(template, header=header, rows=cells, caption=caption, names=names)


def text_table(header: Sequence[str], rows: Rows, caption: str = "", *, names: int = 1) -> str:
    cells = [[_printable(figure_text(value)) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    layout = "  ".join(f"{{:{'<' if at < names else '>'}{wide}}}" for at, wide in enumerate(widths))
    lines = [layout.format(*row).rstrip() for row in cells]
    return "\n".join([_printable(caption), *lines] if caption else lines)


def _printable(text: str) -> str:
    """Users' text must not be able to steer the terminal that shows it."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)
