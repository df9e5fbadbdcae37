"""Bounds and verdicts for one chunk of valid rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Floats, Ints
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
        solution = self._solve(route, self._both_ways(self.judge.columns))
        if self.request.method == "auto":
            self._settle_thresholds(route, solution)
        shape = (self.region.row_count, len(self.judge.columns), 2)
        return solved_bounds(solution, shape, self.judge.position_of)

    def judged(self, bounds: Bounds | None, route: Callable[[], OuterRoute]) -> ChunkFindings:
        """Give each decision its verdict.

        Args:
            bounds: The bounds, if any were worked out. They settle what they can.
            route: Gives the route for the decisions that are left. It is called only if there are some.
        """
        judge = self.judge
        choices = judge.choices(self.marginals)
        verdicts: Ints = np.zeros(choices.shape, np.int8)
        corners = []
        if bounds:
            reached = (bounds.lowest, bounds.highest, bounds.margin)
            verdicts = judge.verdicts(choices, bounds.lower, bounds.upper, *reached)
        if self.request.witnesses != "none":
            corners.append(self._refuted_by(bounds, choices, verdicts))
        rows, decisions = self._open_decisions(verdicts, bounded=bounds is not None)
        if len(rows):
            outer = route()
            goals = judge.challenges(choices, decisions, rows, each_rival=not outer.finds_rivals)
            solution = self._solve(outer, goals)
            verdicts[decisions, rows], winners = _verdicts(solution, len(rows))
            if self.request.witnesses != "none":
                best = best_of_each(solution.goals.family, solution.reached, winners)
                codes = solution.corners[best]
                corners.append(WitnessCorners(solution.goals[best], codes, Purpose.REFUTATION))
        if bounds and self.request.witnesses == "all" and not self.request.verdicts_only:
            goals = self._both_ways(judge.columns[: judge.queries])
            raising = goals.rival == RAISE
            purposes = np.where(raising, Purpose.UPPER_BOUND, Purpose.LOWER_BOUND)
            corners.append(WitnessCorners(goals, bounds.corners(goals.row, goals.column, raising), purposes))
        return ChunkFindings(bounds, choices, verdicts, corners)

    def _both_ways(self, columns: Ints) -> Goals:
        """For each row and each of these columns, a goal to lower it and then a goal to raise it."""
        rows, positions, raising = np.indices((self.region.row_count, len(columns), 2)).reshape(3, -1)
        return Goals(rows, columns[positions], np.where(raising, RAISE, LOWER))

    def _refuted_by(self, bounds: Bounds | None, choices: Ints, verdicts: Ints) -> WitnessCorners:
        """The bounds' witnesses that refute a decision. Even an empty set gives the result its shapes."""
        rows, decisions = np.nonzero(verdicts.T == Verdict.REFUTED)
        columns, raising = self.judge.chosen_columns(choices, decisions, rows)
        codes = (
            bounds.corners(rows, columns, raising)
            if bounds
            else np.zeros((0, len(self.region.given)), np.int8)
        )
        return WitnessCorners(
            Goals(rows, columns, np.where(raising, RAISE, LOWER)), codes, Purpose.REFUTATION
        )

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
        judge = self.judge
        threshold_of = np.full(len(judge.position_of), np.nan)  # a class has none, so nothing straddles it
        threshold_of[judge.first_columns[judge.by_threshold]] = judge.thresholds[judge.by_threshold]
        target = np.where(goals.rival == RAISE, 1, -1) * threshold_of[goals.column]
        straddles = (solution.reached <= target) & (target <= solution.outer)
        straddles &= solution.outer > solution.reached + CLOSE_ENOUGH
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
