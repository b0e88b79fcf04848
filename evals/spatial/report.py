"""The report: one page, and the same tables and figures as CSV, LaTeX and SVG files."""

import re
from collections.abc import Iterator
from pathlib import Path

from a3e.jsontext import to_json
from a3e.store.outputs import Outputs

from .. import pages
from ..tables import Table, cell_text
from . import figures, tables
from .figures import Drawing
from .scores import Scores
from .tables import Sheet

_LATEX = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's end, these two would be read as options of the line break.
    "[": "{[}",
    "*": "{*}",
}

Part = Sheet | Drawing
Sections = dict[str, list[Part]]


def report_sections(scores: Scores) -> Sections:
    answered = [run for run in scores.runs if run["responses"] or run["failed"]]
    printed = tables.published_runs()
    sections: Sections = {
        "choices": [
            *figures.axis_correlations(scores),
            *tables.paper_tables(answered, [*scores.sets]),
        ],
        "further": [*tables.further_tables(scores)],
        "labels": [*figures.label_correlations(scores), *tables.label_tables(scores)],
        "verbs": [*figures.verb_correlations(scores)],
        "people": [figures.human_choices(scores), *tables.human_tables(scores)],
        "published": [
            *tables.paper_tables(printed, ["richardson", "bueno"], "published-"),
            tables.label_table(printed, "published-"),
        ],
    }
    return {
        name: [part for part in parts if isinstance(part, Drawing) or part.rows]
        for name, parts in sections.items()
    }


def report_page(scores: Scores, sections: Sections) -> str:
    body = pages.fill(
        Path(__file__).with_name("report.html"),
        runs=scores.runs,
        warnings=list(warnings_about(scores)),
        **{name: list(map(_html, parts)) for name, parts in sections.items()},
    )
    styles = [Path(__file__).with_name("spatial.css")]
    return pages.render_page("Spatial intuitions of models and people", body, styles=styles)


def warnings_about(scores: Scores) -> Iterator[str]:
    known = set().union(*scores.sets.values())
    for run in scores.runs:
        name, check = f"{run['name']} ({run['rendering']}, {run['prompting']})", run["arrow_check"]
        if check and not check["passed"]:
            yield (
                f"{name} cannot see the arrows: it found {check['correct']} of {check['asked']} in "
                "the check. Its choices say nothing about its sense of direction."
            )
        if unknown := [verb for verb in run["valid_counts"] if verb not in known]:
            yield (
                f"{name} has {len(unknown)} verbs, such as {unknown[0]!r}, about which no people "
                "were asked. The comparisons leave them out; `spatial survey` can collect answers."
            )
        if run["failed"]:
            yield f"{name} lacks {run['failed']} answers, because the requests failed. Resume it."


def export_files(sections: Sections, folder: Path, outputs: Outputs) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for part in (part for parts in sections.values() for part in parts):
        if isinstance(part, Sheet):
            _write_csv(part, folder / f"{part.name}.csv", outputs)
            outputs.write_text(folder / f"{part.name}.tex", _latex(part), named=False)
        else:
            svg = re.search(r"(?s)<svg.*</svg>", _html(part))
            assert svg
            outputs.write_text(folder / f"{part.name}.svg", svg[0], named=False)


def as_text(sheet: Sheet) -> str:
    return Table(sheet.caption, sheet.header, _cells(sheet), sheet.names).text()


def _cells(sheet: Sheet) -> list[list[str]]:
    return [
        [cell_text(cell) + "*" * isinstance(cell, tables.Starred) for cell in row]
        for row in sheet.rows
    ]


def _html(part: Part) -> pages.Html:
    if isinstance(part, Drawing):
        return pages.inline_svg(part.figure, part.caption)
    return Table(part.caption, part.header, _cells(part), part.names).html()


def _write_csv(sheet: Sheet, path: Path, outputs: Outputs) -> None:
    lines = [to_json(dict(zip(sheet.header, row, strict=True))) for row in sheet.rows]
    outputs.write_rows(path, lambda: lines, named=False)


def _latex(sheet: Sheet) -> str:
    header, *rows = (
        " & ".join(map(_escaped, row)) + r" \\" for row in (sheet.header, *_cells(sheet))
    )
    columns = "l" * sheet.names + "r" * (len(sheet.header) - sheet.names)
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{_escaped(sheet.caption)}}}"]
    table = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*opening, *table, r"\end{tabular}", r"\end{table}", ""])


def _escaped(text: str) -> str:
    return "".join(_LATEX.get(each, each if each.isprintable() else " ") for each in text)
