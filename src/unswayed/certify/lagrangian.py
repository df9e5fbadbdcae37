"""The Lagrangian bound of Yang et al. (2022).

With e the shift in log-odds and F_r(e) = ln Z_r(w + e) + lambda . e, any lambda gives
ln(Z1 / Z2) <= max F1 - min F2. F rises in e_i for lambda_i >= 0, falls for lambda_i <= -1, and is convex
between: there its maximum is found among the corners, and its minimum is bounded by a tangent plane.
"""

from itertools import product

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.boxes import Space
from unswayed.certify.goals import LOWER, RAISE, UNDERFLOW, Goals, rounded_up, rounding_of
from unswayed.certify.region import HIGH, LOW, REST_HIGH, REST_LOW
from unswayed.certify.witnesses import conditionals
from unswayed.engine import Engine

MIDDLE_MULTIPLIERS = 4  # each one that lies strictly between -1 and 0 doubles the corners to try
_EVERY_WORLD = -1
_VALUES_AT_ONCE = 1 << 18


def lagrangian_bound(engine: Engine, space: Space, goals: Goals, boxes: Ints | None = None) -> Floats:
    """An outer bound on each goal, over its box or the whole space. It takes no credit for a budget."""
    step, bounds = max(1, _VALUES_AT_ONCE // len(space.whole)), np.empty(len(goals))
    with np.errstate(all="ignore"):
        for start in range(0, len(goals), step):
            some = slice(start, start + step)
            low, high = _hull(space, goals.row[some], space.whole[None] if boxes is None else boxes[some])
            bounds[some] = _values(
                goals[some], _Relaxation(engine, space.sensor, goals[some], low, high).best()
            )
    return rounded_up(bounds, 2.0**-50)


def best_conceivable(engine: Engine, space: Space, goals: Goals) -> Floats:
    """No lambda gives a tighter bound: it cancels between two opposite corners and the centre."""
    rows, row_of = np.unique(goals.row, return_inverse=True)
    low, high = _hull(space, rows, space.whole[None])
    top, bottom = _events(goals)
    with np.errstate(all="ignore"):
        centre = np.sqrt(low) * np.sqrt(high)
        logs = [_log_weights(engine, odds, np.zeros(odds.shape)) for odds in (low, high, centre)]
        return _values(
            goals, (logs[0][top, row_of] + logs[1][top, row_of]) / 2 - logs[2][bottom, row_of], -np.inf
        )


def _hull(space: Space, rows: Ints, boxes: Ints) -> tuple[Floats, Floats]:
    outer = (LOW, HIGH) if space.budget else (REST_LOW, REST_HIGH)
    columns = np.arange(len(space.whole))[:, None]
    low, high = (space.ends[rows, columns, np.where(boxes.T <= HIGH, boxes.T, code)] for code in outer)
    return low, high


def _events(goals: Goals) -> tuple[Ints, Ints]:
    """The columns whose ratio each goal raises."""
    top = np.where(
        goals.rival == RAISE, goals.column, np.where(goals.rival == LOWER, _EVERY_WORLD, goals.rival)
    )
    return top, np.where(goals.rival == RAISE, _EVERY_WORLD, goals.column)


def _values(goals: Goals, log_ratios: Floats, unknown: float = np.inf) -> Floats:
    ratios = np.exp(np.where(np.isnan(log_ratios), unknown, log_ratios))
    lowered, raised = -1 / np.maximum(ratios, 1.0), np.minimum(ratios, 1.0)
    return np.where(
        goals.rival == RAISE, raised, np.where(goals.rival == LOWER, lowered, 1 / (1 + 1 / ratios))
    )


def _log_weights(engine: Engine, odds: Floats, multipliers: Floats, underflow: float = 0.0) -> Floats:
    """F for each column's event and, last, for every world."""
    everything = np.arange(len(odds))
    answer = engine.run_odds(odds, everything, everything, log_z=True, threads=1)
    # The engine weighs a Boolean by 1 - p and p, where F has 1 and the odds.
    boolean = engine.trust.boolean[:, None]
    false = np.where(boolean & (multipliers > -1), (1 + multipliers) * np.log1p(odds), 0.0)
    true = np.where(multipliers < 0, -multipliers * np.where(boolean, np.log1p(1 / odds), -np.log(odds)), 0.0)
    shares = np.vstack([np.maximum(answer.marginals + underflow, 0.0), np.ones(odds.shape[1])])
    scale = (false + true).sum(axis=0)
    error = (
        np.sign(underflow) * 2.0**-50 * len(odds) * (np.abs(answer.log_z) + np.abs(false + true).sum(axis=0))
    )
    return np.asarray(np.log(shares) + answer.log_z + scale + error)


class _Relaxation:
    def __init__(self, engine: Engine, variable_of: Ints, goals: Goals, low: Floats, high: Floats) -> None:
        self.engine, self.variable_of, self.goals, self.low, self.high = engine, variable_of, goals, low, high
        self.top, self.bottom = _events(goals)
        self.each = np.arange(len(goals))
        self.centre = np.sqrt(low.clip(1e-150, 1e150) * high.clip(1e-150, 1e150)).clip(low, high)
        self.width = np.where(low < high, np.log(high) - np.log(low), 0.0)

    def best(self) -> Floats:
        above, below = self._means(self.centre)
        mean = np.nan_to_num((above + below) / 2)
        # Each sensor's likelier state is held still, unless an infinite end dictates otherwise.
        falling = np.where(self.high == np.inf, True, (mean > 0.5) & (self.low > 0))
        outer = np.where(falling, -1.0, 0.0)
        loss = np.where(np.isfinite(self.width), self.width * np.minimum(mean, 1 - mean), 0.0)
        middle = np.argsort(-loss, axis=0, kind="stable")[:MIDDLE_MULTIPLIERS]
        # If the goal's atom fixes every sensor that moves, the outer multipliers are exact already.
        own = np.where(self.top == _EVERY_WORLD, below, above)
        usable = (loss[middle, self.each] > 0) & ((own > 0) & (own < 1) & (self.width > 0)).any(axis=0)
        bound = self._bound(outer, middle[:0], usable[:0])
        if usable.any():
            outer[middle, self.each] = np.where(usable, -mean[middle, self.each], outer[middle, self.each])
            bound = np.fmin(bound, np.where(usable.any(axis=0), self._bound(outer, middle, usable), np.inf))
        return np.asarray(bound + 4 * rounding_of(self.engine))

    def _means(self, odds: Floats) -> tuple[Floats, Floats]:
        """The gradients of ln Z1 and ln Z2."""
        everything = np.arange(len(odds))
        wanted, unwanted, _ = conditionals(self.engine, self.variable_of, odds, self.goals)
        plain = self.engine.run_odds(odds, everything, everything, threads=1).marginals
        above = np.where(self.top == _EVERY_WORLD, plain, wanted)
        return above, np.where(self.bottom == _EVERY_WORLD, plain, unwanted)

    def _bound(self, multipliers: Floats, middle: Ints, usable: Bools) -> Floats:
        rising, at = multipliers > -1, (middle, self.each)
        corner, valley = np.where(rising, self.high, self.low), np.where(rising, self.low, self.high)
        largest, fixed = np.full(len(self.each), -np.inf), corner[at]
        for sides in product((False, True), repeat=len(middle)):
            corner[at] = np.where(
                usable, np.where(np.array(sides, bool)[:, None], self.high[at], self.low[at]), fixed
            )
            value = _log_weights(self.engine, corner, multipliers, UNDERFLOW)[self.top, self.each]
            largest = np.maximum(largest, value)
        valley[at] = np.where(usable, self.centre[at], valley[at])
        smallest = np.full(len(self.each), -np.inf)
        for _ in range(3 if len(middle) else 1):
            means = self._means(valley)[1][at] if len(middle) else multipliers[at]
            slope, here = means + multipliers[at], np.log(valley[at])
            descent = np.minimum(
                slope * (np.log(self.low[at]) - here), slope * (np.log(self.high[at]) - here)
            )
            descent -= 2 * rounding_of(self.engine) * (self.width[at] + np.abs(here))
            value = _log_weights(self.engine, valley, multipliers, -UNDERFLOW)[self.bottom, self.each]
            smallest = np.fmax(smallest, value + np.where(usable, descent, 0.0).sum(axis=0))
            newton = np.exp(here - slope / (means * (1 - means))).clip(self.low[at], self.high[at])
            valley[at] = np.where(usable & ~np.isnan(newton), newton, valley[at])
        return np.asarray(largest - smallest)
