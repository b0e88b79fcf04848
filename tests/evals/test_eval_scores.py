"""The figures, against scikit-learn and against cases worked out on paper."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from a3e import Label, evaluate
from a3e.schema import Annotation

TRUE, FALSE, ANOMALY = Label.TRUE_ANALOGY, Label.FALSE_ANALOGY, Label.ANOMALY


def said(label, **fields):
    if label is None:
        return Annotation(status="failed", annotator="m", error="no reply")
    return Annotation(label=label, **label.judgements._asdict(), annotator="m", **fields)


def leaning(chance, **fields):
    return said(
        TRUE if chance > 0.5 else FALSE, probabilities={TRUE: chance, FALSE: 1 - chance}, **fields
    )


def evaluated(golds, *answers, **columns):
    rows = [
        {"base": "A fox ran.", "target": f"Cat {at}.", "gold": gold}
        | {name: values[at] for name, values in columns.items()}
        for at, gold in enumerate(golds)
    ]
    tables = [
        [
            row | {"annotation": answer.model_dump() | {"annotator": f"m{number}"}}
            for row, answer in zip(rows, own, strict=True)
        ]
        for number, own in enumerate(answers)
    ]
    return evaluate(tables)


def scores(*arguments, **columns):
    return [each.model_dump() for each in evaluated(*arguments, **columns)]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(Label), st.none() | st.sampled_from(Label)), min_size=1))
@pytest.mark.filterwarnings("ignore")
def test_scores_are_those_of_scikit_learn_with_failures_wrong(rows):
    golds, labels = zip(*rows, strict=True)
    (score,) = scores(golds, list(map(said, labels)))
    gold, predicted = list(map(str, golds)), list(map(str, labels))
    present = sorted({*gold, *predicted} - {"None"})
    *macro, _ = metrics.precision_recall_fscore_support(
        gold, predicted, labels=present, average="macro", zero_division=0
    )
    assert [score["precision"], score["recall"], score["f1"]] == pytest.approx(macro)
    assert score["accuracy"] == pytest.approx(metrics.accuracy_score(gold, predicted))
    assert score["failed"] == labels.count(None) == len(score["failures"])
    if len({*gold, *predicted}) > 1:
        assert score["kappa"] == pytest.approx(metrics.cohen_kappa_score(gold, predicted))


def test_each_judgement_is_scored_and_a_yes_or_no_tells_only_the_causes():
    answers = [said(FALSE), said(Label.LITERALLY_SIMILAR), said(TRUE), said(None)]
    (six,), (two,) = scores([TRUE] * 4, answers), scores(["yes"] * 4, answers)
    assert list(six["judgements"].values()) == [0.5, 0.75, 0.5]
    assert list(two["judgements"].values()) == [None, None, 0.5]
    assert (six["accuracy"], two["accuracy"]) == (0.25, 0.5)
    assert two["confusion"]["Analogy"] == {"Analogy": 2, "Not analogy": 1, "failed": 1}


def test_intervals_draw_base_stories_and_not_pairs():
    answers = [said(TRUE)] * 50 + [said(FALSE)] * 50
    (two,) = scores([TRUE] * 100, answers, base=[f"Fox {at // 50}." for at in range(100)])
    (many,) = scores([TRUE] * 100, answers, base=[f"Fox {at}." for at in range(100)])
    (one,) = scores([TRUE] * 100, answers)
    assert two["intervals"]["accuracy"] == [0, 1]
    assert many["intervals"]["accuracy"] == pytest.approx([0.4, 0.6], abs=0.015)
    assert one["intervals"]["accuracy"] is None


def test_the_paired_test_swaps_whole_base_stories():
    right, wrong = [said(TRUE)] * 30, [said(FALSE)] * 30
    best, *_ = scores([TRUE] * 30, right, wrong, right, base=[f"Fox {n % 6}." for n in range(30)])
    assert best["comparisons"] == [
        {"with": "m1", "pairs": 30, "difference": 1, "interval": [1, 1], "p_value": 2 / 2**6},
        {"with": "m2", "pairs": 30, "difference": 0, "interval": [0, 0], "p_value": 1},
    ]


@pytest.mark.parametrize(
    ("answers", "accuracy"),
    [
        ([leaning(0.3), leaning(0.2), leaning(0.1)], 1),
        ([leaning(0.8), leaning(0.9), leaning(0.1)], 0),
        ([said(TRUE), said(TRUE), said(FALSE)], 0.5),
        ([said(TRUE, score=0.9), said(TRUE, score=0.8), said(FALSE, score=0.1)], 1),
        ([said(TRUE), said(None), said(FALSE)], 0),
    ],
)
def test_the_likeliest_choice_is_the_answer_and_ties_share(answers, accuracy):
    (score,) = scores([1, 0, 0], answers, question=[0, 0, 0])
    assert (score["choice"]["accuracy"], score["choice"]["questions"]) == (accuracy, 1)


def test_a_part_of_a_question_is_not_scored_as_one():
    (score,) = scores([1, 0, None], [said(TRUE)] * 3, question="qqq")
    assert (score["pairs"], score["without_gold"], score["choice"]) == (2, 1, None)


def test_the_baselines_give_the_commonest_label_and_the_commonest_place():
    found = evaluated([0, 1, 0, 0, 1, 0, 1, 0, 0], [said(TRUE)] * 9, question="aaabbbccc")
    assert dict(found[0].majority) == {"label": "Not analogy", "accuracy": 6 / 9}
    assert (found[0].choice.accuracy, found[0].choice.majority) == pytest.approx((1 / 3, 2 / 3))
    assert str(found).splitlines()[3].split()[:6] == ["always", "Not", "analogy", "9", "-", "0.67"]


def test_auc_is_that_of_the_score_and_absent_without_one():
    golds, given = [TRUE, FALSE, Label.LITERALLY_SIMILAR, ANOMALY, TRUE], [0.9, 0.6, 0.6, 0.1]
    rated = [*(said(FALSE, score=score) for score in given), said(None)]
    measured, plain = evaluated(golds, rated, [said(TRUE)] * 5)
    assert (measured.auc, plain.auc) == (metrics.roc_auc_score([1, 0, 1, 0], given), None)


def test_calibration_is_measured_only_where_there_are_probabilities():
    answers = [leaning(0.9), leaning(0.9), leaning(0.4, needs_review=True), leaning(0.4)]
    measured, plain = scores([TRUE, ANOMALY, FALSE, FALSE], answers, [said(TRUE)] * 4)
    del measured["calibration"]["bins"]
    assert measured["calibration"] == pytest.approx(
        {"rows": 4, "ece": 0.4, "brier": 2.48 / 4, "sure_share": 0.75, "sure_accuracy": 2 / 3}
    )
    assert plain["calibration"] is None
