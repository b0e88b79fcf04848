"""`--precision`: the threshold is the filter's, and its bound holds."""

import re

import numpy as np
import pytest
from scipy.special import expit

from a3e import A3EError, Annotation, Label, evaluate
from a3e.evals.annotation.threshold import Curve
from a3e.nodes.filtering import FilterRule
from a3e.settings import Settings

TRUE, FALSE = Label.TRUE_ANALOGY, Label.FALSE_ANALOGY


def rows(golds, scores, **fields):
    return [
        {"base": f"Fox {n} ran.", "target": "A cat ran.", "gold": gold}
        | {"annotation": Annotation(label=TRUE, score=score, annotator="m").model_dump()}
        | fields
        for n, (gold, score) in enumerate(zip(golds, scores, strict=True))
    ]


@pytest.mark.parametrize("keep", [("Literally Similar", "True Analogy"), "False Analogy"])
def test_the_filter_keeps_just_the_pairs_that_were_counted(keep):
    random = np.random.default_rng(0)
    scores = random.random(400).round(6).tolist()
    sample = rows(
        [TRUE if random.random() < expit(12 * (s - 0.5)) else FALSE for s in scores], scores
    )
    sample[0]["annotation"] = Annotation.failed("m", "no reply")

    (found,) = evaluate(sample, precision=0.85, keep=keep)

    rule = FilterRule.of(Settings(), keep, min_score=found.threshold.min_score)
    kept = [
        row["gold"] in rule.wanted for row in sample if rule.decide(row["annotation"])[0] == "kept"
    ]
    figures = found.model_dump()["threshold"]
    assert (figures["yield"], figures["precision"]) == (len(kept) / 400, np.mean(kept))
    assert 0.85 <= figures["lower_bound"] < figures["precision"] and len(kept) > 120


def test_a_clean_cut_takes_in_no_unwanted_pair():
    found = evaluate(rows([1] * 100 + [0] * 100, np.linspace(1, 0, 200)), precision=0.8)
    assert (found[0].threshold.kept, found[0].threshold.recall) == (100, 1)
    assert str(found[0].threshold.min_score) in str(found)


@pytest.mark.parametrize(
    ("sample", "reason"),
    [
        (rows([1] * 25 + [0] * 25, [0.9] * 25 + [0.1] * 25), "0.86 at most.*larger sample"),
        (rows([1, 0] * 100, np.linspace(1, 0, 200)), "out of reach.*are wanted.$"),
        (rows([1, 0], [0.9, 0.1]), "only 2 pairs have a score"),
        (rows([1, 0], [None, None]), "no pair with a score"),
        (rows([TRUE] * 99, [0.9] * 99, audit=True), "needs a random sample"),
    ],
)
def test_a_precision_that_is_out_of_reach_has_a_reason(sample, reason):
    found = evaluate(sample, precision=0.9)
    assert found[0].threshold is None and found[0].threshold_reason in str(found)
    assert re.search(reason, found[0].threshold_reason)


def test_yes_or_no_cannot_vouch_for_labels_on_both_sides():
    with pytest.raises(A3EError, match="The gold is yes or no"):
        evaluate(rows([1, 0], [0.9, 0.1]), precision=0.9, keep=[TRUE, FALSE])


@pytest.mark.parametrize("per_story", [1, 5])
def test_the_bound_holds_where_every_threshold_falls_just_short(per_story):
    """The true precision is 0.8 throughout, so any threshold for 0.8001 is a false promise."""
    random, stories = np.random.default_rng(0), np.arange(300) // per_story
    promises = 0
    for _ in range(300):
        right, scores = random.random(300)[stories] < 0.8, random.random(300)[stories]
        curve = Curve.of(zip(scores.tolist(), right.tolist(), stories.tolist(), strict=True))
        promises += curve.lowest_for(0.8001) is not None
    assert promises <= 0.05 * 300
