"""Error rates: exactly, by summing over all counts, where that is possible, and otherwise by simulation."""

import numpy as np
import pytest
from scipy.special import ndtr, ndtri
from scipy.stats import binom

from unswayed.smoothing.confidence import Tally, level_counts, mean_ends, schedule, winner_radius


def most_errors(trials, rate):
    """A count that a method with this error rate exceeds once in a million runs."""
    return binom.isf(1e-6, trials, rate)


def tally(counts, draws, alpha):
    return Tally(
        np.array(counts, float, ndmin=2), *(np.full(np.shape(counts)[-1], x) for x in (draws, alpha))
    )


@pytest.mark.parametrize("draws", [1, 10, 67, 68, 1000, 100_000])
def test_looks_grow_and_share_alpha(draws):
    looks = schedule(draws, 0.01)
    assert looks[-1].draws == draws
    assert (np.diff([look.draws for look in looks]) > 0).all()
    assert sum(look.alpha for look in looks) == pytest.approx(0.01)


@pytest.mark.parametrize("p", [0.02, 0.5, 0.84, 0.999])
def test_the_intervals_of_all_looks_hold_at_once(p):
    def chance_of_a_miss(looks):
        covered, drawn = np.ones(1), 0  # the chance of each count, with no miss so far
        for draws, alpha in looks:
            covered = np.convolve(covered, binom.pmf(np.arange(draws - drawn + 1), draws - drawn, p))
            low, high = tally(np.arange(draws + 1), draws, alpha).intervals(0.5)
            covered, drawn = covered * ((low[0] <= p) & (p <= high[0])), draws
        return 1 - covered.sum()

    looks = schedule(3000, 0.05)
    assert chance_of_a_miss(looks) <= 0.05
    if p == 0.5:  # without sharing alpha, looking again and again breaks the rate
        assert chance_of_a_miss([(look.draws, 0.05) for look in looks]) > 0.15


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.9, 0.1], [0.1] * 10, [0.4, 0.4, 0.2], [0.8, 0.1, 0.1]])
@pytest.mark.parametrize("draws", [20, 400])
def test_a_winner_picked_from_the_same_draws_keeps_the_rate(shares, draws):
    counts = np.random.default_rng(0).multinomial(draws, shares, 10_000).astype(float)
    second, top = np.sort(counts)[:, -2:].T
    radius = winner_radius(top, second, np.array(draws), np.array(0.1), len(shares))
    truth = np.where(counts.argmax(axis=1) == 0, (ndtri(shares[0]) - ndtri(shares[1])) / 2, 0)
    assert (radius > truth).sum() <= most_errors(10_000, 0.1)


@pytest.mark.parametrize("options", [2, 10, 1000])
def test_picking_the_winner_costs_a_unanimous_vote_under_one_percent(options):
    draws, known_in_advance = np.array(100_000.0), ndtri(0.001 ** (1 / 100_000))
    assert 0.99 < winner_radius(draws, np.zeros(()), draws, np.array(0.001), options) / known_in_advance < 1


def test_levels_are_unbiased():
    scores = np.array([[0.0], [0.123], [0.9999], [1.0]]).repeat(200_000, axis=1)
    counts = level_counts(scores, 8, np.random.default_rng(0)).reshape(4, 8)
    rounded_up = scores[:, 0] * 8 % 1
    standard_error = np.sqrt(rounded_up * (1 - rounded_up) / 200_000) / 8
    assert (np.abs(counts.mean(axis=1) / 200_000 - scores[:, 0]) <= 6 * standard_error).all()


@pytest.mark.parametrize("slope", [0.2, 1.0, 20.0])
def test_soft_bounds_cover_the_moved_mean(slope):
    """The score is Phi(slope * x), whose smoothed mean is known."""
    rng, scale = np.random.default_rng(1), slope / np.hypot(1, slope)
    counts = [level_counts(ndtr(slope * (0.7 + rng.normal(size=(1, 2000)))), 64, rng) for _ in range(300)]
    ends = tally(np.transpose(counts), 2000, 0.1).intervals(1 / 128)
    for radius in (0.0, 1.0):
        low, high = mean_ends(ends[0][None], ends[1][None], radius)
        lowest, highest = ndtr(scale * (0.7 - radius)), ndtr(scale * (0.7 + radius))
        assert ((low > lowest) | (high < highest)).sum() <= most_errors(300, 0.1)
        assert np.median(low) > lowest - 0.05
    if slope < 1:  # far tighter than even the exact mean would allow
        assert np.median(low) > ndtr(ndtri(ndtr(scale * 0.7)) - 1) + 0.2
