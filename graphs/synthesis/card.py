"""The data set card, in Hugging Face's form, from nothing but a run's record."""

import glob
import json
import re
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from a3e.store import Run, replacing

from .report import OUTCOMES


def write_card(run: Run, data: Path | None, path: Path) -> None:
    """It is made to be published, so it names no server, folder or story."""
    jinja = Environment(
        undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True, autoescape=False
    )
    jinja.filters |= {"code": _code, "yaml": json.dumps}
    card = jinja.from_string(Path(__file__).with_name("card.md").read_text("utf-8")).render(
        record=run.record,
        report=run.record["synthesis"],
        annotator=run.name,
        source=Path(run.input or "").name,
        data=data and glob.escape(data.name),
        outcomes=OUTCOMES,
    )
    with replacing(path) as draft:
        draft.write_text(card, "utf-8", errors="backslashreplace")


def _code(value: object) -> str:
    """A code span that no name can break out of."""
    text = " ".join(str(value).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
