"""The Lagrangian bound of Yang et al. (2022).

With e the shift in log-odds and F_r(e) = ln Z_r(w + e) + lambda . e, any lambda gives
ln(Z1 / Z2) <= max F1 - min F2. F rises in e_i for lambda_i >= 0, falls for lambda_i <= -1, and is convex
between: there its maximum is found among the corners, and its minimum is bounded by a tangent plane.
"""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.goals import LOWER, RAISE, Goals, Solution
from unswayed.certify.region import HIGH, LOW, REST_HIGH, REST_LOW, Region
from unswayed.certify.rounding import UNDERFLOW, rounded_up, rounding_of
from unswayed.certify.routes.protocols import OuterRoute, RouteQuestion
from unswayed.certify.search.ascent import all_marginals, conditionals
from unswayed.certify.search.boxes import Space
from unswayed.certify.search.branching import BranchAndBound
from unswayed.engine import Engine

_MIDDLE_MULTIPLIERS = 4  # each one that lies strictly between -1 and 0 doubles the corners to try
_NEWTON_STEPS = 3
_EVERY_WORLD = -1  # in place of a column
_VALUES_AT_ONCE = 1 << 18
_ASCENTS_FOR_A_BOX = 40  # what bounding a box costs, in searches for a witness
_ALLOWANCES_IN_BOUND = 4  # two weights are compared, and each is a marginal times Z
_FEW_ROUNDINGS = 2.0**-50
_LARGEST_ODDS = 1e150  # the product of two still fits a float


@dataclass(frozen=True, eq=False)
class LagrangianBound(OuterRoute):
    """The route that applies to every model. With `branching`, it splits the region to narrow the gaps."""

    engine: Engine
    name: str
    branching: bool

    @staticmethod
    def if_requested(question: RouteQuestion) -> "LagrangianBound | None":
        """Take the published bound alone, if the request names it.

        Args:
            question: The model and the options.
        """
        if question.request.method == "lagrangian":
            return LagrangianBound(question.engine, "Lagrangian bound", branching=False)
        return None

    @staticmethod
    def with_branching(question: RouteQuestion) -> "LagrangianBound":
        """Take this route whatever the model.

        Args:
            question: The model and the options.
        """
        return LagrangianBound(question.engine, "Lagrangian bound with branching", branching=True)

    def solve(self, region: Region, goals: Goals, nominal: Floats, work: float) -> Solution:
        space = Space.of(self.engine, region)
        bound = partial(lagrangian_bound, self.engine, space)
        rounding = 2 * _ALLOWANCES_IN_BOUND * rounding_of(self.engine)
        search = BranchAndBound(self.engine, space, goals, bound(goals), nominal, rounding)
        if self.branching:
            cost = search.ascent_cost * _ASCENTS_FOR_A_BOX
            search.refine(work, self.engine.variable_of, lambda _: cost, lambda _: bound)
        return search.solution(region.given)


