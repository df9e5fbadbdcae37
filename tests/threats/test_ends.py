import mpmath
import numpy as np
import pytest
from scipy.stats import binom

from unswayed.errors import OptionError
from unswayed.threats import LogitShift, Shift, Smoothing

SCORES = np.concatenate(
    [np.random.default_rng(0).random(200), [0, 1, 5e-324, 1e-300, 1 - 2**-53, 1 - 1e-9, 0.5]]
)[None]


@pytest.mark.parametrize("amount", [1e-17, 1e-9, 0.1, 0.5, 1.0])
def test_ends_are_rounded_outward_and_no_further_than_needed(amount):
    with mpmath.workprec(1200):
        factor = mpmath.exp(amount)
        truths = {
            Shift: lambda p: (max(p - amount, 0), min(p + amount, 1)),
            LogitShift: lambda p: (p / (p + (1 - p) * factor), p * factor / (p * factor + (1 - p))),
        }
        for threat, truth in truths.items():
            (lows,), (highs,) = threat(amount).ends(SCORES, np.array([amount]))
            for score, low, high in zip(SCORES[0], lows, highs, strict=True):
                lowest, highest = truth(mpmath.mpf(score))
                assert lowest * (1 - 1e-14) - 1e-320 <= low <= lowest
                assert highest <= high <= highest * (1 + 1e-14) + 1e-320


@pytest.mark.parametrize("votes", [10, 200, 100_000])
def test_vote_intervals_miss_no_more_often_than_their_share_of_alpha(votes):
    counts = np.tile(np.arange(votes + 1.0), (5, 1))
    low, high = (ends[0] for ends in Smoothing(0, 1, votes, alpha=0.05).ends(counts, np.zeros(1)))
    for probability in (1e-4, 0.03, 0.5, 0.77, 0.999):
        chances = binom.pmf(counts[0], votes, probability)
        assert chances[low > probability].sum() <= 0.005
        assert chances[high < probability].sum() <= 0.005


def test_a_radius_widens_intervals_as_gaussian_smoothing_allows():
    counts, threat = np.array([[900.0, np.nan]]), Smoothing(0.25, 0.5, 1000)
    rest = threat.ends(counts, np.zeros(1))[0][0, 0]
    expected = float(mpmath.ncdf(mpmath.sqrt(2) * mpmath.erfinv(2 * rest - 1) - 0.5))
    for sizes in (np.array([0.25]), np.array([0.25, 0.25])):
        low = threat.ends(counts, sizes)[0][0]
        assert expected - 1e-9 < low[0] <= expected
        assert np.isnan(low[1])


def test_the_votes_needed_are_the_fewest_that_certify():
    needed = Smoothing(1, 1, 10).votes_needed(3)
    lows = [
        Smoothing(1, 1, n).ends(np.full((3, 1), float(n)), np.ones(1))[0][0, 0] for n in (needed - 1, needed)
    ]
    assert lows[0] <= 0.5 < lows[1]


@pytest.mark.parametrize(
    "make",
    [lambda: Shift(1.5), lambda: LogitShift(np.nan), lambda: Smoothing(1, 0, 10), lambda: Smoothing(1, 1, 0)],
)
def test_senseless_threats_are_refused(make):
    with pytest.raises(OptionError):
        make()
