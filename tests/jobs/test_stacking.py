import itertools

import numpy as np
import pytest

from unswayed.certify import Request
from unswayed.certify.adversary import Adversary
from unswayed.certify.perturbations import Move
from unswayed.jobs.rates import Confusion, Rate, threshold_allowing
from unswayed.jobs.stacking import Stacking

RNG = np.random.default_rng(1)
SCORES = RNG.uniform(0.01, 0.99, (4, 200))
TRUTH = (np.array([3, -2, 1, 2]) @ SCORES + RNG.normal(size=200) > 2).astype(int)


def test_stacking_is_scikit_learns_logistic_regression():
    from sklearn.linear_model import LogisticRegression

    features = np.log(SCORES / (1 - SCORES)).T
    expected = LogisticRegression(tol=1e-10).fit(features, TRUTH).decision_function(features)
    np.testing.assert_allclose(Stacking.fit(SCORES, TRUTH).scores(SCORES), expected, atol=1e-4)


@pytest.mark.parametrize("in_logits", [False, True])
@pytest.mark.parametrize(("budget", "choices"), [(1, [[0, 1], [2], [3]]), (None, [[0, 1, 2, 3]]), (0, [[]])])
def test_stackings_bounds_equal_enumeration(in_logits, budget, choices):
    stacking = Stacking.fit(SCORES, TRUTH, in_logits=in_logits)
    adversary = Adversary.of(Move(0.3), np.arange(4), np.arange(4), Request(budget=budget, sources=[[0, 1]]))
    reached = []
    for lines in choices:
        for moves in itertools.product((-0.3, 0.3), repeat=len(lines)):
            moved = SCORES.copy()
            moved[lines] += np.reshape(moves, (-1, 1))
            reached.append(stacking.scores(moved.clip(0, 1)))
    lower, upper = stacking.bounds(adversary.region(SCORES, SCORES, np.array([0.3])))
    np.testing.assert_allclose(lower, np.min(reached, axis=0), atol=1e-8)
    np.testing.assert_allclose(upper, np.max(reached, axis=0), atol=1e-8)


@pytest.mark.parametrize("chance", [0.02, 0.1, 0.5])
def test_an_interval_covers_the_true_rate_as_often_as_it_says(chance):
    from scipy.stats import binom

    intervals = [Rate(hits, 50).interval for hits in range(51)]
    covering = [hits for hits, (lower, upper) in enumerate(intervals) if lower <= chance <= upper]
    assert 0.95 <= binom.pmf(covering, 50, chance).sum() < 0.999


def test_counts_leave_out_rows_with_no_label_and_add_up():
    found = Confusion.of(np.array([1, 1, 0, 0, 0, -1]), np.array([1, 0, 1, 0, 0, 1], bool))
    assert (found.recall.value, found.false_positive_rate.value, found.precision.value) == (0.5, 1 / 3, 0.5)
    assert found + found == Confusion(4, 6, 2, 2)


def test_ties_never_allow_more_false_positives():
    negatives = np.array([0.1, 0.5, 0.5, 0.9])
    assert [(negatives > threshold_allowing(negatives, most)).sum() for most in range(5)] == [0, 1, 1, 3, 4]
