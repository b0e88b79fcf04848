"""The data set card, in Hugging Face's form, from nothing but a run's record."""

import glob
import json
import re
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from a3e.store.runs import Run


def synthesis_card(run: Run, data: Path | None) -> str:
    """It is made to be published, so it names no server, folder or story."""
    jinja = Environment(
        undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True, autoescape=False
    )
    jinja.filters |= {"code": _code, "yaml": json.dumps}
    return jinja.from_string(Path(__file__).with_name("card.md").read_text("utf-8")).render(
        record=run.record,
        report=run.record["synthesis"],
        annotator=run.name,
        source=Path(run.input or "").name,
        data=data and glob.escape(data.name),
        outcomes=list(run.record["synthesis"]["outcomes"]),
    )


def _code(value: object) -> str:
    """A code span that no name can break out of."""
    text = " ".join(str(value).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
