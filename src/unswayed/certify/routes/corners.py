"""Few sensors: try every corner.

A marginal is a ratio of two functions that are affine in each score, so its extremes over the possible
points of a box lie at the possible corners.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.goals import LOWER, Goals, Solution, rival_share
from unswayed.certify.region import LOW, NOMINAL, REST_LOW, Region
from unswayed.certify.rounding import rounded_up, rounding_of
from unswayed.certify.routes.protocols import OuterRoute, RouteQuestion
from unswayed.certify.search.branching import WORK_FOR_BOUNDS
from unswayed.engine import Engine
from unswayed.jit import kernel

_CORNERS_AT_ONCE = 1 << 12
_ALWAYS_ENUMERATED = 14  # moving scores
_MOST_ENUMERATION = 3e10  # multiply-adds for a row, even with so few
_QUICK_FOR_BOUNDS = 5e6  # multiply-adds that no other route would beat
_QUICK_FOR_VERDICTS = 3e4
_WORK_OF_COLUMN = 10  # to place a score and read a marginal
_MOST_BITS_COUNTED = 64
_COUNTLESS = 1e200  # counts stop here, short of overflow


@dataclass(frozen=True, eq=False)
class AllCorners(OuterRoute):
    """The route that leaves no gap on any model, at a cost that doubles with each moving score."""

    name = "all corners"
    cheap = True

    engine: Engine

    @staticmethod
    def if_affordable(question: RouteQuestion) -> "AllCorners | None":
        """Take this route if bounds are wanted, and the corners are few or fit the work allowed.

        Args:
            question: The model and the options.
        """
        route = AllCorners(question.engine)
        region = question.region
        few = (region.loose | region.exposed).sum() <= _ALWAYS_ENUMERATED
        allowed = (_MOST_ENUMERATION if few else WORK_FOR_BOUNDS) * question.request.work
        return route if not question.request.verdicts_only and route.cost(region) <= allowed else None

    @staticmethod
    def if_quick(question: RouteQuestion) -> "AllCorners | None":
        """Take this route if no other would be quicker.

        Args:
            question: The model and the options.
        """
        route = AllCorners(question.engine)
        cost = route.cost(question.region)
        if cost <= _QUICK_FOR_VERDICTS:
            return route
        return AllCorners.if_affordable(question) if cost <= _QUICK_FOR_BOUNDS else None

    def cost(self, region: Region) -> float:
        """Count the multiply-adds for one row.

        Args:
            region: The region whose corners are tried.
        """
        return _corner_count(region) * (self.engine.cost + _WORK_OF_COLUMN * len(self.engine.model.columns))

    def solve(self, region: Region, goals: Goals, nominal: Floats, work: float) -> Solution:
        rows, row_of = np.unique(goals.row, return_inverse=True)
        ends = np.array(region.ends_at(rows))
        reached = np.full(len(goals), -np.inf)
        best = np.full((len(goals), len(region.given)), NOMINAL, np.int8)
        for corners in _corners(region):
            step = max(1, _CORNERS_AT_ONCE // corners.shape[1])
            for start in range(0, len(rows), step):
                marginals = self._marginals(region.given, ends[:, :, start : start + step], corners)
                some = slice(*row_of.searchsorted([start, start + step]))
                where = row_of[some] - start
                rival = goals.rival[some]
                values = marginals[goals.column[some], where]
                values[rival == LOWER] *= -1
                if (paired := rival >= 0).any():
                    values[paired] = rival_share(marginals[rival[paired], where[paired]], values[paired])
                _keep_best(values, corners, reached[some], best[some])
        rounding = rounding_of(self.engine)
        return Solution(goals, rounded_up(reached, rounding), reached, best, rounding)

    def _marginals(self, given: Ints, ends: Floats, corners: Ints) -> Floats:
        """(all columns, rows, corners), from `ends` as (codes, given columns, rows)."""
        everything = np.arange(len(self.engine.model.columns))
        scores = ends[corners, np.arange(len(given))[:, None]].transpose(0, 2, 1)
        scores = scores.reshape(len(given), ends.shape[2] * corners.shape[1])
        marginals = self.engine.run(scores, given, everything, threads=1).marginals
        return marginals.reshape(len(everything), -1, corners.shape[1])


def _corner_count(region: Region) -> float:
    """Moving one more sensor never hurts the attacker, so only corners that spend the whole budget count."""
    loose = int(region.loose.sum())
    if max(loose, region.budget) > _MOST_BITS_COUNTED:
        return math.inf
    if not region.budget:
        return 2.0**loose
    widths = np.unique(region.sensor[region.exposed], return_counts=True)[1]
    if region.loose[region.exposed].any():  # then both ends of these scores are counted already
        widths[:] = 0
    ways = np.zeros(region.budget + 1)  # by the number of sensors moved
    ways[0] = 2.0**loose
    for width in widths.clip(max=_MOST_BITS_COUNTED).tolist():
        ways[1:] = np.minimum(ways[1:] + ways[:-1] * 2.0**width, _COUNTLESS)
    return float(ways[-1])


def _corners(region: Region) -> Iterator[Ints]:
    """Batches of (given columns, corners)."""
    pending: list[Ints] = []
    for chosen in combinations(np.unique(region.sensor[region.exposed]), region.budget):
        moved = region.exposed & np.isin(region.sensor, chosen)
        free = np.flatnonzero(moved | region.loose)
        for start in range(0, 1 << len(free), _CORNERS_AT_ONCE):
            numbers = np.arange(start, min(start + _CORNERS_AT_ONCE, 1 << len(free)))
            corners = np.where(moved, LOW, REST_LOW).astype(np.int8)[:, None].repeat(len(numbers), axis=1)
            # A high end's code is one more than the low end's, so each bit of a number raises one score.
            corners[free] += (numbers >> np.arange(len(free))[:, None] & 1).astype(np.int8)
            pending.append(corners)
            if len(pending) * len(numbers) >= _CORNERS_AT_ONCE:
                yield np.hstack(pending)
                pending = []
    if pending:
        yield np.hstack(pending)


@kernel
def _keep_best(values: Floats, corners: Ints, reached: Floats, best: Ints) -> None:
    for goal in range(len(values)):
        winner = -1
        for corner in range(values.shape[1]):
            if values[goal, corner] > reached[goal]:  # never true of an impossible corner's NaN
                reached[goal] = values[goal, corner]
                winner = corner
        if winner >= 0:
            for position in range(len(corners)):
                best[goal, position] = corners[position, winner]
