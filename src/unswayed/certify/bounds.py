"""Turning what a route found into bounds that are rounded outward, each with its gap."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.goals import Solution
from unswayed.certify.rounding import (
    ALLOWANCES_IN_A_GAP,
    GAP_TOLERANCE,
    UNDERFLOW,
    error_in,
    relative_error,
    stated_gap,
)
from unswayed.certify.routes.protocols import CornerLookup, Extremes
from unswayed.jit import kernel


@dataclass(frozen=True, eq=False)
class Bounds:
    """Bounds on the marginals of a judge's columns. Arrays are (those columns, rows).

    Attributes:
        lower: No allowed scores give less.
        upper: No allowed scores give more.
        gap: As in `Certificates`, or None if it is 0 throughout.
        lowest: The least that a witness reaches.
        highest: The most that a witness reaches.
        margin: For each row, the relative error of `lowest` and `highest`.
        corners: Gives those witnesses.
        unanswered: The rows on which an exact route met impossible corners. They need an outer route.
    """

    lower: Floats
    upper: Floats
    gap: Floats | None
    lowest: Floats
    highest: Floats
    margin: Floats
    corners: CornerLookup
    unanswered: Bools


def exact_bounds(extremes: Extremes) -> Bounds:
    """Round an exact route's extremes outward.

    Args:
        extremes: What the route found. Its arrays are overwritten.
    """
    lower = extremes.lowest
    upper = extremes.highest
    rounding = np.full(lower.shape[1], relative_error(extremes.rounding))
    unanswered = np.zeros(len(rounding), bool)
    if _round_outward(lower, upper, rounding):
        unanswered = np.isnan((lower + upper).sum(axis=0))
    # The witnesses reach these same values, give or take the rounding just added and their own.
    margin = ALLOWANCES_IN_A_GAP * rounding
    if extremes.reached:
        lowest, highest = extremes.reached
        beyond = np.maximum(lowest - lower, upper - highest) + margin * upper
        stated = stated_gap(beyond, lower, upper)
        return Bounds(lower, upper, stated, lowest, highest, margin, extremes.corners, unanswered)
    gap = stated_gap(margin * upper, lower, upper) if (margin > GAP_TOLERANCE).any() else None
    return Bounds(lower, upper, gap, lower, upper, margin, extremes.corners, unanswered)


def solved_bounds(solution: Solution, shape: tuple[int, int, int], position_of: Ints) -> Bounds:
    """Read bounds from an outer route's solution.

    Args:
        solution: For a goal to lower and a goal to raise each column of each row, in that order.
        shape: (rows, columns, 2).
        position_of: Each of the model's columns' place among those columns.
    """
    # The outer value has one allowance already. The others are for the witness and for its replay.
    doubt = (ALLOWANCES_IN_A_GAP - 1) * error_in(solution.reached, solution.rounding)
    beyond = (solution.outer - solution.reached + doubt).reshape(shape).max(axis=2).T
    negated_lower, upper = solution.outer.reshape(shape).T.copy()
    negated_lowest, highest = solution.reached.reshape(shape).T.copy()
    lower = np.maximum(0.0 - negated_lower, 0.0)  # a subtraction never gives -0.0

    def corners(rows: Ints, columns: Ints, raising: Bools) -> Ints:
        return solution.corners[np.ravel_multi_index((rows, position_of[columns], raising), shape)]

    gap = stated_gap(beyond, lower, upper)
    margin = np.full(shape[0], solution.rounding)
    return Bounds(lower, upper, gap, -negated_lowest, highest, margin, corners, np.zeros(shape[0], bool))


@kernel
def _round_outward(lower: Floats, upper: Floats, rounding: Floats) -> bool:
    """In place. Returns whether any is NaN."""
    missing = False
    for column in range(len(lower)):
        lows, highs = lower[column], upper[column]
        for row in range(len(rounding)):
            low = lows[row] * (1 - rounding[row]) - UNDERFLOW
            high = (highs[row] + UNDERFLOW) * (1 + rounding[row])
            missing |= (low != low) | (high != high)
            lows[row] = 0.0 if low < 0 else low
            highs[row] = 1.0 if high > 1 else high
    return missing
