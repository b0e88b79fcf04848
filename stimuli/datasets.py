"""The public sets that `--dataset` names: downloaded once, and read in their authors' formats."""

import os
import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from a3e.errors import A3EError

from .pairs import PairLayout
from .questions import GOLD, with_fields
from .reading import is_stream, read_records
from .records import Columns, Record

_GITHUB = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 30
_A3E = ("zhangxjohn/A3E", "774af04292fdcd92c0af778d055ab1e1d8a236a1")
_PARC = ("orensul/ParallelPARC", "5b88971a6ce1ba120e8bc6f78f2b2c8d623dc622")
_REJECTED_BY_ALL = 443


@dataclass(frozen=True)
class PinnedFile:
    repository: str
    commit: str
    path: str
    sha256: str

    @property
    def url(self) -> str:
        """A3E_DATA_MIRROR stands in for GitHub's address; the hash holds for it too."""
        host = os.environ.get("A3E_DATA_MIRROR", "").rstrip("/") or _GITHUB
        return f"{host}/{self.repository}/{self.commit}/{self.path}"

    def fetch(self, hint: str = "") -> Path:
        """The file in A3E_DATA, or in the user's cache. `hint` ends the message if that fails."""
        import pooch  # Loads requests, which only a data set needs.

        folder = Path(os.environ.get("A3E_DATA") or pooch.os_cache("a3e")).expanduser()
        name = Path(self.path).name
        download = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        try:
            return Path(pooch.retrieve(self.url, self.sha256, name, folder, downloader=download))
        except (OSError, ValueError) as error:
            raise A3EError(
                f"Cannot download {self.url}: {_cause(error)}. "
                f"Get the file another way and save it as {folder / name}. {hint}".strip()
            ) from error


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    if hasattr(error, "request"):
        return f"there is no working connection to it ({type(error).__name__})"
    if isinstance(error, ValueError) and "hash" in str(error):
        return "what arrived does not have the pinned hash"
    return str(error).rstrip(".")


def _read_pairs(path: Path) -> Iterator[Record]:
    return PairLayout().read(path)


def _read_parallelparc(path: Path) -> Iterator[Record]:
    for record in _read_pairs(path):
        kind = record.fields.get("type")
        yield Record.of(record.place, {"kind": kind} | record.fields) if kind else record


def _read_storyanalogy(path: Path) -> Iterator[Record]:
    for record in PairLayout("source", "choices", "answer", answers_from=0).read(path):
        fields = dict(record.fields)
        if isinstance(kinds := fields.pop("types", None), list):
            fields["kind"] = dict(enumerate(kinds, 1)).get(fields.get("target_number", 0))
        yield Record.of(record.place, fields, record.error)


def _read_analobench(path: Path) -> Iterator[Record]:
    """For each story, a question: one story of its cluster, among three of other clusters."""
    columns = Columns((("cluster", "sentence"), ("group", "story")))
    stories = [tuple(columns.pick(r.fields).values()) for r in _whole(read_records(path, columns))]
    draw, questions = random.Random(0), []
    for cluster, story in filter(None, stories):
        alike = [text for other, text in stories if other == cluster and text != story]
        unlike = [text for other, text in stories if other != cluster]
        if alike and len(unlike) >= 3:
            choices, answer = draw.sample(unlike, 3), draw.randrange(4)
            choices.insert(answer, draw.choice(alike))
            questions.append(
                {"group": cluster, "base": story, "choices": choices, "answer": answer}
            )
    if not questions:
        raise A3EError(f"{path} needs a cluster of two stories, and three stories outside it.")
    return PairLayout("base", "choices", "answer", answers_from=0).read(questions)


def _read_voted(candidates: Path, analogies: Path | None = None) -> Iterator[Record]:
    """The candidates with all three votes, which `analogies` lists, and those with none."""
    layout = PairLayout()
    accepted = _whole(layout.read(analogies)) if analogies else []
    known = {str(layout.stories_in(record.fields)) for record in accepted}
    yield from (with_fields(record, {GOLD: True}) for record in accepted)
    records = _whole(layout.read(candidates))
    column = _votes_column(candidates, [record.fields for record in records])
    for record in records:
        votes = _count(record.fields.get(column))
        if votes in (0, 3) and str(layout.stories_in(record.fields)) not in known:
            yield with_fields(record, {GOLD: votes == 3})


