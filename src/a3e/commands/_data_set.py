"""The three files that `synthesize` writes."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

from a3e import store
from a3e.errors import A3EError
from a3e.graphs import synthesis
from a3e.settings import Settings
from a3e.store import STANDARD_STREAM

from . import _summary as summary
from ._output import check_outputs, write_run


@dataclass(frozen=True)
class DataSetFiles:
    accepted: Path
    rejected: Path | None
    card: Path | None

    @classmethod
    def choose(
        cls, file: Path, settings: Settings, options: Mapping[str, Any], recipe: str
    ) -> Self:
        is_piped = store.is_stream(file)
        accepted = options["output"] or (STANDARD_STREAM if is_piped else _default(file, recipe))
        rejected = options["rejected"] or _beside(accepted, ".rejected.jsonl")
        card = options["card"] or _beside(accepted, ".card.md")
        check_outputs(file, settings, *filter(None, (accepted, rejected)))
        if card == STANDARD_STREAM:
            raise A3EError("The card cannot go to stdout. Give --card a file name.")
        if card:
            store.check_destination(card, protect=[file, settings.db, accepted, rejected])
        return cls(accepted, rejected, card)

    def write(self, run: store.Run) -> None:
        if not self.rejected:
            summary.say(summary.unwritten_lines(run))
        for path, accepted in ((self.rejected, False), (self.accepted, True)):
            if path == STANDARD_STREAM:
                store.print_rows(_lines(run, accepted))
            elif path:
                write_run(run, partial(_lines, run, accepted), path)
        if self.card:
            data = None if self.accepted == STANDARD_STREAM else self.accepted
            synthesis.write_card(run, data, self.card)
            summary.say([f"Wrote {self.card}"])


def _lines(run: store.Run, accepted: bool) -> Iterator[str]:
    joiner = store.Joiner(None)
    for row in run.rows.settled():
        if (row.outcome.result["outcome"] == "accepted") == accepted:
            yield joiner.join(row.body, row.outcome.body)


def _beside(output: Path, ending: str) -> Path | None:
    return None if output == STANDARD_STREAM else output.with_name(output.stem + ending)


def _default(file: Path, recipe: str) -> Path:
    """The first name under which nothing from other models, settings or bases is kept."""
    endings = (f"-{number}" if number > 1 else "" for number in count(1))
    paths = (file.with_name(f"{file.stem}.synthesized{ending}.jsonl") for ending in endings)
    ours = (file.name, recipe)
    return next(
        path
        for path in paths
        if all(_origin(each) in (None, ours) for each in (path, _beside(path, ".rejected.jsonl")))
    )


def _origin(path: Path | None) -> tuple[str, ...] | None:
    """None where there is nothing to lose."""
    if not path or not path.exists() or not path.stat().st_size:
        return None
    try:
        with path.open("rb") as file:
            origin = json.loads(file.readline())["origin"]
        return origin["file"], origin["recipe"]
    except (OSError, ValueError, LookupError, TypeError):
        return ()
