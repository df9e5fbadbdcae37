"""The allowance for floating-point error, which every bound and every gap includes."""

import numpy as np

from unswayed.arrays import Floats
from unswayed.engine import Engine
from unswayed.engine.factors import ROUNDOFF

UNDERFLOW = 1e-150  # what the engine may lose of a marginal besides its relative error
GAP_TOLERANCE = 1e-8  # a gap is given as 0 only if it is at most this, with all rounding counted
# A bound is one allowance beyond a computed value, which is one from the truth, which is one from a replay.
ALLOWANCES_IN_A_GAP = 3
_NO_PRECISION = 1e200  # a relative error so large that even UNDERFLOW times it is above 1
_ROUNDINGS_OF_ODDS = 4
_ROUNDINGS_OF_TRUST = 1500  # a trusted logarithm is below 750, and is rounded twice


def rounding_of(engine: Engine) -> float:
    """Bound the relative error of a marginal, from reading the scores to the last division.

    Args:
        engine: The compiled model.
    """
    altered = engine.trust.altered(np.arange(len(engine.trust.boolean)))
    # The error in a raw logarithm is multiplied by the trust's scale.
    trusting = _ROUNDINGS_OF_TRUST * (1 + engine.trust.scale[altered])
    reading = _ROUNDINGS_OF_ODDS * len(altered) + float(trusting.sum())
    return float(relative_error(2 * (engine.rounding + reading * ROUNDOFF)))


def relative_error(rounding: float | Floats) -> Floats:
    """Give up all precision where a sum of errors has reached 1, since it was taken to first order only.

    Args:
        rounding: Sums of relative errors.
    """
    return np.where(np.less(rounding, 1), rounding, _NO_PRECISION)


def error_in(values: Floats, rounding: float) -> Floats:
    """Bound how far computed values lie from the true ones.

    Args:
        values: Marginals, or values of goals.
        rounding: Their relative error.
    """
    return (np.abs(values) + UNDERFLOW) * rounding + UNDERFLOW


def rounded_up(values: Floats, rounding: float) -> Floats:
    """Bound the true values from above.

    Args:
        values: Computed values of goals, none of which can truly pass 1.
        rounding: Their relative error.
    """
    return np.minimum(values + error_in(values, rounding), 1.0)


def stated_gap(beyond: Floats, lower: Floats, upper: Floats) -> Floats:
    """Round gaps up, or to 0 within `GAP_TOLERANCE`.

    Args:
        beyond: The most that either bound can lie beyond its witness.
        lower: The lower bounds.
        upper: The upper bounds. A witness lies between the two, so no gap is more than their distance.
    """
    gap = np.nextafter(np.minimum(beyond, upper - lower), 1.0)
    return np.where(gap <= GAP_TOLERANCE, 0.0, gap)
