"""Answering any goals on any compiled model, by the cheapest means that fit."""

from enum import StrEnum
from functools import lru_cache, partial

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.boxes import Space
from unswayed.certify.branching import Search
from unswayed.certify.corners import corner_count, enumerate_corners
from unswayed.certify.goals import Goals, Solution, best_of_each, rounded_up, rounding_of
from unswayed.certify.lagrangian import best_conceivable, lagrangian_bound
from unswayed.certify.pairing import site_and_state
from unswayed.certify.ratio_bounds import RatioBounds
from unswayed.certify.region import Region
from unswayed.engine import Engine

# Work is counted in the engine's multiply-adds, of which a core does about three billion a second.
WORK_FOR_BOUNDS = 1e8  # for one row, shared by its open bounds
WORK_FOR_VERDICT = 4e9  # for one decision that is still open
_ALWAYS_ENUMERATED = 14  # score columns
_MOST_ENUMERATION = 3e10
_QUICK_FOR_BOUNDS, _QUICK_FOR_VERDICTS = 5e6, 3e4  # enumeration that nothing else would beat
_WORK_OF_RATIO, _WORK_OF_COLUMN, _LAGRANGIAN_PASSES = 10, 200, 40
_FEWEST_BOXES = 8  # fewer than this would hardly tighten a bound


class Route(StrEnum):
    SIGNS = "known signs"
    BLOCKS = "cut vertices"
    CORNERS = "all corners"
    RATIOS_THEN_CORNERS = "ratio bounds, then all corners"
    RATIOS = "ratio bounds with branching"
    LAGRANGIAN = "Lagrangian bound"
    LAGRANGIAN_BRANCHING = "Lagrangian bound with branching"


class Solver:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._ratio_bounds = lru_cache(maxsize=4)(partial(RatioBounds.of, engine))
        self._site_of = site_and_state(engine)[0]

    def route(self, region: Region, query: Ints, work: float, *, verdicts_only: bool) -> Route:
        """Depends on the model and the kind of threat, and never on the rows."""
        cost = self._enumeration_cost(region)
        few = (region.loose | region.exposed).sum() <= _ALWAYS_ENUMERATED and cost <= _MOST_ENUMERATION * work
        enumerable = not verdicts_only and (few or cost <= WORK_FOR_BOUNDS * work)
        if cost <= (_QUICK_FOR_BOUNDS if enumerable else _QUICK_FOR_VERDICTS):
            return Route.CORNERS
        ratios = self._ratios(query)
        if ratios and ratios.fits(region.budget):
            return Route.RATIOS_THEN_CORNERS if enumerable else Route.RATIOS
        return Route.CORNERS if enumerable else Route.LAGRANGIAN_BRANCHING

    def solve(
        self, route: Route, region: Region, query: Ints, goals: Goals, nominal: Floats, work: float
    ) -> Solution:
        """`nominal` has the marginals at the scores as they stand, for the goals' columns at least."""
        if route is Route.CORNERS:
            return enumerate_corners(self.engine, region, goals)
        if route is Route.RATIOS_THEN_CORNERS:
            work = (
                self._enumeration_cost(region)
                / 8
                / (WORK_FOR_VERDICT if goals.for_verdicts else WORK_FOR_BOUNDS)
            )
            return self._completed(region, self.solve(Route.RATIOS, region, query, goals, nominal, work))
        space, ratios = Space.of(self.engine, region), self._ratios(query) if route is Route.RATIOS else None
        outer = ratios.whole(space, goals) if ratios else lagrangian_bound(self.engine, space, goals)
        rounding = ratios.rounding if ratios else 8 * rounding_of(self.engine)
        if goals.for_verdicts:
            reachable = np.flatnonzero(outer >= goals.target)
            goals, outer = goals[reachable], outer[reachable]
        search = Search(self.engine, space, goals, outer, goals.values(nominal, goals.row), rounding)
        if goals.for_verdicts:  # one refutation settles a family, and its weakest member is the likeliest
            search.find_witnesses(best_of_each(goals.family, outer, np.flatnonzero(search.unsettled())))
        search.find_witnesses(np.flatnonzero(search.unsettled(tolerance=0.0)))
        if route is not Route.LAGRANGIAN:
            self._refine(search, ratios, work)
        if ratios and len(loose := np.flatnonzero(search.unsettled())):
            loose = loose[outer[loose] > best_conceivable(self.engine, space, goals[loose])]
            outer[loose] = np.minimum(outer[loose], lagrangian_bound(self.engine, space, goals[loose]))
        return Solution(goals, outer, search.reached, search.corners[:, region.given], rounding)

    def _enumeration_cost(self, region: Region) -> float:
        return corner_count(region) * (self.engine.cost + 10 * len(self._site_of))

    def _completed(self, region: Region, solution: Solution) -> Solution:
        """Try every corner for the goals that still have a gap."""
        loose = np.flatnonzero(solution.outer > rounded_up(solution.reached, 3 * solution.rounding))
        if len(loose):
            exact = enumerate_corners(self.engine, region, solution.goals[loose])
            solution.outer[loose], solution.reached[loose] = exact.outer, exact.reached
            solution.corners[loose] = exact.corners
        return solution

    def _ratios(self, query: Ints) -> RatioBounds | None:
        return self._ratio_bounds(frozenset(self._site_of[query].tolist()))

    def _refine(self, search: Search, ratios: RatioBounds | None, work: float) -> None:
        goals, space, unsettled = search.goals, search.space, np.flatnonzero(search.unsettled())
        sharers, budget = (
            (goals.family, WORK_FOR_VERDICT) if goals.for_verdicts else (goals.row, WORK_FOR_BOUNDS)
        )
        shares = work * budget / np.bincount(sharers[unsettled])[sharers[unsettled]]
        sites = self._site_of[goals.column[unsettled]]
        climbing = 2 * self.engine.cost + _WORK_OF_COLUMN * len(space.whole)
        for site in np.unique(sites).tolist():
            chosen, share = unsettled[sites == site], shares[sites == site]
            if ratios:
                levels = (1 + space.budget) * (1 + space.budget / 8)
                cost = climbing + _WORK_OF_RATIO * ratios.operations(site) * levels
            else:
                cost = climbing * _LAGRANGIAN_PASSES
            allowances = np.minimum(share // cost, 1 << 40).astype(np.int64)
            if (enough := allowances >= _FEWEST_BOXES).any():
                bound = (
                    ratios.for_site(space, site) if ratios else partial(lagrangian_bound, self.engine, space)
                )
                search.refine(chosen[enough], bound, allowances[enough])
