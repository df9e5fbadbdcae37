"""The program that bounds ratios between a circuit's nodes.

Intervals on Z1 and Z2 apart lose something for every sensor, related or not. An interval on the ratio of two
entries of one table does not: what they share cancels. A ratio of products is a product of ratios. A ratio
of two sums over the same variable is a weighted mean of the terms' ratios, in which uncertain weights matter
only as far as those ratios differ. The result is exact on trees and for classes that fix a world, and
elsewhere loses only where a sensor reaches the query along several paths with different signs.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.pairs import BLEND, CONSTANTS, MAX_OPERATIONS, UNIT, Operations, operations_for
from unswayed.certify.regrouping import RegroupingBuilder
from unswayed.engine import Engine
from unswayed.engine.circuit import Builder, OutOfEntriesError, SparseTable, false_leaf, true_leaf
from unswayed.engine.elimination import Elimination
from unswayed.engine.factors import Kind, Site

_MAX_ENTRIES = 1 << 23


@dataclass(frozen=True, eq=False)
class Pairing:
    operations: Operations
    against: Ints  # for each column, the value that is P(not column) / P(column)
    rivals: Ints  # the values P(rival) / P(column), at `rival_start[column] + state_of[rival]`
    rival_start: Ints
    rounding: float


def site_and_state(engine: Engine) -> tuple[Ints, Ints]:
    """Each column's site, and its place among that site's columns."""
    site_of, state_of = np.zeros((2, len(engine.model.columns)), np.int64)
    for index, site in enumerate(engine.plan.graph.sites):
        site_of[list(site.columns)], state_of[list(site.columns)] = index, range(len(site.columns))
    return site_of, state_of


def pair_up(engine: Engine, sites: Collection[int]) -> Pairing | None:
    """The program for the columns of these sites, or None if it would be too large."""
    graph, columns = engine.plan.graph, len(engine.model.columns)
    if (
        engine.plan.cutset.cases > 1
        or 4 * sum(graph.sites[site].size ** 2 for site in sites) > MAX_OPERATIONS
    ):
        return None
    builder = RegroupingBuilder(columns, _MAX_ENTRIES)
    try:
        elimination = Elimination(graph, engine.plan.order, builder, _odds_leaves, rescale=False)
        beliefs = {site: table for site, table in elimination.beliefs() if site in sites}
    except OutOfEntriesError:
        return None
    roots = [np.array(np.meshgrid(table.nodes, table.nodes)).reshape(2, -1).T for table in beliefs.values()]
    paired = operations_for(builder.circuit(), builder.regroupings(), engine.trust.boolean, np.vstack(roots))
    if paired is None:
        return None
    program = _Extension(paired[0], columns)
    against, rival_start = np.zeros(columns, np.int64), np.zeros(columns, np.int64)
    rivals: list[Ints] = []
    starts = np.cumsum([0] + [len(pairs) for pairs in roots])
    for (site, table), start in zip(beliefs.items(), starts, strict=False):
        about, states = graph.sites[site], elimination.states(table, site)
        ratios, sums = program.finish(table, paired[1][start : start + len(states) ** 2], states, about.size)
        own = slice(1, 2) if about.kind is Kind.BOOLEAN else slice(len(about.columns))
        against[list(about.columns)] = sums[own]
        rival_start[list(about.columns)] = sum(map(len, rivals)) + about.size * np.arange(about.size)[own]
        rivals.append(ratios.ravel())
    rounding = 4 * (graph.rounding + builder.rounding)
    return Pairing(program.operations(), against, np.concatenate(rivals), rival_start, rounding)


def _odds_leaves(builder: Builder, site: Site) -> Ints:
    """Ratios ignore scale, so a false leaf is 1 and a true leaf is the odds."""
    true, unit = true_leaf(np.array(site.columns)), false_leaf(np.array(site.columns[:1]))
    return np.concatenate([unit, true] if site.kind is Kind.BOOLEAN else [true, unit])[: site.size]


class _Extension:
    """Operations added to those of the pairs, to turn ratios of nodes into ratios of marginals."""

    def __init__(self, operations: Operations, columns: int) -> None:
        self._parts, self._values = [operations], 1 + columns + len(operations.code)

    def operations(self) -> Operations:
        return Operations(*map(np.concatenate, zip(*self._parts, strict=True)))

    def finish(self, table: SparseTable, pairs: Ints, states: Ints, size: int) -> tuple[Ints, Ints]:
        """The values P(rival) / P(state) as a matrix [state, rival], and each state's sum over its rivals."""
        logs, ratios = np.full(size, -np.inf), np.full((size, size), UNIT)
        logs[states], ratios[np.ix_(states, states)] = table.log_constants, pairs.reshape(len(states), -1)
        with np.errstate(invalid="ignore", over="ignore"):
            factors = np.exp(np.where(logs == -np.inf, -np.inf, logs - logs[:, None]))
        ratios = self._blend(ratios.ravel(), factors.ravel(), UNIT, 0.0).reshape(size, size)
        others = ratios[~np.eye(size, dtype=bool)].reshape(size, -1).T
        sums = others[0] if size > 1 else self._blend(np.array([UNIT]), 0.0, UNIT, 0.0)
        for other in others[1:]:
            sums = self._blend(sums, 1.0, other, 1.0)
        return ratios, sums

    def _blend(self, first: Ints, weight: Floats | float, second: Ints | int, other_weight: float) -> Ints:
        made = np.arange(self._values, self._values + len(first))
        code = np.stack(np.broadcast_arrays(first, second, -1, -1, made), axis=1).astype(np.int32)
        constants = np.zeros((len(first), CONSTANTS))
        constants[:, 0], constants[:, 1] = weight, other_weight
        self._parts.append(Operations(np.full(len(first), BLEND, np.uint8), code, constants))
        self._values += len(first)
        return made
