"""The paper's Figures 3, 4, 5 and 12, drawn for the user's runs at the width of a paper's text."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from a3e.stimuli.spatial.design import DIRECTIONS, PROMPTINGS, RENDERINGS
from a3e.stimuli.spatial.verbs import published

from ..pages import plot
from .measures import FEWEST_FOR_INTERVALS
from .scores import SET_NAMES, RunScores
from .tables import Humans, Runs

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BLUE, _ORANGE, _GREEN, _SKY, _PINK = "#0072b2", "#e69f00", "#009e73", "#56b4e9", "#cc79a7"
_GREY, _PALE = "#999", "#e4e4e4"
_COLOURS = dict(zip(PROMPTINGS, (_BLUE, _ORANGE, _GREEN), strict=True))
_WIDTH = 5.4
"""In inches. At the 4.8 of LaTeX's narrowest standard text, 9 pt letters still have 8 pt."""
_TALLEST = 6.4
_NAME_LINE = 28


class Drawing(NamedTuple):
    name: str
    caption: str
    figure: Figure


def axis_correlations(runs: Runs, humans: Humans) -> Iterator[Drawing]:
    for rendering in RENDERINGS:
        own = [run for run in runs if run.rendering == rendering and run.responses]
        printed = [run for run in published() if run["rendering"] == rendering] if own else []
        names = [*map(_name_with_verbs, own), *(f"{run['model']} (published)" for run in printed)]
        marks: list[RunScores | dict[str, Any]] = [*own, *printed]
        for part, rows in _parts(list(dict.fromkeys(names)), 0.34):
            with plot(_WIDTH, 1.2 + 0.34 * len(rows)) as figure:
                panels = figure.subplots(1, len(humans), sharex=True, sharey=True)
                for panel, people in zip(panels, (each.name for each in humans), strict=True):
                    for run, name in zip(marks, names, strict=True):
                        if name in rows:
                            _dot(panel, rows.index(name), run, people)
                    panel.set_title(SET_NAMES[people])
                    panel.grid(axis="x", color=_PALE)
                panels[0].set_xlim(min(panels[0].get_xlim()[0], -0.05), 1.08)
                _name_rows(panels[0], rows)
                figure.supxlabel(f"axis Spearman, {rendering} rendering", size="medium")
                keys = [Line2D([], [], color=c, marker="o", ls="") for c in _COLOURS.values()]
                keys.append(Line2D([], [], color="black", marker="|", ls=""))
                figure.legend(keys, [*PROMPTINGS, "people"], loc="outside upper right", ncols=4)
            caption = (
                f"Spearman between the model's and people's vertical shares, in the {rendering} "
                "rendering, with 95% intervals (after Figure 3 of Bueno et al.). Hollow marks are "
                "their published values. A black tick is what the other published set of people "
                "scores on the same verbs."
            )
            yield Drawing(f"figure-3-{rendering}{part}", caption, figure)


def label_correlations(runs: Runs) -> Iterator[Drawing]:
    bars = [
        (f"{run.name}, {run.rendering}", run.labels.spearman, _BLUE)
        for run in runs
        if run.labels and run.labels.spearman is not None
    ]
    printed = [run for run in published() if "labels.spearman" in run] if bars else []
    bars += [
        (f"{r['model']}, {r['rendering']} (published)", r["labels.spearman"], _GREY)
        for r in printed
    ]
    for part, shown in _parts(bars, 0.2):
        names, values, colours = zip(*shown, strict=True)
        with plot(_WIDTH, 0.7 + 0.2 * len(shown)) as figure:
            panel = figure.subplots()
            panel.bar_label(
                panel.barh(range(len(shown)), values, color=colours), fmt="%.2f", padding=3
            )
            _name_rows(panel, names, line=48, lines=1)
            panel.axvline(0, color="black", lw=0.8)
            panel.margins(x=0.35)
            panel.set_xlabel("mean Spearman over verbs")
        caption = (
            "The types of each model's analogies against those of people's (after Figure 4 of "
            "Bueno et al.). Their values, in grey, count an unused fifth type, which raises them."
        )
        yield Drawing(f"figure-4{part}", caption, figure)


