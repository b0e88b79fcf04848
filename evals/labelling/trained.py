"""Keeping the embedded model from being scored on what it learnt from."""

from collections.abc import Sequence
from pathlib import Path

from a3e.errors import A3EError
from a3e.models.embedded.fitted import trained_on

from .cases import Case, Entry


def trained_cases(cases: Sequence[Case], fitted: Path | None) -> set[int]:
    return {at for at, case in enumerate(cases) if trained_on(*case.pair, fitted)}


def leave_out_trained(cases: Sequence[Case], entry: Entry, fitted: Path | None) -> None:
    """For annotations made earlier, which tell only the file name of a fitted model."""
    if all(case.gold is None for case in cases):
        return
    for annotator in {each.annotator for each in entry.annotations if each}:
        kind, _, name = annotator.partition(":")
        if kind != "embedded":
            continue
        path = (fitted if fitted and fitted.name == name else Path(name)) if name else None
        if path and not path.is_file():
            raise A3EError(
                f"The annotations are by the fitted model {name}, whose training pairs must be "
                f"left out of its score. Say where it is: --embedded PATH/{name}"
            )
        entry.trained_on |= trained_cases(cases, path)
