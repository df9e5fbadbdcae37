"""Certifying one chunk of valid rows: bounds, then verdicts, then witnesses."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.blocks import Blocks
from unswayed.certify.branching import TOLERANCE
from unswayed.certify.decisions import Judge, Verdict
from unswayed.certify.goals import (
    GAP_TOLERANCE,
    LOWER,
    RAISE,
    UNDERFLOW,
    Goals,
    Solution,
    best_of_each,
    passes,
    relative_error,
    stated_gap,
)
from unswayed.certify.region import Region
from unswayed.certify.results import Purpose, Request, Witnesses
from unswayed.certify.signs import KnownSigns
from unswayed.certify.solver import Route, Solver
from unswayed.certify.witnesses import influences
from unswayed.jit import kernel

_Corners = Callable[[Ints, Ints, Bools], Ints]


@dataclass(frozen=True, eq=False)
class Method:
    """How a call's rows are certified."""

    request: Request
    judge: Judge
    solver: Solver
    exact: KnownSigns | Blocks | None
    fallback: Callable[[bool], Route]  # the solver's route, for verdicts alone or for bounds


@dataclass(eq=False)
class Bounds:
    """One line for each of the judge's columns."""

    lower: Floats
    upper: Floats
    gap: Floats | None  # None where it is 0 throughout
    lowest: Floats  # reached by witnesses
    highest: Floats
    rounding: Floats | float
    corners: _Corners