def lagrangian_bound(engine: Engine, space: Space, goals: Goals, boxes: Ints | None = None) -> Floats:
    """Bound each goal from above, taking no credit for a budget.

    Args:
        engine: The compiled model.
        space: Where the odds may go.
        goals: What the attacker maximises.
        boxes: A part of the space for each goal. By default, all of it.
    """
    step = max(1, _VALUES_AT_ONCE // len(space.whole))
    bounds = np.empty(len(goals))
    with np.errstate(all="ignore"):
        for start in range(0, len(goals), step):
            some = slice(start, start + step)
            low, high = _hull(space, goals.row[some], space.whole[None] if boxes is None else boxes[some])
            bounds[some] = _values(goals[some], _Relaxation(engine, goals[some], low, high).best())
    return rounded_up(bounds, _FEW_ROUNDINGS)


def best_conceivable(engine: Engine, space: Space, goals: Goals) -> Floats:
    """Find a value that no lambda's bound can beat, since lambda cancels between two corners and the centre.

    Args:
        engine: The compiled model.
        space: Where the odds may go.
        goals: What the attacker maximises.
    """
    rows, row_of = np.unique(goals.row, return_inverse=True)
    low, high = _hull(space, rows, space.whole[None])
    top, bottom = _events(goals)
    weigh = partial(_log_weights, engine, multipliers=np.zeros(low.shape))
    with np.errstate(all="ignore"):
        at_corners = (weigh(low)[top, row_of] + weigh(high)[top, row_of]) / 2
        at_centre = weigh(np.sqrt(low) * np.sqrt(high))[bottom, row_of]
        return _values(goals, at_corners - at_centre, unknown=-np.inf)


def _hull(space: Space, rows: Ints, boxes: Ints) -> tuple[Floats, Floats]:
    """The lowest and highest odds in each box, as (columns, boxes), as if every sensor could move."""
    outer = (LOW, HIGH) if space.budget else (REST_LOW, REST_HIGH)
    columns = np.arange(len(space.whole))[:, None]
    low, high = (space.ends[rows, columns, np.where(boxes.T <= HIGH, boxes.T, code)] for code in outer)
    return low, high


def _events(goals: Goals) -> tuple[Ints, Ints]:
    """The columns whose ratio each goal raises."""
    raising = goals.rival == RAISE
    top = np.where(raising, goals.column, np.where(goals.rival == LOWER, _EVERY_WORLD, goals.rival))
    return top, np.where(raising, _EVERY_WORLD, goals.column)


def _values(goals: Goals, log_ratios: Floats, unknown: float = np.inf) -> Floats:
    """The goals' values, from the logarithms of those ratios."""
    ratios = np.exp(np.where(np.isnan(log_ratios), unknown, log_ratios))
    unpaired = np.where(goals.rival == RAISE, np.minimum(ratios, 1.0), -1 / np.maximum(ratios, 1.0))
    return np.where(goals.rival >= 0, 1 / (1 + 1 / ratios), unpaired)


def _log_weights(engine: Engine, odds: Floats, multipliers: Floats, direction: int = 0) -> Floats:
    """F for each column's event and, last, for every world, rounded in the `direction` 1 or -1."""
    everything = np.arange(len(odds))
    answer = engine.run_odds(odds, everything, everything, log_z=True, threads=1)
    # The engine weighs a Boolean by 1 - p and p, where F has 1 and the odds.
    boolean = engine.trust.boolean[:, None]
    false = np.where(boolean & (multipliers > -1), (1 + multipliers) * np.log1p(odds), 0.0)
    true = np.where(multipliers < 0, -multipliers * np.where(boolean, np.log1p(1 / odds), -np.log(odds)), 0.0)
    scales = false + true
    shares = np.vstack([np.maximum(answer.marginals + direction * UNDERFLOW, 0.0), np.ones(odds.shape[1])])
    error = direction * _FEW_ROUNDINGS * len(odds) * (np.abs(answer.log_z) + np.abs(scales).sum(axis=0))
    return np.asarray(np.log(shares) + answer.log_z + scales.sum(axis=0) + error)


class _Relaxation:
    """The bound on ln(Z1 / Z2) for each goal, while the odds lie between `low` and `high`."""

    def __init__(self, engine: Engine, goals: Goals, low: Floats, high: Floats) -> None:
        self.engine = engine
        self.goals = goals
        self.low = low
        self.high = high
        self.top, self.bottom = _events(goals)
        self.each = np.arange(len(goals))
        finite = (1 / _LARGEST_ODDS, _LARGEST_ODDS)
        self.centre = np.sqrt(low.clip(*finite) * high.clip(*finite)).clip(low, high)
        self.width = np.where(low < high, np.log(high) - np.log(low), 0.0)

    def best(self) -> Floats:
        above, below = self._means(self.centre)
        mean = np.nan_to_num((above + below) / 2)
        # Each sensor's likelier state is held still, unless an infinite end dictates otherwise.
        falling = (self.high == np.inf) | ((mean > 0.5) & (self.low > 0))
        multipliers = np.where(falling, -1.0, 0.0)
        # The sensors that lose most by a multiplier of 0 or -1 get one between.
        loss = np.where(np.isfinite(self.width), self.width * np.minimum(mean, 1 - mean), 0.0)
        middle = np.argsort(-loss, axis=0, kind="stable")[:_MIDDLE_MULTIPLIERS]
        at = (middle, self.each)
        # If the goal's atom fixes every sensor that moves, 0 and -1 are exact already.
        own = np.where(self.top == _EVERY_WORLD, below, above)
        usable = (loss[at] > 0) & ((own > 0) & (own < 1) & (self.width > 0)).any(axis=0)
        bound = self._bound(multipliers, middle[:0], usable[:0])
        if usable.any():
            multipliers[at] = np.where(usable, -mean[at], multipliers[at])
            tuned = self._bound(multipliers, middle, usable)
            bound = np.fmin(bound, np.where(usable.any(axis=0), tuned, np.inf))
        return np.asarray(bound + _ALLOWANCES_IN_BOUND * rounding_of(self.engine))

    def _means(self, odds: Floats) -> tuple[Floats, Floats]:
        """The gradients of ln Z1 and ln Z2."""
        wanted, unwanted, _ = conditionals(self.engine, odds, self.goals)
        plain = all_marginals(self.engine, odds).marginals
        above = np.where(self.top == _EVERY_WORLD, plain, wanted)
        return above, np.where(self.bottom == _EVERY_WORLD, plain, unwanted)

    def _bound(self, multipliers: Floats, middle: Ints, usable: Bools) -> Floats:
        return self._largest(multipliers, middle, usable) - self._smallest(multipliers, middle, usable)

    def _largest(self, multipliers: Floats, middle: Ints, usable: Bools) -> Floats:
        """The maximum of F1, over both ends of each sensor that has a middle multiplier."""
        at = (middle, self.each)
        corner = np.where(multipliers > -1, self.high, self.low)
        largest = np.full(len(self.each), -np.inf)
        for sides in product((False, True), repeat=len(middle)):
            ends = np.where(np.array(sides, bool)[:, None], self.high[at], self.low[at])
            corner[at] = np.where(usable, ends, corner[at])
            largest = np.maximum(
                largest, _log_weights(self.engine, corner, multipliers, 1)[self.top, self.each]
            )
        return largest

    def _smallest(self, multipliers: Floats, middle: Ints, usable: Bools) -> Floats:
        """A floor under F2. Any tangent plane gives one, and Newton's steps lead to a better one."""
        at = (middle, self.each)
        point = np.where(multipliers > -1, self.low, self.high)
        if not len(middle):
            return np.fmax(-np.inf, _log_weights(self.engine, point, multipliers, -1)[self.bottom, self.each])
        low = self.low[at]
        high = self.high[at]
        point[at] = np.where(usable, self.centre[at], point[at])
        smallest = np.full(len(self.each), -np.inf)
        for _ in range(_NEWTON_STEPS):
            means = self._means(point)[1][at]
            slope = means + multipliers[at]
            here = np.log(point[at])
            descent = np.minimum(slope * (np.log(low) - here), slope * (np.log(high) - here))
            descent -= 2 * rounding_of(self.engine) * (self.width[at] + np.abs(here))  # the slope is rounded
            value = _log_weights(self.engine, point, multipliers, -1)[self.bottom, self.each]
            smallest = np.fmax(smallest, value + np.where(usable, descent, 0.0).sum(axis=0))
            newton = np.exp(here - slope / (means * (1 - means))).clip(low, high)
            point[at] = np.where(usable & ~np.isnan(newton), newton, point[at])
        return smallest
