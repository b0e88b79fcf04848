"""`make_dataset`: labelled pairs as a folder that `datasets.load_dataset` opens."""

from __future__ import annotations

import logging
import math
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import chain, count, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow.parquet as pq

from .annotator import Decision
from .errors import A3EError
from .evals.annotation.inputs import layout_of, several
from .evals.card import Card, check_license
from .evals.dataset_rows import LABELS, DatasetRows
from .jsontext import printable
from .settings import STANDARD_STREAM, PathLike
from .stimuli import splits
from .stimuli.pairs import LayoutOptions, PairLayout
from .stimuli.reading import Data, is_stream, path_of, rows_of
from .stimuli.records import NoRowsError
from .store.database import Database, real_path
from .store.jobs import Call
from .store.outputs import Outputs, file_digest, open_outputs
from .store.runs import Run

if TYPE_CHECKING:
    from .synthesis import Synthesis

log = logging.getLogger("a3e")

_CARD = Path("README.md")
_FILE_SUFFIXES = (".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".gz", ".zip")
_REASONS = {
    splits.MERGED: "merged with another row of the same pair, because their labels differed",
    splits.DUPLICATE: "duplicate of an earlier pair with the same label",
    splits.NEAR_DUPLICATE: "near-duplicate of an earlier pair with the same label",
    splits.BRIDGE: "its two stories belong to different splits",
    splits.SURPLUS: "surplus, to balance the labels",
}


@dataclass(frozen=True, kw_only=True)
class DatasetSummary:
    """What `make_dataset` wrote. `str()` gives the lines that the command prints.

    Attributes:
        folder: Where the data set is. It has a number if the named folder had to be kept.
        splits: Each split's count of each label.
        removed: How many rows were left out, by the reason.
        unreadable: How many of those could not be read.
        overruled: How many pairs have a label from the input that differs from the model's.
        other_columns: The input's own columns that the data set has too.
    """

    folder: Path
    splits: dict[str, dict[str, int]]
    removed: dict[str, int]
    unreadable: int
    overruled: int
    other_columns: list[str]

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        labels = sum(map(Counter, self.splits.values()), Counter[str]())
        sizes = ", ".join(f"{sum(each.values()):,} {name}" for name, each in self.splits.items())
        yield f"{labels.total():,} pair{'s' * (labels.total() != 1)} in {self.folder}: {sizes}"
        yield from (f"  {label:<18}{number:>8,}" for label, number in labels.items())
        yield from (f"Removed {number:,}: {reason}." for reason, number in self.removed.items())
        if self.overruled:
            yield f"Your label differed from the model's, and was used, for {self.overruled:,}."
        if others := ", ".join(self.other_columns):
            yield f"The input's other columns are in it too: {printable(others)}."
        if len(set(labels.values())) > 1:
            yield "The labels are uneven; see --balance and --per-label."


def make_dataset(
    data: Data | Sequence[Data] | Synthesis,
    output: PathLike,
    *,
    split: Mapping[str, float] | str | Sequence[str] | None = None,
    per_label: int | None = None,
    balance: bool = False,
    seed: int = 0,
    license: str | None = None,
    written_by: str | None = None,
    db: PathLike | None = None,
    **options: Unpack[LayoutOptions],
) -> DatasetSummary:
    """Write labelled pairs as a Hugging Face data set, with splits and a card.

    Duplicates and near-duplicates within a label are removed, as are rows that failed or were
    rejected. No story, or near-copy of one, stands in two splits. A pair stands once: a gold label
    wins over an annotation, and otherwise the later.

    Args:
        data: What `annotate`, `filter` or `synthesize` made: a file, a list of files, an iterable
            of mappings, a DataFrame or a Dataset; or what `Annotator.decide` or `synthesize`
            returns. A list may end with corrections. A row with no annotation needs a gold label.
        output: The folder. If it holds files that would be lost, the new one gets a number.
        split: Each split's share, as `{"train": 0.8, "test": 0.2}` or `train=0.8,test=0.2`.
            Without it all rows are `train`.
        per_label: Keep at most this many pairs of each label.
        balance: Keep only as many pairs of each label as the rarest has.
        seed: Seeds the splits and the choice of rows.
        license: The licence's id, such as `cc-by-4.0`.
        written_by: For the card, who wrote the targets of rows that do not say.
        db: An SQLite file that records what was written, so that a later call may replace it.
        **options: See `a3e.LayoutOptions`.
    """
    layout, shares, sources = PairLayout.take(options), _shares(split), _sources(data)
    _check(per_label, seed, options)
    check_license(license)
    paths = [path for path in map(path_of, sources) if path]
    _check_folder(Path(output), [*paths, *([Path(db)] if db else [])])
    with ExitStack() as stack:
        outputs = stack.enter_context(open_outputs(db, Call("dataset", {})))
        outputs.protect(*paths)
        # Beside the output, because the usual place for temporary files may be in memory.
        beside = next(each for each in Path(output, "data").absolute().parents if each.is_dir())
        texts, spool = (stack.enter_context(TemporaryFile(dir=beside)) for _ in range(2))
        rows = DatasetRows(texts, spool)
        _read(rows, sources, layout)
        places, most = _choose(rows, shares, per_label, balance, seed)
        removed = rows.removed + Counter(
            {why: int((places == at).sum()) for at, why in _REASONS.items()}
        )
        labels = {name: _count(rows.labels[places == at]) for at, name in enumerate(shares)}
        files = {name: Path("data", f"{name}.parquet") for name in shares}
        draft = Path(stack.enter_context(TemporaryDirectory(prefix=".a3e-", dir=beside)))
        (draft / "data").mkdir()
        credits = rows.write(places, [draft / file for file in files.values()])
        card = Card(
            files={name: file.as_posix() for name, file in files.items()},
            splits=labels,
            sources=list(map(str, paths)),
            written_by=written_by,
            removed=removed,
            license=license,
            selection={"version": version("a3e"), "seed": seed, "per_label": most}
            | {"was_filtered": rows.was_filtered or _were_filtered(paths, outputs.database)},
            **vars(credits),
        )
        (draft / _CARD).write_bytes(str(card).encode(errors="backslashreplace"))
        folder = _publish(draft, Path(output), outputs)
    return DatasetSummary(
        folder=folder,
        splits=labels,
        removed=dict(removed),
        unreadable=rows.unreadable,
        overruled=credits.overruled,
        other_columns=rows.other_columns,
    )


def _shares(split: Mapping[str, float] | str | Sequence[str] | None) -> dict[str, float]:
    if isinstance(split, list | tuple) and all(isinstance(each, str) for each in split):
        split = ",".join(split) or None
    given = (
        [part.partition("=")[::2] for part in split.split(",")] if isinstance(split, str) else None
    )
    parts = given or list(dict(split or {"train": 1}).items())  # type: ignore[arg-type]
    try:
        shares = {str(name).strip(): float(share) for name, share in parts}
    except (TypeError, ValueError):
        raise A3EError(f"--split takes the form train=0.8,test=0.2, not {split!r}.") from None
    if wrong := [name for name in shares if not re.fullmatch(r"(?!all$)\w+", name, re.A | re.I)]:
        raise A3EError(
            f"{wrong[0]!r} cannot name a split. Use letters, digits and _, but not `all`."
        )
    if len({name.lower() for name in shares}) < len(parts):
        raise A3EError("--split names a split twice.")
    if min(shares.values()) <= 0 or not math.isclose(sum(shares.values()), 1, abs_tol=0.011):
        raise A3EError(f"The shares of --split must be above 0 and add up to 1, unlike {split!r}.")
    return shares


def _sources(data: Any) -> list[Data]:
    return (
        [data.accepted + data.rejected]
        if hasattr(type(data), "accepted")
        else several(data) or [data]
    )


def _read(rows: DatasetRows, sources: Sequence[Data], layout: PairLayout) -> None:
    """One of several inputs may be empty, as the rejected rows often are."""
    for number, source in enumerate(sources, 1):
        own = layout_of(source, layout, number)
        try:
            rows.read(source if path_of(source) else (_row(e, own) for e in rows_of(source)), own)
        except NoRowsError:
            if len(sources) == 1:
                raise
            log.info("%s has no rows.", path_of(source) or f"Table {number}")


def _row(row: Any, layout: PairLayout) -> Any:
    """A decision becomes the row that `filter` writes."""
    if not isinstance(row, Decision):
        return row
    fields = row.row
    if not isinstance(fields, Mapping):
        stories = fields if isinstance(fields, tuple | list) else ()
        fields = dict(zip_longest(layout.columns.choices[0], stories[:2]))
    return {**fields, "annotation": row.annotation.model_dump() | {"outcome": row.outcome}}


def _check(per_label: int | None, seed: int, unknown: Mapping[str, object]) -> None:
    if unknown:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if per_label is not None and per_label < 1:
        raise A3EError(f"--per-label must be above 0, not {per_label}.")
    if not 0 <= seed < 2**32:
        raise A3EError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")


def _check_folder(output: Path, private: Sequence[Path]) -> None:
    if output == STANDARD_STREAM or (os.path.lexists(output) and not output.is_dir()):
        raise A3EError(f"A data set is a folder, which {output} is not.")
    if output.suffix.lower() in _FILE_SUFFIXES:
        raise A3EError(f"A data set is a folder. Name it without {output.suffix}.")
    for path in private:
        if not is_stream(path) and real_path(path).is_relative_to(real_path(output)):
            raise A3EError(
                f"The folder {output} holds {path}, which would be published with it. "
                "Give the data set a folder of its own."
            )


def _choose(
    rows: DatasetRows, shares: dict[str, float], most: int | None, balance: bool, seed: int
) -> tuple[splits.Places, int | None]:
    """Each row's split, and the limit on each label."""
    if not len(rows.labels):
        reasons = "; ".join(f"{number:,} {reason}" for reason, number in rows.removed.items())
        raise A3EError(
            f"No row is left ({reasons or 'there were none'}). "
            "A row needs an annotation or a gold label."
        )
    places = rows.merge_repeats()
    splits.assign(rows.numbers, places, rows.stories, list(shares.values()), seed)
    if balance:
        rarest = min(_count(rows.labels[places >= 0]).values(), default=0)
        most = min(most or rarest, rarest)
    if most:
        splits.limit_labels(places, rows.labels, list(shares.values()), most, seed)
    if empty := [name for at, name in enumerate(shares) if at not in places]:
        raise A3EError(
            f"No row is left for the split {empty[0]}: there are too few, or they all share "
            "stories or near-copies, which may not stand in two splits. Add rows, or split less."
        )
    return places, most


def _were_filtered(paths: Sequence[Path], database: Database | None) -> bool:
    """The rows that `filter` keeps bear no mark, but the last run to write their file tells."""
    runs = sorted(Run.all(database) if database else [], key=lambda run: run.id)
    commands = {run.output: run.rerun.get("command") for run in runs}
    return any(commands.get(str(path.resolve())) == ["filter"] for path in paths)


def _count(labels: splits.Numbers) -> dict[str, int]:
    return {LABELS[at]: int(number) for at, number in enumerate(np.bincount(labels)) if number}


def _publish(draft: Path, named: Path, outputs: Outputs) -> Path:
    """A folder's files are replaced all together or not at all, lest old and new splits mix."""
    folder = named
    if objection := _objection(draft, named, outputs):
        whole = named if named.name not in ("", "..") else named.resolve()
        numbered = (whole.with_name(f"{whole.name}-{number}") for number in count(2))
        folder = next(each for each in numbered if not _objection(draft, each, outputs))
        log.warning("%s %s, so it is kept. The new folder is %s.", named, objection, folder)
    (folder / "data").mkdir(parents=True, exist_ok=True)
    old, new = _files_in(folder), _files_in(draft)
    for file in dict.fromkeys(chain(old, new)):
        outputs.check(folder / file)
    for file in reversed(old):
        (folder / file).unlink()
    for file in new:
        outputs.write(folder / file, partial(shutil.move, draft / file), named=True, quiet=True)
    log.info("Wrote %s", folder)
    return folder


def _objection(draft: Path, folder: Path, outputs: Outputs) -> str | None:
    if any(os.path.lexists(each) and not each.is_dir() for each in (folder, folder / "data")):
        return "holds other files"
    for file in _files_in(folder):
        ours, theirs = draft / file, folder / file
        is_same = ours.exists() and theirs.is_file() and file_digest(ours) == file_digest(theirs)
        if not (is_same or outputs.wrote(theirs)):
            return f"holds a {file} that was edited, or that a3e has no record of"
    return "holds a larger data set" if _size(folder) > _size(draft) else None


def _files_in(folder: Path) -> list[Path]:
    """The splits, then the card that names them."""
    files = [*sorted(folder.glob("data/*.parquet")), folder / _CARD]
    return [file.relative_to(folder) for file in files if file.exists()]


def _size(folder: Path) -> int:
    return sum(pq.read_metadata(file).num_rows for file in folder.glob("data/*.parquet"))
