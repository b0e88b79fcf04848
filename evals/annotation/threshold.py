"""The lowest `--min-score` for a wanted precision, with a bound that allows for the search."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from a3e.errors import A3EError
from a3e.nodes.filtering import FilterRule

from .. import stats
from ..stats import Array
from .comparison import is_analogy
from .metrics import Answer
from .scores import Threshold

RISK = 0.05
_FEWEST_KEPT = 20


class Curve(NamedTuple):
    """What each possible threshold keeps of a labelled sample, from the highest threshold down."""

    min_score: Array
    kept: Array
    right: Array
    lower_bound: Array
    """They all hold at once, except with chance RISK, so any one of them may be picked."""
    pairs: int
    """With the failed rows, which no threshold keeps."""
    wanted: int

    @classmethod
    def of(cls, rows: Iterable[tuple[float | None, bool, int]]) -> Self | None:
        """From each pair's score, whether it is wanted, and its base story."""
        rows = list(rows)
        ranked = sorted(
            ((s, right, base) for s, right, base in rows if s is not None), reverse=True
        )
        if not ranked:
            return None
        scores = np.array([score for score, *_ in ranked])
        ends = np.flatnonzero(np.diff(scores, append=-math.inf))
        kept, right, effect = np.array(list(_running_totals(ranked)))[ends].T
        is_tried = kept >= _FEWEST_KEPT
        bounds = stats.lower_bound(right / effect, kept / effect, _risk_of_each(kept[is_tried]))
        return cls(scores[ends], kept, right, bounds * is_tried, len(rows), sum(r[1] for r in rows))

    def at(self, place: int) -> Threshold:
        return Threshold(
            min_score=self.min_score[place],
            precision=self.right[place] / self.kept[place],
            lower_bound=self.lower_bound[place],
            yield_=self.kept[place] / self.pairs,
            recall=self.right[place] / max(self.wanted, 1),
            kept=int(self.kept[place]),
        )

    def lowest_for(self, precision: float) -> Threshold | None:
        """Lowering it further to take in only unwanted pairs would gain nothing."""
        places = np.flatnonzero(self.lower_bound >= precision)
        return self.at(places[self.right[places].argmax()]) if len(places) else None


def check_goal(precision: float | None, rule: FilterRule, binary: bool) -> None:
    if precision is not None and not 0 < precision < 1:
        raise A3EError(f"--precision must be above 0 and below 1, such as 0.9, not {precision:g}.")
    if binary and len({label.is_analogy for label in rule.wanted}) > 1:
        raise A3EError("The gold is yes or no, so --keep must name analogies only, or none.")


def curve_of(answers: Collection[Answer], rule: FilterRule) -> Curve | None:
    """None without scores, and for an audit's pairs, which are no fair sample of the set."""
    if all(answer.case.audit for answer in answers):
        return None
    wanted = {*rule.wanted, *map(is_analogy, rule.wanted)}
    return Curve.of((a.score(rule), a.case.gold in wanted, a.case.base) for a in answers)


def find_threshold(
    answers: Collection[Answer], rule: FilterRule, precision: float
) -> tuple[Threshold | None, str | None]:
    """The threshold, or else the reason that there is none."""
    if not (curve := curve_of(answers, rule)):
        if any(answer.score(rule) is not None for answer in answers):
            return None, "An audit is drawn label by label. A threshold needs a random sample."
        return None, "There is no pair with a score to choose a threshold on."
    if found := curve.lowest_for(precision):
        return found, None
    opening = f"A precision of {precision:g} is out of reach"
    if curve.kept[-1] < _FEWEST_KEPT or not curve.right[-1]:
        few = f"only {curve.kept[-1]:.0f} pairs have a score, and {curve.right[-1]:.0f} are wanted"
        return None, f"{opening}: {few}. Label more pairs."
    best = curve.at(int(curve.lower_bound.argmax()))
    is_near = (curve.right / curve.kept)[curve.kept >= _FEWEST_KEPT].max() > precision
    return None, (
        f"{opening}. This sample vouches for {math.floor(best.lower_bound * 100) / 100:.2f} at "
        f"most: --min-score {best.min_score} keeps {best.kept:,} pairs, of which "
        f"{best.precision:.0%} are wanted." + " A larger sample may show more." * bool(is_near)
    )


def _running_totals(ranked: Sequence[tuple[float, bool, int]]) -> Iterator[tuple[int, int, float]]:
    """After each pair: how many are kept, how many are right, and the design effect.

    That is how many pairs are worth one independent pair, since those of one base story are
    often right or wrong together (Korn and Graubard 1998).
    """
    sizes, rights = Counter[int](), Counter[int]()
    right = size_squares = products = right_squares = 0
    for kept, (_, is_right, base) in enumerate(ranked, 1):
        size_squares += 2 * sizes[base] + 1
        products += rights[base] + is_right * (sizes[base] + 1)
        right_squares += is_right * (2 * rights[base] + 1)
        sizes[base] += 1
        rights[base] += is_right
        right += is_right
        share = right / kept
        variance = right_squares - 2 * share * products + share**2 * size_squares
        # Few errors say little of how they cluster, so one wholly wrong story is assumed too.
        usual = size_squares / kept
        yield kept, right, max(1, (variance + usual**2) / (right * (1 - share) + usual))


def _risk_of_each(kept: Array) -> float:
    """The risk for one threshold that makes it RISK for all of them together.

    Neighbouring thresholds keep nearly the same pairs, so this is Miller and Siegmund's (1982)
    rule for a maximally selected statistic, or Bonferroni's where there are few thresholds.
    """
    if not len(kept):
        return RISK
    normal, span = NormalDist(), math.log(kept[-1] / kept[0])
    z = 1.6
    while normal.cdf(-z) + z * normal.pdf(z) * span / 2 > RISK:
        z += 0.01
    return max(normal.cdf(-z), RISK / len(kept))
