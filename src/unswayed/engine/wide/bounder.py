"""Bounds on the odds between a site's states, and from those on its marginals."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from unswayed.arrays import Floats, Ints
from unswayed.engine.factors import ROUNDOFF, FactorGraph, Kind
from unswayed.engine.wide.guide import Guide, guide_at
from unswayed.engine.wide.network import NONE, flattened
from unswayed.engine.wide.support import find_world, propagate
from unswayed.engine.wide.walks import Moves, Weights, bound_odds

_FEW_ROUNDINGS = 8 * ROUNDOFF
_UNDERFLOW = 1e-300
_DOUBT = 1e-4  # the most probability that pinning may leave out
_PINNING_GRAINS = (1.0, 1.0, 0.25)
_STEPS_FOR_A_PIN = 2000
_FEWEST_EDGES_PINNED = 3  # walks do not branch at a site with fewer
_LIKELY_PIN = 14.0  # guessed log-odds


class Interval(NamedTuple):
    """Arrays of lower and upper ends."""

    low: Floats
    high: Floats


class Field(NamedTuple):
    """Intervals for the states' own weights, and guesses at one point within them.

    Everywhere in those intervals, the odds that some site is not at its pinned state are at most `doubt`.
    """

    weights: Weights
    guide: Guide
    doubt: float


class OddsBounder:
    """Works on one row at a time. A pair is a site and two of its states, and its odds are their ratio.

    Args:
        graph: The model's factors.

    Attributes:
        network: The same factors, as arrays. It numbers the states of all sites in one run.
        site_of: Each state's site.
        state_of: The state whose weight each column's odds multiply.
    """

    def __init__(self, graph: FactorGraph) -> None:
        self.network = flattened(graph)
        first_state = self.network.first_state
        sizes = np.diff(first_state)
        self.site_of = np.arange(len(sizes)).repeat(sizes)
        self.state_of = np.zeros(sum(len(site.columns) for site in graph.sites), np.int64)
        for first, site in zip(first_state.tolist(), graph.sites, strict=False):
            for state, column in enumerate(site.columns, site.kind is Kind.BOOLEAN):
                self.state_of[column] = first + state
        self._unary = np.concatenate(graph.unary)
        self._hard = np.array([factor.log_values.min() == -np.inf for factor in graph.factors], bool)
        self._rounding = 2 * graph.rounding
        self._by_size = [first_state[:-1][sizes == size, None] + np.arange(size) for size in np.unique(sizes)]

    def state_weights(self, logs: Interval) -> Interval:
        """Give each state's own log-weight, rounded outward.

        Args:
            logs: The log-odds of every column.
        """
        ends = []
        for outward, end in zip((-_FEW_ROUNDINGS, _FEW_ROUNDINGS), logs, strict=True):
            weights = self._unary.copy()
            weights[self.state_of] += np.where(self._unary[self.state_of] > -np.inf, end, 0.0)
            ends.append(widened(weights, outward))
        return Interval(*ends)

    def field(self, logs: Interval, centre: Floats) -> Field | None:
        """Prepare to bound odds for all scores within some intervals.

        Args:
            logs: The log-odds of every column.
            centre: The log-odds at which to make guesses.

        Returns:
            The field, or None if propagation shows that no world is possible.
        """
        low, high = self.state_weights(logs)
        certain = np.zeros(len(low), bool)
        certain[self.state_of] = logs.low == np.inf
        certainties = np.bincount(self.site_of, certain)[self.site_of]
        possible = (high > -np.inf) & (certainties == certain)  # a certain state leaves no other
        if not propagate(self.network, self._hard, possible):
            return None
        guide = guide_at(self.network, self.state_weights(Interval(centre, centre)).high, possible)
        pinned = np.full(len(self.network.first_state) - 1, NONE)
        return self._with_pins(Field(Weights(low, high, possible, pinned), guide, 0.0))

    def _with_pins(self, field: Field) -> Field:
        """Pin sites that are proved all but certain, such as an ontology's top terms. Walks end there."""
        if len(self.site_of) != 2 * len(field.weights.pinned) or len(self._by_size) > 1:
            return field  # `most` can count the doubt only between two states
        margins = np.diff(field.guide.beliefs.reshape(-1, 2))[:, 0]
        likely = field.weights.possible.reshape(-1, 2).all(axis=1) & (np.abs(margins) > _LIKELY_PIN)
        sites = np.flatnonzero(likely & (np.diff(self.network.first_edge) >= _FEWEST_EDGES_PINNED))
        if not len(sites):
            return field
        sites = sites[np.argsort(-np.abs(margins[sites]))]
        pairs = np.column_stack([sites, margins[sites] < 0, margins[sites] > 0])
        targets = np.full(len(sites), np.log(_DOUBT / len(sites)))
        missed = 0.0
        for grain in _PINNING_GRAINS:
            free = field.weights.pinned[sites] == NONE
            steps = float(_STEPS_FOR_A_PIN * len(sites))
            moves = Moves.none(len(sites))
            bounds, _ = bound_odds(
                self.network, field.weights, field.guide, pairs, moves, targets, grain, steps, True
            )
            missed += np.exp(bounds[free & (bounds <= targets)] + self._rounding).sum()
        # Twice the probability is more than its odds and all rounding, as long as it is small.
        doubt = 2 * missed + _UNDERFLOW
        if not doubt < 4 * _DOUBT:
            field.weights.pinned[:] = NONE
            return field
        return field._replace(doubt=doubt)

    def search(self, field: Field) -> int:
        """Look for a possible world, and return FOUND, NO_WORLD or GAVE_UP.

        Args:
            field: The row's scores.
        """
        return find_world(self.network, self._hard, field.weights.possible, field.guide.beliefs)

    def most(
        self, field: Field, pairs: Ints, moves: Moves, targets: Floats, grain: float, steps: float
    ) -> tuple[Floats, float]:
        """Bound some log-odds from above.

        Args:
            field: The scores.
            pairs: (pairs, 3). Both states of each must be possible in the field.
            moves: Changes to the field's weights, for each pair.
            targets: A bound is good enough once it is below its target.
            grain: A cut that seems to lose less than this is not refined.
            steps: The work that the pairs share.

        Returns:
            The bounds, and the work that they took.
        """
        bounds, spent = bound_odds(
            self.network, field.weights, field.guide, pairs, moves, targets, float(grain), float(steps), False
        )
        bounds = bounds + self._rounding
        if field.doubt:  # at worst, the worlds that the pins leave out all favour the first state
            bounds = np.logaddexp(bounds + np.log1p(field.doubt), np.log(field.doubt))
        return widened(bounds, _FEW_ROUNDINGS), spent

    def marginals(self, odds: Interval) -> Interval:
        """Bound every state's marginal.

        Args:
            odds: Each state's log-odds against one state of its site, whose own are therefore 0.
        """
        found = Interval(np.empty(len(odds.low)), np.empty(len(odds.low)))
        for states in self._by_size:
            slack = _FEW_ROUNDINGS * states.shape[1]
            least = widened(odds.low[states] - widened(_of_the_others(odds.high[states]), slack), -slack)
            most = widened(odds.high[states] - widened(_of_the_others(odds.low[states]), -slack), slack)
            found.low[states] = np.maximum(expit(least) * (1 - slack) - _UNDERFLOW, 0.0)
            found.high[states] = np.minimum(expit(most) * (1 + slack) + _UNDERFLOW, 1.0)
        return found


def widened(logs: Floats, error: float | Floats) -> Floats:
    """Move logarithms past their rounding. Infinite ones stay.

    Args:
        logs: The logarithms.
        error: Both a relative and an absolute error. It is negative to move them down.
    """
    return np.asarray(logs + error * (1 + np.abs(np.where(np.isinf(logs), 0.0, logs))))


def _of_the_others(logs: Floats) -> Floats:
    """For each entry, the logarithm of the sum of the rest of its line. Subtraction loses precision."""
    padded = np.pad(logs, ((0, 0), (1, 1)), constant_values=-np.inf)
    before = np.logaddexp.accumulate(padded[:, :-2], axis=1)
    after = np.logaddexp.accumulate(padded[:, :1:-1], axis=1)[:, ::-1]
    return np.asarray(np.logaddexp(before, after))
