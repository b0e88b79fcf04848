import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from a3e.evals import stats


@pytest.mark.parametrize("right", [0, 7, 20])
def test_bounds_on_a_share_are_those_of_scipy(right):
    wilson = binomtest(right, 20).proportion_ci(method="wilson")
    exact = binomtest(right, 20, alternative="greater").proportion_ci()
    assert stats.wilson(right, 20) == pytest.approx(list(wilson), abs=1e-6)
    assert stats.lower_bound(right, 20) == pytest.approx(exact.low)


def test_auc_and_kappa_are_those_of_scikit_learn():
    truth, scores = np.random.default_rng(0).integers([2, 5], size=(200, 2)).T
    assert stats.auc(truth, scores) == pytest.approx(roc_auc_score(truth, scores))
    assert stats.cohen_kappa([*truth], [*scores]) == pytest.approx(cohen_kappa_score(truth, scores))
    assert stats.auc([True, True], [0.1, 0.2]) is None


def test_fleiss_kappa_of_a_worked_case():
    assert stats.fleiss_kappa(["aaa", "bbb", "aab", "abb", "a"]) == pytest.approx(1 / 3)
    assert stats.fleiss_kappa(["aa", "aa"]) is stats.cohen_kappa("aa", "aa") is None


def test_a_paired_test_is_exact_for_few_items_and_takes_several_figures():
    gains = np.array([[1, 1], [1, -1], [1, 1], [1, -1], [1, 0]])
    found = stats.paired_p_value(lambda swapped: (1 - 2 * swapped) @ gains, 5, seed=0)
    assert found.tolist() == [2 / 32, 1]


def test_three_items_in_order_are_no_evidence():
    assert stats.spearman([1, 2, 3], [4, 5, 6]) == pytest.approx((1, 2 / 6))
    assert stats.spearman([1, 2, 3], [4, 4, 4]) == (None, None)


def test_holm_of_a_worked_case():
    assert stats.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
