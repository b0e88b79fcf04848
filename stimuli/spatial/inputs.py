"""Reading the study's inputs: responses, labels, survey answers and forms' exports."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from a3e.errors import A3EError
from a3e.schema import Item
from a3e.settings import DEFAULT_DATABASE, PathLike
from a3e.store.database import Database
from a3e.store.runs import Run

from ..datasets import PinnedFile
from ..reading import Data, path_of, read_records, read_text, rows_of, unzipped
from ..records import Columns, find_column
from .design import LETTERS, label_named
from .verbs import verb_named

Inputs = Data | int
"""A file, a folder, a run's number, rows, a DataFrame or a Dataset; or a list of any of these."""

HUMAN_ANALOGIES = PinnedFile(
    "anonymousACL/analogy_prompting",
    "1a7407d4031d9a31c90a48d9d00400ee2ba9f556",
    "src/fullpaper/results/analogy_labels/annotated_human_analogies_gpt-4.txt",
    "6b2c86eb8b351675b63d1ec9438e47913c45fa4f56b20ddab0256595f068cda6",
)
"""The analogies that Bueno et al. collected. They have no licence, so they are not shipped."""
EXTENSIONS = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
"""Of the files that are read in a folder."""

_CONTENT = ("response", "analogy", "label", "choice", "choice_letter")
_OF_A_FORM = ("timestamp", "start_time", "participant", "item", "id")
_NESTED = ("options", "id_to_direction", "id_to_direction_drawn", "rejected", "arrow_check")
_OTHERS = ("verb", "model", "source", "rendering", "prompting", "layout", "status")


@dataclass(frozen=True)
class StudyInput:
    """One file, stored run or list of rows."""

    name: str
    rows: list[tuple[str, Item]]
    """Each row's place and fields. The columns that the study knows have its own spelling."""

    @cached_property
    def columns(self) -> dict[str, None]:
        return dict.fromkeys(name for _, row in self.rows for name in row)

    def fault(self, place: str, problem: object) -> A3EError:
        return A3EError(f"{self.name}, {place}: {problem}.")


@dataclass(frozen=True)
class _StudyColumns(Columns):
    """A form names its columns freely, so no fixed set of names would find its header."""

    def find(self, names: Iterable[str]) -> tuple[str, ...] | None:
        titles = tuple(name for name in names if str(name).strip())
        known = set(_spellings(titles).values())
        asks = sum(bool(re.search("(?i)choice|analogy", title)) for title in titles)
        is_form = len(titles) > 1 and (asks > 1 or not known.isdisjoint(_OF_A_FORM))
        return titles if is_form or not known.isdisjoint(_CONTENT) else None


_COLUMNS = _StudyColumns(
    (("verb", "response"), ("verb", "choice"), ("analogy",), ("label",)),
    "A form's export needs a column such as 'fled: choice' for each verb.",
)


def read_inputs(data: Inputs | None, db: PathLike | None, encoding: str | None) -> list[StudyInput]:
    """Without `data`, the runs of the last `spatial run`. A file named twice counts once."""
    db = Path(db or DEFAULT_DATABASE)
    if data is None:
        with Database(db, create=False) as database:
            return list(map(_stored, _last_study(database)))
    found: dict[object, StudyInput] = {}
    for each in _each_input(data):
        if isinstance(each, int):
            with Database(db, create=False) as database:
                found[each] = _stored(Run.find(database, each))
        else:
            key = each.resolve() if isinstance(each, Path) else object()
            found[key] = found.get(key) or read_input(each, encoding)
    return list(found.values())


def read_input(data: Data, encoding: str | None = None) -> StudyInput:
    """A damaged row stops the reading: leaving it out would change the figures unseen."""
    found = StudyInput(str(path_of(data) or "rows"), [])
    for record in read_records(data, _COLUMNS, encoding):
        if record.error:
            raise found.fault(record.place, record.error)
        found.rows.append((record.place, _row(record.fields)))
    return found


