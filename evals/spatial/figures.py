"""The paper's Figures 3, 4, 5 and 12, drawn for the user's runs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from a3e.schema import Item
from a3e.stimuli import spatial as stimuli

from ..pages import plot
from .scores import Scores
from .tables import SET_NAMES, at, published_runs

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BLUE, _ORANGE, _GREEN, _SKY, _PINK, _GREY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#56b4e9",
    "#cc79a7",
    "#999",
)
_PROMPTING_COLOURS = dict(zip(stimuli.PROMPTINGS, (_BLUE, _ORANGE, _GREEN), strict=True))
_WIDTH = 11


class Drawing(NamedTuple):
    name: str
    caption: str
    figure: Figure


def axis_correlations(scores: Scores) -> Iterator[Drawing]:
    yardstick = at(scores.humans[1], "richardson.spearman.axis")
    for rendering in stimuli.RENDERINGS:
        own = [run for run in scores.runs if run["rendering"] == rendering and run["responses"]]
        if not own:
            continue
        runs = own + [run for run in _published() if run["rendering"] == rendering]
        names = list(dict.fromkeys(run["name"] for run in runs))
        with plot(_WIDTH, 1.2 + 0.3 * len(names)) as figure:
            panels = figure.subplots(1, len(scores.sets), sharex=True, sharey=True)
            for panel, people in zip(panels, scores.sets, strict=True):
                _dots(panel, runs, names, people)
                panel.axvline(yardstick, color=_GREY, ls="--", lw=1)
            keys = [Line2D([], [], color=c, marker="o", ls="") for c in _PROMPTING_COLOURS.values()]
            figure.legend(keys, stimuli.PROMPTINGS, loc="outside upper right", ncols=3)
        caption = (
            f"Figure 3, {rendering}: Spearman between the model's and people's vertical shares, "
            "with 95% intervals. Hollow marks are the published values, and the dashed line is "
            "the correlation between Richardson's and Bueno's participants."
        )
        yield Drawing(f"figure-3-{rendering}", caption, figure)


def label_correlations(scores: Scores) -> Iterator[Drawing]:
    if not (own := [run for run in scores.runs if at(run, "labels.spearman") is not None]):
        return
    runs = own + [run for run in _published() if "labels.spearman" in run]
    with plot(_WIDTH, 0.8 + 0.24 * len(runs)) as figure:
        panel = figure.subplots()
        colours = [_BLUE if number < len(own) else _GREY for number in range(len(runs))]
        bars = panel.barh(range(len(runs)), [at(r, "labels.spearman") for r in runs], color=colours)
        panel.bar_label(bars, fmt="%.2f", padding=3)
        _name_rows(panel, [f"{_short(run['name'])}, {run['rendering']}" for run in runs])
        panel.axvline(0, color="black", lw=0.8)
        panel.margins(x=0.08)
        panel.set_xlabel("mean Spearman over verbs")
    caption = (
        "Figure 4: the types of the model's analogies against those of people's. The authors' "
        "values, in grey, count an unused fifth type, which raises them."
    )
    yield Drawing("figure-4", caption, figure)


def verb_correlations(scores: Scores) -> Iterator[Drawing]:
    for number, run in enumerate((run for run in scores.runs if run.get("per_verb")), 1):
        values = np.array([list(each.values()) for each in run["per_verb"].values()], float)
        places, opposed = np.arange(len(values)), values.prod(1) < 0
        with plot(_WIDTH, 3.2) as figure:
            panel = figure.subplots()
            panel.bar(places - 0.2, values[:, 0], 0.4, color=_GREEN, label="analogy types")
            panel.bar(places + 0.2, values[:, 1], 0.4, color=_ORANGE, label="choices")
            for place in places[opposed]:
                panel.axvspan(place - 0.5, place + 0.5, color="#e4e4e4", zorder=0, lw=0)
            panel.set_xticks(places, list(run["per_verb"]), rotation=50, ha="right")
            panel.set(ylim=(-1.05, 1.05), ylabel="Spearman")
            panel.axhline(0, color="black", lw=0.8)
            figure.legend(loc="outside upper right", ncols=2)
        caption = (
            f"Figure 5, {run['name']}, {run['rendering']}: each verb against Bueno's participants. "
            f"The signs are opposed for {opposed.sum()} verbs, which are shaded."
        )
        yield Drawing(f"figure-5-{number}", caption, figure)


def human_choices(scores: Scores) -> Drawing:
    verbs = list(dict.fromkeys(verb for shares in scores.sets.values() for verb in shares))
    with plot(_WIDTH, 1 + 0.2 * len(verbs)) as figure:
        panels = figure.subplots(1, len(scores.sets), sharey=True)
        for panel, (name, shares) in zip(panels, scores.sets.items(), strict=True):
            values = np.array([shares.get(verb, [0] * 4)[:4] for verb in verbs]).T
            starts, colours = values.cumsum(0) - values, (_BLUE, _SKY, _PINK, _ORANGE)
            for widths, left, colour in zip(values, starts, colours, strict=True):
                panel.barh(range(len(verbs)), widths, left=left, color=colour)
            panel.set(title=SET_NAMES[name], xlim=(0, 1), xlabel="share of answers")
        _name_rows(panels[0], list(map(_short, verbs)))
        figure.legend(panels[0].containers, stimuli.DIRECTIONS, loc="outside upper right", ncols=4)
    return Drawing("figure-12", "Figure 12: the directions that people chose.", figure)


def _published() -> list[Item]:
    return [run | {"name": f"{run['name']} (published)"} for run in published_runs()]


def _dots(panel: Axes, runs: list[Item], names: list[str], people: str) -> None:
    for run in runs:
        if (value := at(run, f"{people}.spearman.axis")) is not None:
            row = names.index(run["name"]) + 0.24 * (stimuli.PROMPTINGS.index(run["prompting"]) - 1)
            colour: Any = _PROMPTING_COLOURS[run["prompting"]]
            if interval := at(run, f"{people}.intervals.axis"):
                panel.plot(interval, (row, row), color=colour, lw=1)
            panel.plot(
                value, row, "o", ms=5, color=colour, mfc=colour if "source" in run else "white"
            )
    panel.set(title=f"against {SET_NAMES[people]}", xlabel="Spearman")
    panel.grid(axis="x", color="#e4e4e4")
    _name_rows(panel, list(map(_short, names)))


def _name_rows(panel: Axes, names: list[str]) -> None:
    panel.set_yticks(range(len(names)), names)
    panel.set_ylim(len(names) - 0.5, -0.5)


def _short(name: str) -> str:
    printable = "".join(each if each.isprintable() else " " for each in name)
    return printable if len(printable) <= 48 else "…" + printable[-47:]
