"""One HTML file that needs nothing else. Every plain `str` that enters it is escaped."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup as Html

from a3e.errors import A3EError
from a3e.jsontext import to_json

__all__ = ["Html", "check_page", "fill", "render_page"]

_HERE = Path(__file__).parent
_jinja = Environment(
    autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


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
    return fill(
        _HERE / "frame.html",
        title=title,
        body=body,
        style=Html("\n".join(map(_read, [_HERE / "base.css", *styles]))),
        # Without a literal "<", no text can end the element or open a comment in it.
        data=None if data is None else Html(to_json(data).replace("<", "\\u003c")),
        script=Html(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def check_page(path: Path) -> None:
    """Refuse a destination before any work is done, lest a page take the place of data."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise A3EError(f"The name of a page ends in .html, which {path} does not.")


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
