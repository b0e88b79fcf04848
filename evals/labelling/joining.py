"""Laying files that are already annotated side by side."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from a3e.errors import A3EError, RowError
from a3e.schema import Annotation, Label
from a3e.stimuli.labels import annotation_in

from .cases import Case, Entry, Key, keyed


def annotators_in(cases: Iterable[Case]) -> set[str]:
    return {found.annotator for case in cases if (found := annotation_of("", case))}


def join_files(files: Mapping[str, Sequence[Case]]) -> tuple[list[Case], dict[str, Entry]]:
    """An entry for each annotated file. The labels of any other file overrule their gold."""
    cases: dict[Key, Case] = {}
    answers: dict[str, dict[Key, Annotation | None]] = {}
    for name, rows in files.items():
        found = {key: annotation_of(name, case) for key, case in keyed(rows)}
        if any(found.values()):
            answers[name] = found
            _add(cases, name, rows)
    for name, rows in files.items():
        if name not in answers:
            _overrule(cases, name, rows)
    entries = {
        name: Entry(_annotator(found.values()), [found.get(key) for key in cases])
        for name, found in answers.items()
    }
    return list(cases.values()), _told_apart(entries)


def annotation_of(name: str, case: Case) -> Annotation | None:
    try:
        return annotation_in(case.record.fields)
    except RowError as error:
        # A damaged annotation gave no label, which is what a failure is.
        cause = f"{name}, {case.record.place}: {error}"
        return Annotation(status="failed", annotator="", error=cause)


def as_annotated(case: Case) -> Case:
    """For auditing a set that came with labels alone: they stand in for an annotation."""
    if annotation_of("", case) or not isinstance(case.gold, Label):
        return case
    annotation = {"label": case.gold, "annotator": "the set's own labelling"}
    record = case.record._replace(fields=case.record.fields | {"annotation": annotation})
    return Case(record, case.pair, gold=None)


def _add(cases: dict[Key, Case], name: str, rows: Sequence[Case]) -> None:
    for key, case in keyed(rows):
        known = cases.setdefault(key, case).gold
        if known is None:
            cases[key] = case
        elif case.gold not in (None, known):
            raise A3EError(
                f"{name}, {case.record.place}: the gold is {case.gold}, "
                f"but an earlier file has {known} for the same pair."
            )


def _overrule(cases: dict[Key, Case], name: str, rows: Sequence[Case]) -> None:
    labels = {key: case.gold for key, case in keyed(rows) if key in cases and case.gold is not None}
    if not labels:
        raise A3EError(f"{name} has no annotations, and no label for any annotated pair.")
    binary = any(isinstance(case.gold, bool) for case in cases.values())
    for key, case in cases.items():
        # A pair that was corrected once is corrected wherever it is repeated.
        if (gold := labels.get(key, labels.get((case.pair, 0)))) is not None:
            coarse = gold if isinstance(gold, bool) else gold.is_analogy
            cases[key] = replace(case, gold=coarse if binary else gold)


def _annotator(annotations: Iterable[Annotation | None]) -> str:
    """A cascade's rows name several."""
    names = {each.annotator for each in annotations if each and each.annotator}
    return " + ".join(sorted(names)) or "unnamed"


def _told_apart(entries: dict[str, Entry]) -> dict[str, Entry]:
    counts = Counter(entry.name for entry in entries.values())
    for source, entry in entries.items():
        if counts[entry.name] > 1:
            entry.name += f" [{source}]"
    return entries
