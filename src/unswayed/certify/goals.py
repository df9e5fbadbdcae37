"""Every question that a certificate asks, put as a quantity for the attacker to maximise."""

from dataclasses import dataclass, field

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine import Engine

RAISE, LOWER = -1, -2  # in place of a rival
UNDERFLOW = 1e-150  # what the engine may lose of a marginal besides its relative error
GAP_TOLERANCE = 1e-8  # a gap is given as 0 only if it is at most this, with all rounding counted
_NO_PRECISION = 1e200  # a relative error so large that even UNDERFLOW times it is above 1


@dataclass(frozen=True, eq=False)
class Goals:
    """With p the marginal of `column`, the value is p to RAISE, -p to LOWER, or r / (r + p) for a rival."""

    row: Ints  # never decreasing
    column: Ints
    rival: Ints
    # For verdicts, it is only asked whether the value passes the target for any goal of a family. For bounds,
    # these two are empty.
    target: Floats = field(default_factory=lambda: np.zeros(0))
    family: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Goals":
        more = (self.target[chosen], self.family[chosen]) if self.for_verdicts else ()
        return Goals(self.row[chosen], self.column[chosen], self.rival[chosen], *more)

    @property
    def for_verdicts(self) -> bool:
        return len(self.target) > 0

    def values(self, marginals: Floats, where: Ints) -> Floats:
        """`marginals` has every column, and `where` picks an entry of its second axis for each goal."""
        own, other = (
            marginals[self.column, where],
            marginals[np.where(self.rival < 0, self.column, self.rival), where],
        )
        return np.where(self.rival >= 0, rival_share(other, own), np.where(self.rival == RAISE, own, -own))


@dataclass(frozen=True, eq=False)
class Solution:
    goals: Goals  # may leave out those that cannot reach their targets
    outer: Floats  # no allowed scores give more, rounding included
    reached: Floats  # what `corners` give
    corners: Ints  # (goals, lines)
    rounding: float


def rival_share(rival: Floats, own: Floats) -> Floats:
    """Two marginals that have both underflowed say nothing about their order, and count as a tie."""
    return np.asarray((rival + UNDERFLOW) / (rival + own + 2 * UNDERFLOW))


def rounded_up(values: Floats, rounding: float | Floats) -> Floats:
    return np.minimum(values + (np.abs(values) + UNDERFLOW) * rounding + UNDERFLOW, 1.0)


def passes(reached: Floats, target: Floats, rounding: float) -> Bools:
    """Whether a value is beyond its target by more than rounding could explain."""
    return reached - (np.abs(reached) + UNDERFLOW) * rounding > target


def best_of_each(labels: Ints, values: Floats, among: Ints) -> Ints:
    """Of the indices `among`, the first with the greatest value for each label, in order of label."""
    among = among[np.argsort(-values[among], kind="stable")]
    return among[np.unique(labels[among], return_index=True)[1]]


def rounding_of(engine: Engine) -> float:
    """The engine's relative error, with that of reading the scores through their trust."""
    altered = engine.trust.altered(np.arange(len(engine.trust.boolean)))
    # A trusted logarithm is below 750, and the error in a raw one is multiplied by the scale.
    reading = 4 * len(altered) + (1500 * (1 + engine.trust.scale[altered])).sum()
    return float(relative_error(2 * (engine.rounding + float(reading) * 2.0**-52)))


def relative_error(rounding: float | Floats) -> Floats:
    """Rounding errors are summed to first order, which says nothing once the sum reaches 1."""
    return np.where(np.less(rounding, 1), rounding, _NO_PRECISION)


def stated_gap(beyond: Floats, lower: Floats, upper: Floats) -> Floats:
    """A witness lies between the bounds, so no gap is more than their distance."""
    gap = np.minimum(np.nextafter(np.minimum(beyond, upper - lower), np.inf), 1.0)
    return np.where(gap <= GAP_TOLERANCE, 0.0, gap)