def verb_correlations(runs: Runs) -> Iterator[Drawing]:
    drawn = [(run, run.per_verb) for run in runs if run.per_verb]
    for number, (run, verbs) in enumerate(drawn, 1):
        values = np.array([list(each.values()) for each in verbs.values()], float)
        places, opposed = np.arange(len(values)), values.prod(1) < 0
        name = f"{run.name}, {run.rendering}"
        with plot(_WIDTH, 2.9) as figure:
            panel = figure.subplots()
            panel.bar(places - 0.2, values[:, 0], 0.4, color=_GREEN, label="analogy types")
            panel.bar(places + 0.2, values[:, 1], 0.4, color=_ORANGE, label="choices")
            for place in places[opposed]:
                panel.axvspan(place - 0.5, place + 0.5, color=_PALE, zorder=0, lw=0)
            panel.set_xticks(places, list(verbs), rotation=90)
            panel.set(ylim=(-1.05, 1.05), xlim=(-0.6, len(values) - 0.4), ylabel="Spearman")
            panel.set_title(_wrapped(name, 55, 2), size="medium")
            panel.axhline(0, color="black", lw=0.8)
            figure.legend(loc="outside lower center", ncols=2)
        caption = (
            f"Each verb of {name}, against Bueno's participants (after Figure 5 of Bueno et al.). "
            f"Shaded verbs have opposed signs: {opposed.sum()} of {len(values)}."
        )
        stem = re.sub(r"[^A-Za-z0-9]+", "-", name)[-80:].strip("-")
        yield Drawing(f"figure-5-{number}-{stem}", caption, figure)


def human_choices(humans: Humans) -> Iterator[Drawing]:
    every_verb = list(dict.fromkeys(verb for people in humans for verb in people.shares))
    for part, verbs in _parts(every_verb, 0.15):
        with plot(_WIDTH, 1.1 + 0.15 * len(verbs)) as figure:
            panels = figure.subplots(1, len(humans), sharey=True)
            for panel, people in zip(panels, humans, strict=True):
                values = np.array([people.shares.get(verb, [0] * 4)[:4] for verb in verbs]).T
                starts, colours = values.cumsum(0) - values, (_BLUE, _SKY, _PINK, _ORANGE)
                for widths, left, colour in zip(values, starts, colours, strict=True):
                    panel.barh(range(len(verbs)), widths, left=left, color=colour)
                panel.set(title=SET_NAMES[people.name], xlim=(0, 1), xticks=(0, 1), xlabel="share")
            _name_rows(panels[0], verbs, lines=1)
            figure.legend(panels[0].containers, DIRECTIONS, loc="outside upper right", ncols=4)
        caption = "The directions that people chose (after Figure 12 of Bueno et al.)."
        yield Drawing(f"figure-12{part}", caption, figure)


def _parts(rows: list[Any], height: float) -> Iterator[tuple[str, list[Any]]]:
    """Rows that would not fit on a page go on in another figure, whose name has a suffix."""
    most = int((_TALLEST - 1) / height)
    for number, start in enumerate(range(0, len(rows), most), 1):
        yield f"-part-{number}" * (number > 1), rows[start : start + most]


def _name_with_verbs(run: RunScores) -> str:
    verbs = max(each.verbs for each in run.comparisons().values())
    return run.name if verbs >= FEWEST_FOR_INTERVALS else f"{run.name} ({verbs} verbs)"


def _dot(panel: Axes, row: int, run: RunScores | dict[str, Any], people: str) -> None:
    prompting = run["prompting"] if isinstance(run, dict) else run.prompting
    height, colour = row + 0.24 * (PROMPTINGS.index(prompting) - 1), _COLOURS[prompting]
    if isinstance(run, dict):
        value = run.get(f"{people}.spearman.axis", np.nan)
        panel.plot(value, height, "o", ms=4, color=colour, mfc="white")
    elif (rho := (found := run.comparisons()[people]).spearman["axis"]) is not None:
        if interval := found.intervals["axis"]:
            panel.plot(interval, (height, height), color=colour, lw=1)
        panel.plot(rho, height, "o", ms=4, color=colour)
        if (baseline := (found.human_baseline or {}).get("axis")) is not None:
            panel.plot(baseline, height, "|", ms=7, color="black")


def _name_rows(panel: Axes, names: Sequence[str], line: int = _NAME_LINE, lines: int = 2) -> None:
    panel.set_yticks(range(len(names)), [_wrapped(name, line, lines) for name in names])
    panel.set_ylim(len(names) - 0.5, -0.5)


def _wrapped(name: str, line: int, lines: int) -> str:
    """A name that is too long keeps its end, which tells a model from its relatives."""
    text = "".join(each if each.isprintable() else " " for each in name)[-2 * line * lines :]
    while len(wrapped := textwrap.wrap(text, line)) > lines:
        text = f"…{text[2:]}"
    return "\n".join(wrapped)
