"""The report and review page."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from a3e.jsontext import digest
from a3e.schema import Label

from .. import pages
from . import figures
from .cases import Case, Entry
from .evidence import Evidence
from .sampling import View
from .scoring import Score
from .tables import comparison_tables, label_table

_FILES = Path(__file__).with_name("review")
_SCRIPTS = ("marks.js", "cards.js", "audit.js", "page.js")


def report_page(
    name: str,
    cases: Sequence[Case],
    entries: Sequence[Entry],
    scores: Sequence[Score],
    notes: Sequence[str],
    view: View,
) -> str:
    data = _data(cases, entries, view)
    body = pages.fill(
        _FILES / "page.html",
        summary=None if view.blind else _summary(cases, entries, scores, notes),
        total=max(len(cases), *(entry.label_counts().total() for entry in entries)),
        listed=len(data["listed"]),
        annotators=[entry.name for entry in entries],
        labels=list(Label),
        view=view,
    )
    return pages.render_page(
        f"{'Blind audit' if view.blind else 'Analogy report'}: {name}",
        body,
        data=data,
        styles=[_FILES / "page.css"],
        scripts=[_FILES / script for script in _SCRIPTS],
    )


def _summary(
    cases: Sequence[Case], entries: Sequence[Entry], scores: Sequence[Score], notes: Sequence[str]
) -> dict[str, Any]:
    gold = Counter(str(case.gold) for case in cases if isinstance(case.gold, Label))
    counts = {"gold": gold} | {entry.name: entry.label_counts() for entry in entries}
    return {
        "notes": notes,
        "tables": [table.html() for table in comparison_tables(scores)] if scores else [],
        "distribution": figures.distribution_figure({k: v for k, v in counts.items() if v}),
        "details": {score["annotator"]: _details(score) for score in scores if score["pairs"]},
    }


def _details(score: Score) -> list[pages.Html]:
    parts = [figures.confusion_figure(score), label_table(score).html()]
    if score["calibration"]:
        parts.append(figures.calibration_figure(score["calibration"]["bins"]))
    return parts


def _data(cases: Sequence[Case], entries: Sequence[Entry], view: View) -> dict[str, Any]:
    listed, audited = view.listed(cases), view.audited(cases, entries[0])
    evidence = Evidence()
    pairs = {
        at: evidence.pair(cases[at], [entry.annotations[at] for entry in entries])
        for at in dict.fromkeys(listed + audited)
    }
    places = {at: place for place, at in enumerate(pairs)}
    return {
        "key": digest([cases[at].pair for at in pairs]),
        "labels": [
            {"name": label, "analogy": label.is_analogy, "colour": figures.COLOURS[label]}
            for label in Label
        ],
        "annotators": [entry.name for entry in entries],
        "census": entries[0].label_counts(),
        "stories": evidence.stories,
        "pairs": list(pairs.values()),
        "listed": [places[at] for at in listed],
        "audited": [places[at] for at in audited],
    }
