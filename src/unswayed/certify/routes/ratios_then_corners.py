"""Many corners, but not too many: try them only for the goals that the ratio bounds leave with a gap."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats
from unswayed.certify.goals import Goals, Solution
from unswayed.certify.region import Region
from unswayed.certify.rounding import ALLOWANCES_IN_A_GAP, rounded_up
from unswayed.certify.routes.corners import AllCorners
from unswayed.certify.routes.protocols import OuterRoute, RouteQuestion
from unswayed.certify.routes.ratios import RatioBranching
from unswayed.certify.search.branching import default_work

_SHARE_FOR_BRANCHING = 1 / 8  # of the cost of all corners, and so the most that can be wasted


@dataclass(frozen=True, eq=False)
class RatiosThenCorners(OuterRoute):
    """The route that is as exact as `corners`, and usually as quick as `ratios`."""

    name = "ratio bounds, then all corners"

    ratios: RatioBranching
    corners: AllCorners

    @staticmethod
    def find(question: RouteQuestion) -> "RatiosThenCorners | None":
        """Take this route if both of its parts apply.

        Args:
            question: The model and the options.
        """
        if (corners := AllCorners.if_affordable(question)) and (ratios := RatioBranching.find(question)):
            return RatiosThenCorners(ratios, corners)
        return None

    def solve(self, region: Region, goals: Goals, nominal: Floats, work: float) -> Solution:
        work = self.corners.cost(region) * _SHARE_FOR_BRANCHING / default_work(goals)
        found = self.ratios.solve(region, goals, nominal, work)
        loose = np.flatnonzero(found.outer > rounded_up(found.reached, ALLOWANCES_IN_A_GAP * found.rounding))
        if len(loose):
            exact = self.corners.solve(region, found.goals[loose], found.reached[loose], work)
            found.outer[loose] = exact.outer
            found.reached[loose] = exact.reached
            found.corners[loose] = exact.corners
        return found
