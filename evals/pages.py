"""One HTML file that needs nothing else, and its plots. Every plain `str` in it is escaped."""

from __future__ import annotations

import base64
import hashlib
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup as Html

from a3e.errors import A3EError
from a3e.jsontext import to_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Html", "check_page", "fill", "image_bytes", "inline_svg", "plot", "render_page"]

_HERE = Path(__file__).parent
_jinja = Environment(
    autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_PLOT_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # A dollar sign in a model's name is not mathematics.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "a3e",
    # Publishers refuse the Type 3 fonts that are the default.
    "pdf.fonttype": 42,
}
_METADATA = {"svg": ("Creator", "Date", "Format", "Type"), "pdf": ("CreationDate",)}


def fill(template: Path, /, **values: object) -> Html:
    """Render a Jinja file. Only values that are `Html` already go in as markup."""
    return Html(_jinja.from_string(_read(template)).render(values))


def render_page(
    title: str,
    body: Html,
    *,
    data: object = None,
    styles: Sequence[Path] = (),
    scripts: Sequence[Path] = (),
) -> str:
    """The scripts run as one module, and find `data` as JSON in the element `#page-data`."""
    script = "\n".join(map(_read, scripts))
    return _jinja.from_string(_read(_HERE / "page.html")).render(
        title=title,
        body=body,
        style=Html("\n".join(map(_read, [_HERE / "page.css", *styles]))),
        # Without a literal "<", no text can end the element or open a comment in it.
        data=None if data is None else Html(to_json(data).replace("<", "\\u003c")),
        script=Html(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def check_page(path: Path) -> None:
    """Refuse a destination before any work is done, lest a page take the place of data."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise A3EError(f"The name of a page ends in .html, which {path} does not.")


@contextmanager
def plot(width: float, height: float) -> Iterator[Figure]:
    """A figure, in inches, free of pyplot's state. The shared style holds inside the block."""
    from matplotlib import figure, rc_context

    with rc_context(_PLOT_STYLE):
        yield figure.Figure(figsize=(width, height), layout="constrained")


def image_bytes(figure: Figure, format: str) -> bytes:
    """As `svg` or `pdf`, with no date, so that the same figure gives the same file."""
    from matplotlib import rc_context

    image = io.BytesIO()
    with rc_context(_PLOT_STYLE), warnings.catch_warnings():
        # The browser draws an SVG's text, with fonts that matplotlib may not have.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format=format, metadata=dict.fromkeys(_METADATA[format]))
    return image.getvalue()


def inline_svg(figure: Figure, caption: str) -> Html:
    drawing = Html("<svg" + image_bytes(figure, "svg").decode().partition("<svg")[2])
    return Html("<figure>{}<figcaption>{}</figcaption></figure>").format(drawing, caption)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