def read_human_analogies(data: Data | None = None, encoding: str | None = None) -> StudyInput:
    """From the authors' text file or any file of labels. The authors' labels are GPT-4o's."""
    if data is None:
        hint = "Or name a copy: as the FILE of `label`, else with --human-analogies."
        data, encoding = HUMAN_ANALOGIES.fetch(hint), "utf-8"
    if not (path := path_of(data)) or path.suffix.lower() != ".txt":
        return read_input(data, encoding)
    found = StudyInput(str(path), [])
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(path, encoding)), 1):
        try:
            rows = _authors_rows(line.strip()) if line.strip() else []
        except (ValueError, KeyError):
            problem = "expected a verb, then as many letters as analogies and labels, with tabs"
            raise found.fault(f"line {number}", problem) from None
        found.rows.extend((f"line {number}", row) for row in rows)
    if not found.rows:
        raise A3EError(f"{path} holds no analogies.")
    return found


def rows_in(run: Run) -> list[Item]:
    """A run's rows with their results, as its file has them."""
    return [row.fields | result.fields for row, result in run.results()]


def _each_input(data: Any) -> Iterator[Path | int | list[Item]]:
    is_number = isinstance(data, str) and data.isdecimal() and not Path(data).is_file()
    if is_number or isinstance(data, int):
        yield int(data)
    elif isinstance(data, str | os.PathLike):
        yield from _files_at(Path(data))
    elif (items := list(rows_of(data))) and isinstance(items[0], Mapping):
        yield items
    else:
        yield from (each for item in items for each in _each_input(item))


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(
        each for each in path.glob("[!.~]*") if unzipped(each).suffix.lower() in EXTENSIONS
    )
    if not found:
        raise A3EError(f"The folder {path} holds no {', '.join(EXTENSIONS)} files.")
    return found


def _last_study(database: Database) -> list[Run]:
    runs = [each for each in Run.all(database) if each.kind == "spatial"]
    if not runs:
        raise A3EError(f"{database.path} has no runs of `spatial run`. Name the files to read.")
    # A command whose prompts or model changed has older runs of the same names.
    return list({each.name: each for each in runs if each.job == runs[-1].job}.values())


def _stored(run: Run) -> StudyInput:
    if run.kind not in ("spatial", "spatial labels"):
        raise A3EError(f"Run {run.id} ({run.name}) holds no spatial responses or labels.")
    if not run.is_finished:
        raise A3EError(f"Run {run.id} is unfinished. Resume it first.")
    rows = [(f"row {number}", row) for number, row in enumerate(rows_in(run), 1)]
    return StudyInput(f"run {run.id}", rows)


def _row(fields: Item) -> Item:
    spellings = _spellings(tuple(fields))
    row = {spellings.get(name, name): value for name, value in fields.items()}
    if row.get("verb") is not None:
        row["verb"] = verb_named(row["verb"])
    for name in _NESTED:
        # A CSV holds lists and mappings as JSON text.
        if isinstance(row.get(name), str):
            with suppress(ValueError, RecursionError):
                row[name] = json.loads(row[name] or "null")
    return row


@lru_cache(maxsize=64)
def _spellings(titles: tuple[str, ...]) -> dict[str, str]:
    """From a file's spelling of each column that the study knows to the study's own."""
    known = (*_CONTENT, *_OF_A_FORM, *_NESTED, *_OTHERS)
    return {title: name for name in known if (title := find_column(titles, name))}


def _authors_rows(line: str) -> list[Item]:
    verb, letters, analogies, labels = line.split("\t")
    answers = zip(letters.split(","), analogies.split("|||"), labels.split(","), strict=True)
    return [
        {
            "source": "human",
            "rendering": "visual",
            "verb": verb_named(verb),
            "analogy": analogy.strip(),
            "label": label_named(label) or label.strip(),
            "choice": LETTERS[letter.strip()],
        }
        for letter, analogy, label in answers
    ]
