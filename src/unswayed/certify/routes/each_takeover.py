"""A budget over sources: solve each choice of sources apart, and keep the worst.

Once the sources are chosen they need no budget, so the routes that know nothing of sources apply.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.goals import Goals, Solution, best_of_each
from unswayed.certify.region import NOMINAL, Region
from unswayed.certify.routes.protocols import ExactRoute, Extremes, Finder, OuterRoute, RouteQuestion
from unswayed.certify.sources import Takeover, spanning_sensors, takeovers

_MOST_EXACT_TAKEOVERS = 4096
_MOST_OUTER_TAKEOVERS = 64  # each has a search for witnesses of its own


def _name(routes: Sequence[ExactRoute | OuterRoute]) -> str:
    return f"{' or '.join(dict.fromkeys(route.name for route in routes))}, for each choice of sources"


def _sources(question: RouteQuestion) -> Ints:
    if not question.region.budget:
        return np.zeros(0, np.int64)
    return spanning_sensors(question.region, question.engine.variable_of)


@dataclass(frozen=True, eq=False)
class ExactTakeovers(ExactRoute):
    """The route that has an exact one of `routes` for each of the `parts` of a region."""

    name: str
    parts: Sequence[Takeover]
    routes: Sequence[ExactRoute]

    @staticmethod
    def find(question: RouteQuestion, finders: Sequence[Finder[ExactRoute]]) -> "ExactTakeovers | None":
        """Take this route if there is a budget over sources, and each of a few choices has an exact route.

        Args:
            question: The model and the options.
            finders: The routes to try for a choice.
        """
        region = question.region
        if not len(sources := _sources(question)):
            return None
        # Where no exact route takes a budget, the sensors that are in no source are chosen in turn as well.
        for chosen in (sources, np.unique(region.sensor[region.exposed])):
            parts = takeovers(region, chosen, _MOST_EXACT_TAKEOVERS) or []
            by_budget = {part.budget: part for part in parts}  # all that an exact route's choice depends on
            found = {
                budget: route
                for budget, part in by_budget.items()
                if (route := replace(question, region=part.part_of(region)).first(finders))
            }
            if parts and len(found) == len(by_budget):
                routes = [found[part.budget] for part in parts]
                return ExactTakeovers(_name(routes), parts, routes)
        return None

    def extremes(self, region: Region, query: Ints) -> Extremes:
        shape = (len(query), region.row_count)
        lowest = np.full(shape, np.inf)
        highest = np.full(shape, -np.inf)
        least = lowest.copy()  # that a corner reaches
        greatest = highest.copy()
        winners = np.zeros((2, *shape), np.int16)  # the part that gives each lowest and each highest value
        rounding = np.zeros(region.row_count)
        exact = True
        for index, (part, route) in enumerate(zip(self.parts, self.routes, strict=True)):
            found = route.extremes(part.part_of(region), query)
            exact &= found.reached is None
            low, high = found.reached or (found.lowest, found.highest)
            np.putmask(winners[0], low < least, index)
            np.putmask(winners[1], high > greatest, index)
            np.minimum(least, low, out=least)
            np.maximum(greatest, high, out=greatest)
            np.minimum(lowest, found.lowest, out=lowest)  # a row that one part cannot answer stays NaN
            np.maximum(highest, found.highest, out=highest)
            np.maximum(rounding, found.rounding, out=rounding)

        def corners(rows: Ints, columns: Ints, raising: Bools) -> Ints:
            order = query.argsort()
            positions = order[query[order].searchsorted(columns)]
            winner = winners[raising.astype(np.int64), positions, rows]
            codes = np.empty((len(rows), len(region.given)), np.int8)
            for index in np.unique(winner).tolist():  # solved again, since all parts would not fit in memory
                part = self.parts[index]
                these = winner == index
                lookup = self.routes[index].extremes(part.part_of(region), query).corners
                codes[these] = part.in_whole(lookup(rows[these], columns[these], raising[these]))
            return codes

        return Extremes(lowest, highest, rounding, corners, None if exact else (least, greatest))


@dataclass(frozen=True, eq=False)
class OuterTakeovers(OuterRoute):
    """The route that has one of `routes` for each of the `parts` of a region. They share the work."""

    name: str
    parts: Sequence[Takeover]
    routes: Sequence[OuterRoute]
    finds_rivals: bool

    @staticmethod
    def find(question: RouteQuestion, finders: Sequence[Finder[OuterRoute]]) -> "OuterTakeovers | None":
        """Take this route if there is a budget over sources, and it allows only a few choices of them.

        Args:
            question: The model and the options.
            finders: The routes to try for a choice. Either all of them find rivals, or none does.
        """
        region = question.region
        sources = _sources(question)
        if not len(sources) or not (parts := takeovers(region, sources, _MOST_OUTER_TAKEOVERS)):
            return None
        request = replace(question.request, work=question.request.work / len(parts))
        questions = (replace(question, region=part.part_of(region), request=request) for part in parts)
        routes = [route for each in questions if (route := each.first(finders))]
        if len(routes) < len(parts):
            return None
        return OuterTakeovers(_name(routes), parts, routes, all(route.finds_rivals for route in routes))

    def solve(self, region: Region, goals: Goals, nominal: Floats, work: float) -> Solution:
        # A part may drop goals that cannot reach their targets, so a whole family is answered by one goal.
        labels = goals.family if goals.for_verdicts else np.arange(len(goals))
        first = best_of_each(labels, nominal, np.arange(len(goals)))
        best = goals[first]
        reached = nominal[first]
        # Of a goal that was dropped, it is known only that it stays below its target.
        outer = np.nextafter(best.target, -np.inf) if goals.for_verdicts else np.full(len(best), -np.inf)
        corners = np.full((len(best), len(region.given)), NOMINAL, np.int8)
        rounding = 0.0
        for part, route in zip(self.parts, self.routes, strict=True):
            found = route.solve(part.part_of(region), goals, nominal, work / len(self.parts))
            owner = best.family.searchsorted(found.goals.family) if goals.for_verdicts else labels
            np.maximum.at(outer, owner, found.outer)
            better = best_of_each(owner, found.reached, np.flatnonzero(found.reached > reached[owner]))
            reached[owner[better]] = found.reached[better]
            best.rival[owner[better]] = found.goals.rival[better]
            corners[owner[better]] = part.in_whole(found.corners[better])
            rounding = max(rounding, found.rounding)
        return Solution(best, outer, reached, corners, rounding)