@dataclass(eq=False)
class Chunk:
    method: Method
    region: Region
    marginals: Floats
    _witnesses: list[tuple[Goals, Ints, Ints]] = field(default_factory=list)

    def bounds(self) -> Bounds | None:
        method, columns = self.method, self.method.judge.columns
        if method.exact:
            found = method.exact.extremes(self.region, columns)
            lower, upper = found.lowest, found.highest
            rounding = np.full(self.region.row_count, relative_error(found.rounding))
            if not _round_outward(lower, upper, rounding):
                # The witnesses reach these same values, give or take the rounding just added and their own.
                margin = 3 * rounding
                negligible = margin.max(initial=0.0) <= GAP_TOLERANCE
                gap = None if negligible else stated_gap(margin * upper, lower, upper)
                return Bounds(lower, upper, gap, lower, upper, margin, found.corners)
            raise UnansweredRowsError(np.isnan((lower + upper).sum(axis=0)))
        return None if method.request.verdicts_only else self._solved_bounds()

    def verdicts(self, choices: Ints, bounds: Bounds | None) -> Ints:
        judge, wanted = self.method.judge, self.method.request.witnesses != "none"
        verdicts: Ints = np.zeros(choices.shape, np.int8)
        if bounds:
            ends = bounds.lower, bounds.upper, bounds.lowest, bounds.highest
            verdicts = judge.verdicts(choices, *ends, np.full(self.region.row_count, bounds.rounding))
            if wanted:
                decisions, rows = np.nonzero(verdicts == Verdict.REFUTED)
                self._keep_bounds(
                    bounds, rows, *judge.chosen_columns(choices, decisions, rows), Purpose.REFUTATION
                )
        if verdicts.all():
            return verdicts
        unsettled = verdicts == Verdict.UNDECIDED
        if bounds:  # they have already had all the work that a threshold gets
            unsettled[judge.by_threshold] = False
        rows, decisions = np.nonzero(unsettled.T)
        if len(rows):
            verdicts[decisions, rows] = self._challenge(
                judge.challenges(choices, decisions, rows), len(rows), bool(bounds)
            )
        return verdicts

    def witnesses(self, bounds: Bounds | None, queries: int, weights: int) -> Witnesses:
        engine, region = self.method.solver.engine, self.region
        if bounds and self.method.request.witnesses == "all":
            rows, lines, raising = np.indices((region.row_count, queries, 2)).reshape(3, -1)
            self._keep_bounds(bounds, rows, self.method.judge.columns[lines], raising == 1, raising)
        none = np.zeros(0, np.int64)
        self._witnesses.append((Goals(none, none, none), np.zeros((0, len(region.given)), np.int8), none))
        parts, sensors = [], len(region.given) - weights
        for goals, corners, purpose in self._witnesses:
            scores = region.scores_at(corners, goals.row)
            columns, line_of = np.unique(goals.column, return_inverse=True)
            marginals = engine.run(scores, region.given, columns, threads=1).marginals
            reached = marginals[line_of, np.arange(len(goals))]
            moves = influences(engine, region.given, region.ends[-1][:, goals.row], scores, goals)
            changes = np.log(scores[sensors:]) - np.log1p(-scores[sensors:])
            parts.append(
                Witnesses(
                    goals.row, goals.column, purpose, reached, scores[:sensors], moves[:sensors], changes
                )
            )
        return Witnesses.joined(parts)

    def _solve(self, goals: Goals, *, verdicts_only: bool) -> Solution:
        method, judge = self.method, self.method.judge
        nominal = np.empty((len(judge.position_of), self.region.row_count))
        nominal[judge.columns] = self.marginals
        route = method.fallback(verdicts_only)
        return method.solver.solve(route, self.region, judge.columns, goals, nominal, method.request.work)

    def _solved_bounds(self) -> Bounds:
        judge = self.method.judge
        shape = self.region.row_count, len(judge.columns), 2
        rows, lines, raising = np.indices(shape).reshape(3, -1)
        solution = self._solve(
            Goals(rows, judge.columns[lines], np.where(raising, RAISE, LOWER)), verdicts_only=False
        )
        self._settle_thresholds(solution)
        # What a witness reaches was itself rounded, and so is the marginal that replaying it gives.
        doubt = 2 * solution.rounding * (np.abs(solution.reached) + UNDERFLOW)
        beyond = solution.outer - solution.reached + doubt
        outer, reached = (values.reshape(shape).T.copy() for values in (solution.outer, solution.reached))

        def corners(rows: Ints, columns: Ints, raising: Bools) -> Ints:
            return solution.corners[np.ravel_multi_index((rows, judge.position_of[columns], raising), shape)]

        lower = np.maximum(0.0 - outer[0], 0.0)
        gap = stated_gap(beyond.reshape(shape).max(axis=2).T, lower, outer[1])
        return Bounds(
            lower,
            outer[1],
            gap,
            -reached[0],
            reached[1],
            solution.rounding,
            corners,
        )

    def _settle_thresholds(self, solution: Solution) -> None:
        """A bound whose gap straddles the threshold gets the larger budget of a verdict."""
        goals, judge = solution.goals, self.method.judge
        target = np.where(goals.rival == RAISE, 1, -1) * judge.threshold
        loose = solution.outer > solution.reached + TOLERANCE
        loose &= np.isin(judge.position_of[goals.column], judge.first_lines[judge.by_threshold])
        chosen = np.flatnonzero(loose & (solution.outer >= target) & (solution.reached <= target))
        if not len(chosen) or self.method.request.method != "auto":
            return
        more = self._solve(replace(goals[chosen], target=target[chosen], family=chosen), verdicts_only=False)
        same = more.goals.family
        solution.outer[same] = np.minimum(solution.outer[same], more.outer)
        better = more.reached > solution.reached[same]
        solution.reached[same[better]], solution.corners[same[better]] = (
            more.reached[better],
            more.corners[better],
        )

    def _challenge(self, challenges: Goals, families: int, bounded: bool) -> Ints:
        solution = self._solve(challenges, verdicts_only=not bounded or self.method.exact is not None)
        goals, verdicts = solution.goals, np.full(families, Verdict.CERTIFIED, np.int8)
        verdicts[goals.family[solution.outer >= goals.target]] = Verdict.UNDECIDED
        winners = np.flatnonzero(passes(solution.reached, goals.target, solution.rounding))
        verdicts[goals.family[winners]] = Verdict.REFUTED
        if self.method.request.witnesses != "none":
            best = best_of_each(goals.family, solution.reached, winners)
            self._witnesses.append(
                (goals[best], solution.corners[best], np.full(len(best), Purpose.REFUTATION))
            )
        return verdicts

    def _keep_bounds(
        self, bounds: Bounds, rows: Ints, columns: Ints, raising: Bools, purpose: Ints | int
    ) -> None:
        order = rows.argsort(kind="stable")
        goals = Goals(rows, columns, np.where(raising, RAISE, LOWER))[order]
        corners = bounds.corners(goals.row, goals.column, raising[order])
        self._witnesses.append((goals, corners, np.broadcast_to(purpose, len(rows))[order]))


class UnansweredRowsError(Exception):
    """An exact route met corners that are impossible. Those rows need the general one."""

    def __init__(self, rows: Bools) -> None:
        self.rows = rows


@kernel
def _round_outward(lower: Floats, upper: Floats, rounding: Floats) -> bool:
    """In place. Returns whether any is NaN."""
    missing = False
    for line in range(len(lower)):
        lows, highs = lower[line], upper[line]
        for row in range(len(rounding)):
            low, high = (
                lows[row] * (1 - rounding[row]) - UNDERFLOW,
                (highs[row] + UNDERFLOW) * (1 + rounding[row]),
            )
            missing |= (low != low) | (high != high)
            lows[row], highs[row] = 0.0 if low < 0 else low, 1.0 if high > 1 else high
    return missing
