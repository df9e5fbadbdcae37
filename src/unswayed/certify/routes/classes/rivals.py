"""Verdicts on a class, from one comparison with each rival.

The ratio of two classes' weights is a product with one monotone factor for each score that they weigh
differently. So each of those scores has a worst end, and a budget goes to the sensors that gain most.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.goals import Goals, Solution
from unswayed.certify.region import LOW, NOMINAL, Region
from unswayed.certify.rounding import relative_error, rounded_up, rounding_of
from unswayed.certify.routes.classes.conditioning import conditioned
from unswayed.certify.routes.classes.hierarchy import (
    LARGEST_LOG,
    Ancestors,
    move_subtrees,
    open_hierarchy,
    weigh_ancestors,
)
from unswayed.certify.routes.classes.weights import ClassWeights, class_weights
from unswayed.certify.routes.protocols import OuterRoute, RouteQuestion
from unswayed.certify.routes.ratios.pairing import site_and_state
from unswayed.certify.search.boxes import ENDS, Space
from unswayed.engine import Engine
from unswayed.engine.factors import ROUNDOFF, log_size
from unswayed.jit import kernel

# Finite stand-ins for infinite logarithms. A rival that is ruled out loses even to a class that is too.
_RULED_OUT = -1e200
_CERTAIN = 1e100
_ROUNDINGS_OF_TERM = 16


class _Factors(NamedTuple):
    """`ClassWeights` with each distinct column and tilt listed once, after each column's usual one."""

    priors: Floats
    starts: Ints  # for each class, into `exceptions`
    exceptions: Ints  # the classes' factors that are not the usual ones
    columns: Ints  # for each factor
    tilts: Floats

    @staticmethod
    def of(weights: ClassWeights) -> "_Factors":
        tilts, tilt_of = np.unique(weights.tilts, return_inverse=True)
        pairs, factor_of = np.unique(weights.columns * len(tilts) + tilt_of, return_inverse=True)
        width = len(weights.usual)
        return _Factors(
            weights.priors,
            weights.starts,
            width + factor_of,
            np.append(np.arange(width), pairs // len(tilts)),
            np.append(weights.usual, tilts[pairs % len(tilts)]),
        )


@dataclass(frozen=True, eq=False)
class StrongestRival(OuterRoute):
    """The route for the choice among `classes`, which are columns. It gives only verdicts, all exact."""

    name = "one comparison with each rival"
    cheap = True
    finds_rivals = True

    engine: Engine
    classes: Ints
    factors: _Factors
    ancestors: Ancestors | None
    rounding: float

    @staticmethod
    def find(question: RouteQuestion) -> "StrongestRival | None":
        """Take this route if only the verdict on one class is wanted, and its weight is a product.

        Args:
            question: The model and the options.
        """
        if not question.request.verdicts_only or question.request.apart or not len(question.query):
            return None
        sites = question.prepared(site_and_state)[0][question.query]
        site = question.engine.plan.graph.sites[sites[0]]
        if not len(site.columns) == site.size > 1 or (sites != sites[0]).any():
            return None
        route = question.prepared(_strongest_rival, int(sites[0]))
        # One sensor moves the g of several ancestors, so their gains cannot be ranked apart.
        return None if route is None or (route.ancestors and question.region.budget) else route

    def solve(self, region: Region, goals: Goals, nominal: Floats, work: float) -> Solution:
        space = Space.of(self.engine, region)
        with np.errstate(divide="ignore"):
            logs = np.log(space.ends[goals.row, :, : ENDS if space.budget else LOW], order="C")
        if self.ancestors:
            conflicts = np.zeros((len(goals), len(self.ancestors.columns), 2), np.int8)
            weigh_ancestors(self.ancestors, logs, conflicts)
        order = self.classes.argsort()
        chosen = order[self.classes[order].searchsorted(goals.column)]
        rivals = np.empty(len(goals), np.int64)
        log_ratios = np.empty(len(goals))
        corners = np.full(logs.shape[:2], NOMINAL, np.int8)
        _compare(self.factors, logs, space.sensor, space.budget, chosen, rivals, log_ratios, corners)
        if self.ancestors:
            move_subtrees(self.ancestors, conflicts, corners)
        with np.errstate(over="ignore"):
            reached = 1 / (1 + np.exp(-log_ratios))
        outer = rounded_up(reached, self.rounding)
        found = replace(goals, rival=self.classes[rivals])
        return Solution(found, outer, reached, corners[:, region.given], self.rounding)


def _strongest_rival(engine: Engine, site: int) -> StrongestRival | None:
    graph = engine.plan.graph
    columns = len(engine.model.columns)
    if not (model := conditioned(graph, site, whole=False)):
        return None
    ancestors = None
    if not (weights := class_weights(model, columns)):
        if not (hierarchy := open_hierarchy(model, columns)):
            return None
        weights, ancestors = hierarchy
    terms = 2 * int(np.diff(weights.starts).max())
    tilts = np.append(weights.tilts, weights.usual)
    size = terms * (LARGEST_LOG + 2 * log_size(np.nan_to_num(tilts, posinf=0.0, neginf=0.0)))
    summing = ROUNDOFF * (terms + _ROUNDINGS_OF_TERM) * (size + log_size(weights.priors))
    # An error moves both classes' weights, and is doubled again for the choice of sensors and higher orders.
    rounding = float(relative_error(4 * (weights.rounding + summing) + rounding_of(engine)))
    return StrongestRival(
        engine, np.array(graph.sites[site].columns), _Factors.of(weights), ancestors, rounding
    )


@kernel
def _log_weight(tilt: float, log_odds: float) -> float:
    false = min(-tilt, 0.0) + min(-log_odds, 0.0)
    true = min(tilt, 0.0) + min(log_odds, 0.0)
    return max(false, true) if math.isinf(tilt) else float(np.logaddexp(false, true))


@kernel
def _advantage(rival_tilt: float, own_tilt: float, log_odds: float) -> float:
    """The logarithm of one column's factor in the ratio of the rival's weight to the chosen class's."""
    return min(max(_log_weight(rival_tilt, log_odds) - _log_weight(own_tilt, log_odds), _RULED_OUT), _CERTAIN)


@kernel
def _compare(
    factors: _Factors,
    logs: Floats,
    sensor: Ints,
    budget: int,
    chosen: Ints,
    rivals: Ints,
    log_ratios: Floats,
    corners: Ints,
) -> None:
    """For each row, find the rival that comes closest to the `chosen` class, and the corner where it does."""
    priors, starts, exceptions, columns, tilts = factors
    width = logs.shape[1]
    own = np.arange(width)  # the chosen class's factor on each column
    advantages = np.zeros((len(tilts), 2))  # of each factor over that one, at rest and when its sensor moves
    seen = np.full(width, -1)  # the last comparison in which each column was an exception of the rival's
    differing = np.empty(width, np.int64)  # the rival's factors that the chosen class does not have
    gains = np.zeros(width)  # of spending the budget on each sensor
    paid = np.full(width, -1)  # the last comparison in which each sensor was moved
    comparison = 0
    for row in range(len(chosen)):
        first, last = starts[chosen[row]], starts[chosen[row] + 1]
        for entry in range(first, last):
            own[columns[exceptions[entry]]] = exceptions[entry]
        for factor in range(len(tilts)):
            column = columns[factor]
            if factor != own[column]:
                theirs, ours = tilts[factor], tilts[own[column]]
                side = int(theirs > ours)
                advantages[factor, 0] = _advantage(theirs, ours, logs[row, column, side])
                if budget:
                    advantages[factor, 1] = _advantage(theirs, ours, logs[row, column, LOW + side])
        rivals[row] = 0 if chosen[row] else 1
        log_ratios[row] = -math.inf
        for turn in range(len(priors) + 1):
            recording = turn == len(priors)  # the strongest rival goes again, to leave its corner
            rival = rivals[row] if recording else turn
            if rival == chosen[row] or priors[rival] == -math.inf:
                continue
            comparison += 1
            count = 0
            for entry in range(starts[rival], starts[rival + 1]):
                factor = exceptions[entry]
                seen[columns[factor]] = comparison
                differing[count] = factor
                count += factor != own[columns[factor]]
            for entry in range(first, last):
                if seen[columns[exceptions[entry]]] != comparison:
                    differing[count] = columns[exceptions[entry]]  # which is also that column's usual factor
                    count += 1
            if budget:
                _spend(budget, sensor, columns, differing[:count], advantages, gains, paid, comparison)
            total = priors[rival] - priors[chosen[row]]
            for at in range(count):
                column = columns[differing[at]]
                moved = int(budget > 0 and paid[sensor[column]] == comparison)
                total += advantages[differing[at], moved]
                if recording:
                    corners[row, column] = LOW * moved + (tilts[differing[at]] > tilts[own[column]])
            if total > log_ratios[row]:
                rivals[row], log_ratios[row] = rival, total
        for entry in range(first, last):
            own[columns[exceptions[entry]]] = columns[exceptions[entry]]


@kernel
def _spend(
    budget: int,
    sensor: Ints,
    columns: Ints,
    factors: Ints,
    advantages: Floats,
    gains: Floats,
    paid: Ints,
    comparison: int,
) -> None:
    """Mark the sensors that gain most from moving these factors. `gains` is 0 before and after."""
    for factor in factors:
        gains[sensor[columns[factor]]] += advantages[factor, 1] - advantages[factor, 0]
    for _ in range(min(budget, len(factors))):
        best = sensor[columns[factors[0]]]
        for factor in factors:
            if gains[sensor[columns[factor]]] > gains[best]:
                best = sensor[columns[factor]]
        if gains[best] > 0:
            paid[best] = comparison
        gains[best] = 0.0
    for factor in factors:
        gains[sensor[columns[factor]]] = 0.0
