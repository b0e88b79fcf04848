"""The public sets that `--dataset` names: downloaded once, and read in their authors' formats."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from a3e.errors import A3EError

from .pairs import PairLayout
from .reading import read_records
from .records import Columns, Record

_GITHUB = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 30
_A3E = ("zhangxjohn/A3E", "774af04292fdcd92c0af778d055ab1e1d8a236a1")
_QUESTION = ("source", "choices", "answer")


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
    """A pair for each choice. A copy that has a row for each pair already is read as it is."""
    records = read_records(path, Columns((_QUESTION, ("base", "target"))))
    for number, record in enumerate(records, 1):
        yield from _choices(record, f"q{number}") if "choices" in record.fields else [record]


def _choices(record: Record, question: str) -> Iterator[Record]:
    source, choices, answer = map(record.fields.get, _QUESTION)
    if not isinstance(choices, list) or answer not in range(len(choices)):
        yield record._replace(error="`answer` is not the number of one of the `choices`")
        return
    types = record.fields.get("types")
    kinds = dict(enumerate(types)) if isinstance(types, list) else {}
    for at, choice in enumerate(choices):
        pair = {"id": f"{question}-{at + 1}", "base": source, "target": choice}
        gold = {"question": question, "kind": kinds.get(at), "is_analogy": at == answer}
        yield Record.of(record.place, pair | gold)


class Dataset(NamedTuple):
    pairs: int
    read: Callable[[Path], Iterator[Record]]
    file: PinnedFile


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
            "orensul/ParallelPARC",
            "5b88971a6ce1ba120e8bc6f78f2b2c8d623dc622",
            "evaluation/models_evaluation/proparalogy/experiments/"
            "data_for_eval_balanced_shuffled_binary_task.csv",
            "eaf64e2f098b5930f06ac4c161068371c11b96e4113a102fce3c0b863634c811",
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
    """The pairs of a public set, from a local copy or else downloaded once."""
    if name not in DATASETS:
        raise A3EError(f"There is no data set {name!r}. Choose from: {', '.join(DATASETS)}.")
    dataset = DATASETS[name]
    hint = f"Or name a copy: a3e eval FILE --dataset {name}"
    return dataset.read(copy or dataset.file.fetch(hint))
