"""The plots of the report."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from a3e.schema import Label

from .. import pages
from .scoring import Score

COLOURS = dict(
    zip(
        [*Label, "failed"],
        ["#0b6e4f", "#1f5fa8", "#b4690e", "#8e44ad", "#b5332e", "#5b6575", "#111111"],
        strict=True,
    )
)
_NAME_CHARACTERS = 48
_SMALLEST_NUMBERED_SHARE = 0.04


def distribution_figure(counts: Mapping[str, Counter[str]]) -> pages.Html:
    rows = np.arange(len(counts))
    with pages.plot(11, 0.9 + 0.35 * len(counts)) as figure:
        axes, left = figure.subplots(), np.zeros(len(counts))
        for label, colour in COLOURS.items():
            shares = np.array([own[label] / own.total() for own in counts.values()])
            if shares.any():
                bars = axes.barh(rows, shares, left=left, color=colour, label=label)
                axes.bar_label(bars, _numbers(counts, label), label_type="center", color="white")
                left += shares
        axes.set_yticks(rows, list(map(_shortened, counts)))
        axes.set_xlim(0, 1)
        axes.invert_yaxis()
        figure.legend(loc="outside upper center", ncols=len(COLOURS))
    return pages.inline_svg(figure, "Label distribution: the share and the count of each label")


def confusion_figure(score: Score) -> pages.Html:
    golds = list(score["labels"])
    predictions = golds + ["failed"] * bool(score["failed"])
    counts = np.array([[score["confusion"][gold][name] for name in predictions] for gold in golds])
    with pages.plot(4.6, 3.6) as figure:
        axes = figure.subplots()
        axes.pcolormesh(counts, cmap="Blues", vmin=0, edgecolors="white")
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if count > counts.max() / 2 else "black"
            axes.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center", color=ink)
        axes.set_xticks(np.arange(len(predictions)) + 0.5, predictions, rotation=35, ha="right")
        axes.set_yticks(np.arange(len(golds)) + 0.5, golds)
        axes.set(xlabel="predicted", ylabel="gold")
        axes.invert_yaxis()
    return pages.inline_svg(figure, "Confusion matrix")


def calibration_figure(bins: Sequence[Mapping[str, float]]) -> pages.Html:
    confidence, accuracy = ([each[name] for each in bins] for name in ("confidence", "accuracy"))
    most = max(each["rows"] for each in bins)
    with pages.plot(3.2, 3.2) as figure:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], color="#b6bfcc", linestyle="dashed")
        axes.scatter(confidence, accuracy, [10 + 120 * each["rows"] / most for each in bins])
        axes.set(xlabel="confidence", ylabel="accuracy")
    return pages.inline_svg(figure, "Calibration: larger dots hold more pairs")


def _numbers(counts: Mapping[str, Counter[str]], label: str) -> list[str]:
    return [
        f"{own[label]:,}" if own[label] / own.total() >= _SMALLEST_NUMBERED_SHARE else ""
        for own in counts.values()
    ]


def _shortened(name: str) -> str:
    half = _NAME_CHARACTERS // 2
    name = name.encode(errors="replace").decode()
    return name if len(name) <= _NAME_CHARACTERS else f"{name[:half]}…{name[-half:]}"
