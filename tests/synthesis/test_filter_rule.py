"""Which rows a filter keeps, by the review flag or by the user's threshold."""

import pytest

from a3e import A3EError, Annotation, Label
from a3e.nodes.filtering import FilterRule
from a3e.settings import Settings

LITERAL, TRUE, SURFACE, FALSE, MERE, ANOMALY = Label
BOTH = (LITERAL, TRUE)


def measured(shares, unsure=True, **fields):
    label = max(shares, key=shares.get)
    return Annotation(
        label=label,
        confidence=shares[label],
        probabilities=dict.fromkeys(Label, 0) | shares,
        score=sum(shares.get(each, 0) for each in BOTH),
        needs_review=unsure,
        annotator="test",
        **fields,
    ).model_dump(mode="json")


def rated(label, score):
    return Annotation(label=label, score=score, annotator="test").model_dump(mode="json")


@pytest.mark.parametrize(
    ("annotation", "keep", "options", "outcome"),
    [
        (measured({TRUE: 0.95}, False), TRUE, {}, "kept"),
        (measured({TRUE: 0.95}, False), TRUE, {"min_confidence": 0.99}, "undecided"),
        (measured({TRUE: 0.6}), TRUE, {}, "undecided"),
        (measured({TRUE: 0.6}), TRUE, {"keep_unsure": True}, "kept"),
        (measured({TRUE: 0.6}), TRUE, {"min_confidence": 0.5}, "kept"),
        (measured({TRUE: 0.4, FALSE: 0.6}), TRUE, {"keep_unsure": True}, "undecided"),
        (measured({TRUE: 0.4, FALSE: 0.6}), TRUE, {"min_confidence": 0.3}, "rejected"),
        (measured({TRUE: 0.4, FALSE: 0.6}), TRUE, {"min_score": 0.4}, "kept"),
        (measured({TRUE: 0.95}, False), TRUE, {"min_score": 0.96}, "rejected"),
        (measured({ANOMALY: 0.5, TRUE: 0.0001}), TRUE, {}, "rejected"),
        (measured({ANOMALY: 0.92, TRUE: 0.08}, False), TRUE, {}, "rejected"),
        (measured({TRUE: 0.66, LITERAL: 0.3}), BOTH, {}, "kept"),
        (measured({TRUE: 0.66, LITERAL: 0.3}), TRUE, {}, "undecided"),
        (measured({TRUE: 0.66, LITERAL: 0.3}), BOTH, {"min_confidence": 0.95}, "kept"),
        (measured({TRUE: 0.3, LITERAL: 0.3, FALSE: 0.4}), BOTH, {"min_confidence": 0.5}, "kept"),
        (measured({TRUE: 0.6, LITERAL: 0.4}, doubt="it is long"), BOTH, {}, "undecided"),
        (measured({TRUE: 0.6, LITERAL: 0.4}, reason='"Review it, because"'), BOTH, {}, "kept"),
        (rated(TRUE, None), TRUE, {"min_score": 0.1}, "undecided"),
        (Annotation.failed("test", "no reply"), TRUE, {"min_score": 0}, "failed"),
    ],
)
def test_the_outcome(annotation, keep, options, outcome):
    assert FilterRule.of(Settings(), keep, **options).decide(annotation)[0] == outcome


@pytest.mark.parametrize(
    ("annotation", "keep", "score"),
    [
        (measured({TRUE: 0.5, LITERAL: 0.25, FALSE: 0.25}), BOTH, 0.75),
        (measured({TRUE: 0.5, LITERAL: 0.25, FALSE: 0.25}), (LITERAL, FALSE), 0.5),
        (rated(FALSE, 0.3), BOTH, 0.3),
        (rated(TRUE, 0.8), TRUE, 0.8),
        (rated(LITERAL, 0.8), TRUE, 0),
        (rated(FALSE, 0.3), FALSE, 0.7),
        (rated(ANOMALY, 0.1), FALSE, 0),
        (rated(TRUE, None), BOTH, None),
    ],
)
def test_the_score_is_that_of_the_wanted_labels(annotation, keep, score):
    assert FilterRule.of(Settings(), keep).score_of(annotation) == score


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        (Settings(), {"min_score": 80}, "from 0 to 1"),
        (Settings(), {"min_score": float("nan")}, "from 0 to 1"),
        (Settings(), {"min_score": 0.5, "min_confidence": 0.5}, "not both"),
        (Settings(model="m", method="zero-shot"), {"min_score": 0.5}, "needs a score"),
    ],
)
def test_a_threshold_that_cannot_work_is_refused(settings, options, cause):
    with pytest.raises(A3EError, match=cause):
        FilterRule.of(settings, TRUE, **options)
