"""The program that bounds ratios between a circuit's nodes.

Intervals on Z1 and Z2 apart lose something for every sensor, related or not. An interval on the ratio of two
entries of one table does not: what they share cancels. A ratio of products is a product of ratios. A ratio
of two sums over the same variable is a weighted mean of the terms' ratios, in which uncertain weights matter
only as far as those ratios differ. The result is exact on trees and for classes that fix a world, and
elsewhere loses only where a sensor reaches the query along several paths with different signs.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine import Engine
from unswayed.engine.circuit import (
    LEAF,
    PRODUCT,
    Builder,
    Circuit,
    OutOfEntriesError,
    SparseTable,
    false_leaf,
    mix,
    true_leaf,
)
from unswayed.engine.elimination import Elimination
from unswayed.engine.factors import Kind, Site
from unswayed.jit import kernel

# Value 0 is the ratio 1, and value 1 + c is column c's odds. Each operation makes one more value.
UNIT = 0
TIMES, TIMES_SAME_SENSOR, INVERT, BLEND, MEAN, MEET = range(6)
MAX_OPERATIONS = 1 << 23
_MAX_ENTRIES = 1 << 23
_MILD_TILT = 100.0  # MEAN multiplies several constants, which must stay within range
_THOROUGH_OPERATIONS = 1 << 17


@dataclass(frozen=True, eq=False)
class Pairing:
    """`BLEND` is `c0 * v0 + c1 * v1`. `MEAN` is `c2 * (a0 + c0 * a1) / (b0 + c1 * b1)`, from the four ratios
    a0/b0, a1/b1, a1/a0 and b1/b0. `MEET` intersects two intervals on one ratio."""

    operation: Ints
    code: Ints  # (operations, 5): four operands, or -1, and the value made
    constants: Floats  # (operations, 3)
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
    builder = Builder(columns, _MAX_ENTRIES)
    try:
        elimination = Elimination(graph, engine.plan.order, builder, _odds_leaves, rescale=False)
        beliefs = {site: table for site, table in elimination.beliefs() if site in sites}
    except OutOfEntriesError:
        return None
    roots = [np.array(np.meshgrid(table.nodes, table.nodes)).reshape(2, -1).T for table in beliefs.values()]
    paired = _pairs(builder.circuit(), np.vstack(roots), engine.trust.boolean)
    if paired is None:
        return None
    program = _Extension(*paired[:3], columns)
    against, rival_start, rivals = np.zeros(columns, np.int64), np.zeros(columns, np.int64), []
    starts = np.cumsum([0] + [len(pairs) for pairs in roots])
    for (site, table), start in zip(beliefs.items(), starts, strict=False):
        about, states = graph.sites[site], elimination.states(table, site)
        ratios, sums = program.finish(table, paired[3][start : start + len(states) ** 2], states, about.size)
        own = slice(1, 2) if about.kind is Kind.BOOLEAN else slice(len(about.columns))
        against[list(about.columns)] = sums[own]
        rival_start[list(about.columns)] = sum(map(len, rivals)) + about.size * np.arange(about.size)[own]
        rivals.append(ratios.ravel())
    rounding = 4 * (graph.rounding + builder.rounding)
    return Pairing(*program.arrays(), against, np.concatenate(rivals), rival_start, rounding)


def _odds_leaves(builder: Builder, site: Site) -> Ints:
    """Ratios ignore scale, so a false leaf is 1 and a true leaf is the odds."""
    true, unit = true_leaf(np.array(site.columns)), false_leaf(np.array(site.columns[:1]))
    return np.concatenate([unit, true] if site.kind is Kind.BOOLEAN else [true, unit])[: site.size]


class _Extension:
    """Operations added to those of the pairs, to turn ratios of nodes into ratios of marginals."""

    def __init__(self, operation: Ints, code: Ints, constants: Floats, columns: int) -> None:
        self._parts, self._values = [(operation, code, constants)], 1 + columns + len(code)

    def arrays(self) -> tuple[Ints, Ints, Floats]:
        operation, code, constants = map(np.concatenate, zip(*self._parts, strict=True))
        return operation, code, constants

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
        constants = np.stack(np.broadcast_arrays(weight, other_weight, np.zeros(len(first))), axis=1)
        self._parts.append((np.full(len(first), BLEND, np.uint8), code, constants))
        self._values += len(first)
        return made


def _pairs(circuit: Circuit, roots: Ints, boolean: np.ndarray) -> tuple[Ints, Ints, Floats, Ints] | None:
    attempts = [(True, _THOROUGH_OPERATIONS), (False, 1 << 18), (False, 1 << 21), (False, MAX_OPERATIONS)]
    for thorough, capacity in attempts:
        operation, code, constants = (
            np.empty(capacity, np.uint8),
            np.empty((capacity, 5), np.int32),
            np.empty((capacity, 3)),
        )
        batch, values = np.empty(capacity, np.int32), np.empty(len(roots), np.int64)
        memo = np.zeros((2 * capacity, 2), np.int64)
        stack = np.empty((12 * int(circuit.batch[-1]) + 16, 3), np.int64)
        nodes = circuit.kind, circuit.left, circuit.right, circuit.tilt, circuit.batch, circuit.stage
        count = _build(
            *nodes, boolean, roots, thorough, memo, stack, operation, code, constants, batch, values
        )
        if count >= 0:
            order = batch[:count].argsort(
                kind="stable"
            )  # table by table, so that few values are alive at once
            return operation[order], code[order], constants[order], values
    return None


# How a pair of sums is taken apart: as suits it; term by term with the other, as must be done when they range
# over different states of one site; or as the weighted mean.
_EITHER, _CROSSED, _MATCHED = range(3)


@kernel
def _find(memo: Ints, top: int, bottom: int, way: int) -> int:
    """The place of a pair in the hash table, which is empty if the pair is new."""
    key = (top << 32) | (bottom << 2) | way
    at = mix(mix(key)) & (len(memo) - 1)
    while memo[at, 1] and memo[at, 0] != key:
        at = (at + 1) & (len(memo) - 1)
    memo[at, 0] = key
    return at


@kernel
def _build(
    kind: Ints,
    left: Ints,
    right: Ints,
    tilt: Floats,
    batch_of: Ints,
    stage: Ints,
    boolean: np.ndarray,
    roots: Ints,
    thorough: bool,
    memo: Ints,
    stack: Ints,
    operation: Ints,
    code: Ints,
    constants: Floats,
    batch: Ints,
    values: Ints,
) -> int:
    """Depth first from each root pair. Returns the number of operations, or -1 if they do not fit."""
    count, needs = 0, np.empty((4, 3), np.int64)
    for root in range(len(roots)):
        stack[0, 0], stack[0, 1], stack[0, 2] = roots[root, 0], roots[root, 1], _EITHER
        depth, values[root] = 1 if roots[root, 0] != roots[root, 1] else 0, UNIT
        while depth:
            top, bottom, way = stack[depth - 1, 0], stack[depth - 1, 1], stack[depth - 1, 2]
            if count == len(code):
                return -1
            at = _find(memo, top, bottom, way)
            if memo[at, 1]:
                values[root], depth = memo[at, 1], depth - 1
                continue
            mirrored = memo[_find(memo, bottom, top, way), 1] != 0
            operation[count], wanted = _expand(
                kind,
                left,
                right,
                tilt,
                batch_of,
                boolean,
                top,
                bottom,
                way,
                mirrored,
                thorough,
                needs,
                constants[count],
            )
            ready = True
            for place in range(4):
                first, second, how = needs[place, 0], needs[place, 1], needs[place, 2]
                later = max(first, second)
                if place >= wanted:
                    code[count, place] = -1
                elif first == second or (kind[later] == LEAF and first & second & 1):
                    code[count, place] = UNIT
                elif kind[later] == LEAF and second & 1:
                    code[count, place] = first >> 1
                else:
                    if how == _CROSSED and (
                        kind[later] <= PRODUCT or stage[later] != stage[max(top, bottom)]
                    ):
                        how = _EITHER
                    code[count, place] = memo[_find(memo, first, second, how), 1]
                    if not code[count, place]:
                        stack[depth, 0], stack[depth, 1], stack[depth, 2] = first, second, how
                        depth, ready = depth + 1, False
            if ready:
                code[count, 4] = 1 + len(boolean) + count
                memo[_find(memo, top, bottom, way), 1] = code[count, 4]
                batch[count] = batch_of[max(top, bottom)]
                count += 1
    return count


@kernel
def _need(needs: Ints, place: int, top: int, bottom: int, way: int) -> None:
    needs[place, 0], needs[place, 1], needs[place, 2] = top, bottom, way


@kernel
def _expand(
    kind: Ints,
    left: Ints,
    right: Ints,
    tilt: Floats,
    batch_of: Ints,
    boolean: np.ndarray,
    top: int,
    bottom: int,
    way: int,
    mirrored: bool,
    thorough: bool,
    needs: Ints,
    constants: Floats,
) -> tuple[int, int]:
    """The operation that gives top / bottom, and how many pairs it `needs`."""
    one, other, zero = np.int64(_EITHER), np.int64(_CROSSED), np.int64(0)
    if mirrored or batch_of[top] < batch_of[bottom] or (kind[top] == LEAF and top & 1):
        _need(needs, zero, bottom, top, way)
        return INVERT, 1
    if kind[top] == LEAF:
        _need(needs, zero, top, top | 1, one)
        _need(needs, zero + 1, bottom | 1, bottom, one)
        return TIMES if boolean[(top >> 1) - 1] else TIMES_SAME_SENSOR, 2
    top_left, top_right = np.int64(left[top]), np.int64(right[top])
    bottom_left, bottom_right = np.int64(left[bottom]), np.int64(right[bottom])
    if kind[top] == PRODUCT:
        _need(needs, zero, top_left, bottom_left, one)
        _need(needs, zero + 1, top_right, bottom_right, one)
        return TIMES, 2
    if (
        way == _CROSSED
        or batch_of[top] != batch_of[bottom]
        or max(abs(tilt[top]), abs(tilt[bottom])) > _MILD_TILT
    ):
        _need(needs, zero, top_left, bottom, other)
        _need(needs, zero + 1, top_right, bottom, other)
        constants[0], constants[1] = math.exp(min(-tilt[top], 0.0)), math.exp(min(tilt[top], 0.0))
        return BLEND, 2
    if thorough and way == _EITHER:
        _need(needs, zero, top, bottom, other)
        _need(needs, zero + 1, top, bottom, other + 1)
        return MEET, 2
    _need(needs, zero, top_left, bottom_left, one)
    _need(needs, zero + 1, top_right, bottom_right, one)
    _need(needs, zero + 2, top_right, top_left, other)
    _need(needs, zero + 3, bottom_right, bottom_left, other)
    constants[0], constants[1] = math.exp(tilt[top]), math.exp(tilt[bottom])
    constants[2] = max(constants[1], 1.0) / max(constants[0], 1.0)
    return MEAN, 4