def _votes_column(path: Path, rows: list[dict[str, Any]]) -> str:
    """The one that counts from 0 to 3; of several, the one that rejects as many as the set does."""
    counts = {name: Counter(_count(row.get(name)) for row in rows) for name in rows[0]}
    names = [name for name, seen in counts.items() if seen[0] and seen.keys() <= {0, 1, 2, 3, None}]
    names = [name for name in names if counts[name][2] or counts[name][3]]
    names = [name for name in names if counts[name][0] == _REJECTED_BY_ALL] or names
    names = [name for name in names if "vote" in name.casefold()] or names
    if len(names) != 1:
        raise A3EError(
            f"No one column of {path} is plainly the count of votes; it has {', '.join(counts)}. "
            "Leave out --dataset, and pass --gold-column NAME --gold-at-least 3."
        )
    return names[0]


def _count(cell: object) -> float | None:
    """None for a blank, and -1 for what is no number."""
    text = "" if cell is None else str(cell).strip()
    return float(text) if re.fullmatch(r"\d+(\.0)?", text) else -1 if text else None


def _whole(records: Iterable[Record]) -> list[Record]:
    """Leaving a damaged row out would change the set unseen."""
    records = list(records)
    if damaged := next((record for record in records if record.error), None):
        raise A3EError(f"The data set is damaged at {damaged.place}: {damaged.error}.")
    return records


class Dataset(NamedTuple):
    pairs: int
    read: Callable[..., Iterator[Record]]
    """Takes the path of `file`, and then those of `more_files`."""
    file: PinnedFile
    more_files: tuple[PinnedFile, ...] = ()


DATASETS = {
    "gentner": Dataset(
        90,
        _read_pairs,
        PinnedFile(
            *_A3E,
            "data/cognitive_psychology_en.json",
            "ac1362949b70fbc840657bcb1c89b987b6e50ba98ad3c23e70f3f99dd88c37da",
        ),
    ),
    "gentner-zh": Dataset(
        90,
        _read_pairs,
        PinnedFile(
            *_A3E,
            "data/cognitive_psychology_cn.json",
            "ae07eb164c76dd304b9800e6d1c5075dd1dfff870ffaf6442340da111af4ea9a",
        ),
    ),
    "parallelparc": Dataset(
        620,
        _read_parallelparc,
        PinnedFile(
            *_PARC,
            "evaluation/models_evaluation/proparalogy/experiments/"
            "data_for_eval_balanced_shuffled_binary_task.csv",
            "eaf64e2f098b5930f06ac4c161068371c11b96e4113a102fce3c0b863634c811",
        ),
    ),
    "parallelparc-voted": Dataset(
        753,
        _read_voted,
        PinnedFile(
            *_PARC,
            "datasets/gold_set_candidates_for_further_inspection.csv",
            "7bc69115c6392f85936123604b5654adf7cd24191a0e068ddb53c42bf4aee503",
        ),
        (
            PinnedFile(
                *_PARC,
                "datasets/gold_test_set/gold_set_analogies.csv",
                "ecfee95115b87a135eab7cb8a05e0d284623749c8681a57836623d44933687a1",
            ),
        ),
    ),
    "analobench": Dataset(
        1360,
        _read_analobench,
        PinnedFile(
            "JHU-CLSP/AnaloBench",
            "bab03715cc6a3679562382b55404d569d343a11d",
            "data/stories-10.csv",
            "bfe04e2e0b720dee8aa45cb65caebf1af05c57937f34c34f20e32c3fba7b8d66",
        ),
    ),
    "storyanalogy": Dataset(
        1440,
        _read_storyanalogy,
        PinnedFile(
            "loginaway/StoryAnalogy",
            "32ddf0e560d2d52af55e3c43bba6ee5aebdbefc3",
            "src/data/storyanalogy_multiple_choice.json",
            "17d17bb054857084f18d3dbec0cad50f89fba44665d3f05e247e1191d0173eef",
        ),
    ),
}


def read_dataset(name: str, copy: Path | None = None) -> Iterator[Record]:
    """The pairs of a public set, from a local copy or else downloaded once.

    A set's further files are looked for beside the copy, under their published names.
    """
    if name not in DATASETS:
        raise A3EError(f"There is no data set {name!r}. Choose from: {', '.join(DATASETS)}.")
    dataset = DATASETS[name]
    if copy is None:
        hint = f"Or name a copy: a3e eval FILE --dataset {name}"
        return dataset.read(*(file.fetch(hint) for file in (dataset.file, *dataset.more_files)))
    if _has_pairs(copy):
        return _read_parallelparc(copy)
    beside = (copy.with_name(Path(file.path).name) for file in dataset.more_files)
    return dataset.read(copy, *filter(Path.exists, beside))


def _has_pairs(copy: Path) -> bool:
    """Whether a copy has a row with gold for each pair already, as an output of ours does."""
    with suppress(A3EError):
        first = None if is_stream(copy) else next(_read_pairs(copy))
        return bool(first and PairLayout().gold_name(first.fields))
    return False
