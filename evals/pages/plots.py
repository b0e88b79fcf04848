"""Matplotlib figures as inline SVG, without pyplot's global state."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .frame import Html

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # A dollar sign in a model's name is not mathematics.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "a3e",
}


@contextmanager
def plot(width: float, height: float) -> Iterator[Figure]:
    """A figure, in inches. The shared style holds for what is drawn inside the block."""
    with matplotlib.rc_context(_STYLE):
        yield Figure(figsize=(width, height), layout="constrained")


def inline_svg(figure: Figure, caption: str) -> Html:
    svg = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with fonts that matplotlib may not have.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    drawing = Html("<svg" + svg.getvalue().partition("<svg")[2])
    return Html("<figure>{}<figcaption>{}</figcaption></figure>").format(drawing, caption)
