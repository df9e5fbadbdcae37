"""Every question that a certificate asks, put as a quantity for the attacker to maximise."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine import Engine

RAISE, LOWER = -1, -2  # in place of a rival
UNDERFLOW = 1e-150  # what the engine may lose of a marginal besides its relative error


@dataclass(frozen=True, eq=False)
class Goals:
    """With p the marginal of `column`, the value is p for RAISE, -p for LOWER, and r / (r + p) for a rival."""

    row: Ints  # never decreasing
    column: Ints
    rival: Ints
    target: Floats | None = None  # if set, it is only asked whether the value can pass it...
    family: Ints | None = None  # ...for any one of the goals that share this number

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Goals":
        target = None if self.target is None else self.target[chosen]
        family = None if self.family is None else self.family[chosen]
        return Goals(self.row[chosen], self.column[chosen], self.rival[chosen], target, family)

    def values(self, marginals: Floats, where: Ints) -> Floats:
        """`marginals` has every column, and `where` picks an entry of its second axis for each goal."""
        own, other = marginals[self.column, where], marginals[np.maximum(self.rival, 0), where]
        return np.where(self.rival >= 0, rival_share(other, own), np.where(self.rival == RAISE, own, -own))


@dataclass(frozen=True, eq=False)
class Solution:
    outer: Floats  # no allowed scores give more, rounding included
    reached: Floats  # what `corners` give
    corners: Ints  # (goals, lines)
    rounding: float


def rival_share(rival: Floats, own: Floats) -> Floats:
    """Two marginals that have both underflowed say nothing about their order, and count as a tie."""
    return np.asarray((rival + UNDERFLOW) / (rival + own + 2 * UNDERFLOW))


def rounded_up(values: Floats, rounding: float | Floats) -> Floats:
    return np.minimum(values + np.abs(values) * rounding + UNDERFLOW, 1.0)


def rounding_of(engine: Engine) -> float:
    """The engine's relative error, with that of reading the scores through their trust."""
    altered = engine.trust.altered(np.arange(len(engine.trust.boolean)))
    # A trusted logarithm is below 750, and the error in a raw one is multiplied by the scale.
    reading = 4 * len(altered) + (1500 * (1 + engine.trust.scale[altered])).sum()
    return 2 * (engine.rounding + float(reading) * 2.0**-52)
