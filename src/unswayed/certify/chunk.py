"""Bounds and verdicts for one chunk of valid rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.bounds import Bounds, solved_bounds
from unswayed.certify.decisions import Judge, Verdict
from unswayed.certify.goals import LOWER, RAISE, Goals, Solution, best_of_each
from unswayed.certify.region import Region
from unswayed.certify.results import Purpose, Request
from unswayed.certify.routes import OuterRoute
from unswayed.certify.search.branching import CLOSE_ENOUGH
from unswayed.certify.witnesses import WitnessCorners


class ChunkFindings(NamedTuple):
    """All that is known of a chunk's rows. `corners` is empty unless witnesses were asked for."""

    bounds: Bounds | None
    choices: Ints
    verdicts: Ints
    corners: list[WitnessCorners]


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some valid rows, and what is asked about them.

    Attributes:
        request: The options.
        judge: The decisions, and the columns that they need.
        region: Where the scores may go.
        marginals: Those columns' marginals at the scores as they stand.
    """

    request: Request
    judge: Judge
    region: Region
    marginals: Floats

    def bounded(self, route: OuterRoute) -> Bounds:
        """Bound each of the judge's columns from both sides.

        Args:
            route: The route to take.
        """
        shape = (self.region.row_count, len(self.judge.columns), 2)
        rows, positions, raising = np.indices(shape).reshape(3, -1)
        solution = self._solve(
            route, Goals(rows, self.judge.columns[positions], np.where(raising, RAISE, LOWER))
        )
        if self.request.method == "auto":
            self._settle_thresholds(route, solution)
        return solved_bounds(solution, shape, self.judge.position_of)

    def judged(self, bounds: Bounds | None, route: Callable[[], OuterRoute]) -> ChunkFindings:
        """Give each decision its verdict.

        Args:
            bounds: The bounds, if any were worked out. They settle what they can.
            route: Gives the route for the decisions that are left. It is called only if there are some.
        """
        judge = self.judge
        wants_witnesses = self.request.witnesses != "none"
        choices = judge.choices(self.marginals)
        verdicts: Ints = np.zeros(choices.shape, np.int8)
        corners = []
        if bounds:
            verdicts = judge.verdicts(
                choices, bounds.lower, bounds.upper, bounds.lowest, bounds.highest, bounds.margin
            )
            if wants_witnesses:
                rows, decisions = np.nonzero(verdicts.T == Verdict.REFUTED)
                columns, raising = judge.chosen_columns(choices, decisions, rows)
                corners.append(_corners_of(bounds, rows, columns, raising, Purpose.REFUTATION))
        rows, decisions = self._open_decisions(verdicts, bounded=bounds is not None)
        if len(rows):
            solution = self._solve(route(), judge.challenges(choices, decisions, rows))
            verdicts[decisions, rows], winners = _verdicts(solution, len(rows))
            if wants_witnesses:
                best = best_of_each(solution.goals.family, solution.reached, winners)
                corners.append(
                    WitnessCorners(solution.goals[best], solution.corners[best], Purpose.REFUTATION)
                )
        if bounds and self.request.witnesses == "all" and not self.request.verdicts_only:
            rows, positions, sides = np.indices((self.region.row_count, judge.queries, 2)).reshape(3, -1)
            corners.append(
                _corners_of(bounds, rows, judge.columns[positions], sides == Purpose.UPPER_BOUND, sides)
            )
        if wants_witnesses and not corners:  # an empty set still gives the result's arrays their shapes
            nowhere = np.zeros((0, len(self.region.given)), np.int8)
            corners.append(WitnessCorners(Goals(rows, rows, rows), nowhere, Purpose.REFUTATION))
        return ChunkFindings(bounds, choices, verdicts, corners)

    def _open_decisions(self, verdicts: Ints, *, bounded: bool) -> tuple[Ints, ...]:
        """The rows and the decisions that are worth a search of their own."""
        if verdicts.all():  # the usual case, and far quicker to see than to list
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        undecided = verdicts == Verdict.UNDECIDED
        if bounded:  # the bounds have already had all the work that a threshold gets
            undecided[self.judge.by_threshold] = False
        return np.nonzero(undecided.T)

    def _solve(self, route: OuterRoute, goals: Goals) -> Solution:
        nominal = np.empty((len(self.judge.position_of), self.region.row_count))
        nominal[self.judge.columns] = self.marginals
        return route.solve(self.region, goals, goals.values(nominal, goals.row), self.request.work)

    def _settle_thresholds(self, route: OuterRoute, solution: Solution) -> None:
        """Tighten in place, with the larger allowance of a verdict, each gap that straddles the threshold."""
        goals = solution.goals
        target = np.where(goals.rival == RAISE, 1, -1) * self.judge.threshold
        straddles = (solution.reached <= target) & (target <= solution.outer)
        straddles &= solution.outer > solution.reached + CLOSE_ENOUGH
        straddles &= np.isin(goals.column, self.judge.first_columns[self.judge.by_threshold])
        chosen = np.flatnonzero(straddles)
        if not len(chosen):
            return
        # Each goal is a family of its own, whose number leads back to it.
        more = self._solve(route, replace(goals[chosen], target=target[chosen], family=chosen))
        same = more.goals.family
        solution.outer[same] = np.minimum(solution.outer[same], more.outer)
        better = more.reached > solution.reached[same]
        solution.reached[same[better]] = more.reached[better]
        solution.corners[same[better]] = more.corners[better]


def _verdicts(solution: Solution, families: int) -> tuple[Ints, Ints]:
    """Each family's verdict, and the goals that passed their targets."""
    goals = solution.goals
    winners = np.flatnonzero(goals.passed(solution.reached, solution.rounding))
    verdicts = np.full(families, Verdict.CERTIFIED, np.int8)
    verdicts[goals.family[solution.outer >= goals.target]] = Verdict.UNDECIDED
    verdicts[goals.family[winners]] = Verdict.REFUTED
    return verdicts, winners


def _corners_of(
    bounds: Bounds, rows: Ints, columns: Ints, raising: Bools, purpose: Ints | Purpose
) -> WitnessCorners:
    goals = Goals(rows, columns, np.where(raising, RAISE, LOWER))
    return WitnessCorners(goals, bounds.corners(rows, columns, raising), purpose)
