"""The analogies that Bueno et al. collected. They have no licence, so they are not shipped."""

from pathlib import Path
from typing import Any

from a3e.errors import A3EError

from ..datasets import PinnedFile
from ..reading import open_text
from .design import LETTERS, label_named
from .files import Table, read_table
from .verbs import verb_named

SOURCE = PinnedFile(
    "anonymousACL/analogy_prompting",
    "1a7407d4031d9a31c90a48d9d00400ee2ba9f556",
    "src/fullpaper/results/analogy_labels/annotated_human_analogies_gpt-4.txt",
    "6b2c86eb8b351675b63d1ec9438e47913c45fa4f56b20ddab0256595f068cda6",
)


def human_analogies(path: Path | None = None) -> Table:
    """From the authors' text file or any label file. The authors' labels are GPT-4o's."""
    path = path or SOURCE.fetch(
        "Or name a copy: as the FILE of `label`, else with --human-analogies."
    )
    if path.suffix.lower() != ".txt":
        return read_table(path)
    table = Table(str(path), [])
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            try:
                table.rows.extend((f"line {number}", row) for row in _rows(line.strip()))
            except (ValueError, KeyError):
                problem = "expected a verb, then as many letters as analogies and labels, with tabs"
                raise table.fault(f"line {number}", problem) from None
    if not table.rows:
        raise A3EError(f"{path} holds no analogies.")
    return table


def _rows(line: str) -> list[dict[str, Any]]:
    if not line:
        return []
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
