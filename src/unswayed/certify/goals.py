"""Every question that a certificate asks, put as a quantity for the attacker to maximise."""

from dataclasses import dataclass, field

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.rounding import UNDERFLOW, error_in

RAISE = -1  # in place of a rival
LOWER = -2
STRONGEST = -3  # whichever rival comes closest, for a route that finds it


@dataclass(frozen=True, eq=False)
class Goals:
    """Quantities to maximise. With p the marginal of `column`, each is p, -p, or r / (r + p) for a rival's r.

    Attributes:
        row: Each goal's row, never decreasing.
        column: The column whose marginal is attacked.
        rival: RAISE, LOWER, STRONGEST, or the column of a class that is to overtake it.
        target: For verdicts, the value that the attacker must pass. It is empty for bounds.
        family: For verdicts, the decision that falls if any one of its goals passes its target.
    """

    row: Ints
    column: Ints
    rival: Ints
    target: Floats = field(default_factory=lambda: np.zeros(0))
    family: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Goals":
        more = (self.target[chosen], self.family[chosen]) if self.for_verdicts else ()
        return Goals(self.row[chosen], self.column[chosen], self.rival[chosen], *more)

    @property
    def for_verdicts(self) -> bool:
        """Whether it is only asked if the targets are passed."""
        return len(self.target) > 0

    def values(self, marginals: Floats, where: Ints) -> Floats:
        """Read the goals' values from marginals.

        Args:
            marginals: (all columns, points).
            where: Each goal's point.
        """
        paired = self.rival >= 0
        own = marginals[self.column, where]
        rival = marginals[np.where(paired, self.rival, self.column), where]
        return np.where(paired, rival_share(rival, own), np.where(self.rival == RAISE, own, -own))

    def passed(self, reached: Floats, rounding: float) -> Bools:
        """Tell which goals are beyond their targets by more than rounding could explain.

        Args:
            reached: The computed value of each goal.
            rounding: Its relative error.
        """
        return reached - error_in(reached, rounding) > self.target


@dataclass(frozen=True, eq=False)
class Solution:
    """What a route has shown about some goals.

    Attributes:
        goals: The goals, perhaps without those that cannot reach their targets.
        outer: A value that no allowed scores exceed, rounding included.
        reached: The value computed at `corners`.
        corners: (goals, given columns), in the codes of `Region`.
        rounding: The relative error of `reached`.
    """

    goals: Goals
    outer: Floats
    reached: Floats
    corners: Ints
    rounding: float


def rival_share(rival: Floats, own: Floats) -> Floats:
    """Compute rival / (rival + own). Two marginals that have both underflowed count as a tie.

    Args:
        rival: The rival class's marginals.
        own: The chosen class's marginals.
    """
    return np.asarray((rival + UNDERFLOW) / (rival + own + 2 * UNDERFLOW))


def best_of_each(labels: Ints, values: Floats, among: Ints) -> Ints:
    """Find, in order of label, the first index that has its label's greatest value.

    Args:
        labels: A label for each index.
        values: A value for each index.
        among: The indices to choose from.
    """
    among = among[np.argsort(-values[among], kind="stable")]
    return among[np.unique(labels[among], return_index=True)[1]]
