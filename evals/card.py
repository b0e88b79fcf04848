"""The data set card, in Hugging Face's form. It is for publishing, so it holds no path or story."""

import glob
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from a3e.errors import A3EError
from a3e.schema import Item

_ADDRESS = re.compile(r"\w+://\S+")
_FOLDERS = re.compile(r"(?:^|(?<=[:\s]))(?:[A-Za-z]:|~|\.{1,2})?[/\\](?:.*[/\\](?=[^/\\]))?")
_LONGEST_NAME = 100


@dataclass(frozen=True, kw_only=True)
class Card:
    files: Mapping[str, str]
    """Each split's file, from the card's folder."""
    splits: Mapping[str, Mapping[str, int]]
    """Each split's count of each label."""
    sources: Sequence[str]
    writers: Mapping[str | None, int]
    """How many targets each generator wrote; None where that is not known."""
    written_by: str | None = None
    labellers: Mapping[str | None, int]
    """How many labels each annotator gave; None for the input's own."""
    need_review: int
    overruled: int = 0
    """How many of the input's own labels differ from the annotator's."""
    removed: Mapping[str, int]
    license: str | None
    selection: Item | None = None
    """The settings of `dataset`."""
    synthesis: Item | None = None
    """The record of a run of `synthesize`."""

    def __str__(self) -> str:
        jinja = Environment(
            undefined=StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
            autoescape=False,
        )
        jinja.filters |= {"code": _code, "yaml": json.dumps, "n": "{:,}".format}
        jinja.filters |= {"public": public_name, "literal": glob.escape}
        template = jinja.from_string(Path(__file__).with_name("card.md").read_text("utf-8"))
        return template.render(
            **vars(self) | {"sources": [Path(each).name for each in self.sources if each != "-"]},
            labels=list(dict.fromkeys(label for each in self.splits.values() for label in each)),
            total=sum(sum(each.values()) for each in self.splits.values()),
        )


def public_name(model: str) -> str:
    """A model's name without the folder or the server that it was loaded from."""
    return _FOLDERS.sub("", _ADDRESS.sub("a server", model[:1000]), count=1)[:_LONGEST_NAME]


def check_license(license: str | None) -> None:
    if license is not None and not re.fullmatch(r"[\w.+-]{1,60}", license):
        raise A3EError(f"--license takes an id, such as cc-by-4.0, mit or other, not {license!r}.")


def _code(value: object) -> str:
    """A code span that no name can break out of."""
    text = " ".join(str(value).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
