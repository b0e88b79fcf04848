"""The plots of the report."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from a3e.schema import Label

from .. import pages
from .scores import Calibration, Scores, Threshold
from .threshold import Curve

COLOURS = dict(
    zip(
        [*Label, "failed"],
        ["#0b6e4f", "#1f5fa8", "#b4690e", "#8e44ad", "#b5332e", "#5b6575", "#111111"],
        strict=True,
    )
)
_NAME_CHARACTERS = 48
_SMALLEST_NUMBERED_SHARE = 0.04
_MOST_POINTS = 300


def distribution(counts: Mapping[str, Counter[str]]) -> pages.Html:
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


def confusion(scores: Scores) -> pages.Html:
    golds = list(scores.labels)
    predictions = golds + ["failed"] * bool(scores.failed)
    counts = np.array([[scores.confusion[gold][name] for name in predictions] for gold in golds])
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


def calibration(measured: Calibration) -> pages.Html:
    rows, confidence, accuracy = np.array([[*dict(each).values()] for each in measured.bins]).T
    with pages.plot(3.2, 3.2) as figure:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], color="#b6bfcc", linestyle="dashed")
        axes.scatter(confidence, accuracy, 10 + 120 * rows / rows.max())
        axes.set(xlabel="confidence", ylabel="accuracy")
    return pages.inline_svg(figure, "Calibration: larger dots hold more pairs")


def precision_by_yield(
    curve: Curve, chosen: Threshold | None, wanted: Collection[Label]
) -> pages.Html:
    shown = np.unique(np.linspace(0, len(curve.kept) - 1, _MOST_POINTS).round().astype(int))
    shares, bounds = curve.kept[shown] / curve.pairs, curve.lower_bound[shown]
    with pages.plot(3.8, 3.2) as figure:
        axes = figure.subplots()
        marker = "." if len(shown) < 30 else ""
        axes.plot(shares, (curve.right / curve.kept)[shown], marker=marker, label="on this sample")
        if bounds.any():
            axes.plot(shares[bounds > 0], bounds[bounds > 0], "--", label="95% lower bound")
        if chosen:
            axes.plot(
                chosen.yield_, chosen.precision, "ko", label=f"--min-score {chosen.min_score}"
            )
        axes.set(xlabel="yield: the share of pairs kept", ylabel="precision", xlim=(0, 1.02))
        axes.set_ylim(0, 1.02)
        axes.legend(loc="lower left")
    names = " or ".join(label for label in Label if label in wanted)
    return pages.inline_svg(figure, f"Precision against yield, keeping {names}")


def _numbers(counts: Mapping[str, Counter[str]], label: str) -> list[str]:
    return [
        f"{own[label]:,}" if own[label] / own.total() >= _SMALLEST_NUMBERED_SHARE else ""
        for own in counts.values()
    ]


def _shortened(name: str) -> str:
    half = _NAME_CHARACTERS // 2
    name = name.encode(errors="replace").decode()
    return name if len(name) <= _NAME_CHARACTERS else f"{name[:half]}…{name[-half:]}"
