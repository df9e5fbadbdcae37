"""Taking the ratio of two nodes apart, into ratios of their children, down to the sensors' odds."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.regrouping import MILD_LOG, Regroupings
from unswayed.engine.circuit import LEAF, PRODUCT, Circuit, mix
from unswayed.jit import kernel

# Value 0 is the ratio 1, and value 1 + c is column c's odds. Each operation makes one more value.
UNIT = 0
(
    TIMES,
    TIMES_SAME_SENSOR,
    INVERT,
    BLEND,  # c0 v0 + c1 v1
    MEAN,  # c2 (a0 + c0 a1) / (b0 + c1 b1), from a0/b0, a1/b1, a1/a0 and b1/b0
    REGROUPED,  # as in `Regroupings`, from G2/G1, G0/G1 and G2/G0
    MEET,  # the intersection of two intervals on one ratio
) = range(7)
CONSTANTS = 5
MAX_OPERATIONS = 1 << 23
_THOROUGH_OPERATIONS = 1 << 19  # a program this small can afford to take each pair of sums apart both ways

# How a pair of sums is taken apart: as suits it; each term against the whole of the other, as must be done
# when they range over different states of one site; or term against term, as a weighted mean.
_EITHER, _CROSSED, _MATCHED = range(3)
# Numba would compile a helper anew for each constant and width of integer that it is called with.
_plain = cast(Callable[[Any], int], np.int64)


class Operations(NamedTuple):
    kind: Ints
    code: Ints  # (operations, 5): four operands, or -1, and the value made
    constants: Floats  # (operations, CONSTANTS)

    def at(self, rows: Ints) -> "Operations":
        return Operations(self.kind[rows], self.code.take(rows, axis=0), self.constants.take(rows, axis=0))


def operations_for(
    circuit: Circuit, regroupings: Regroupings, boolean: Bools, roots: Ints
) -> tuple[Operations, Ints] | None:
    """The operations that give each pair of `roots`, and its value; or None if they would be too many."""
    attempts = [(True, _THOROUGH_OPERATIONS), (False, 1 << 20), (False, MAX_OPERATIONS)]
    for thorough, room in attempts:
        made = Operations(
            np.empty(room, np.uint8), np.empty((room, 5), np.int32), np.zeros((room, CONSTANTS))
        )
        turns, values = np.zeros(1 + len(boolean) + room, np.int32), np.empty(len(roots), np.int64)
        memo, stack = (
            np.zeros((2 * room, 2), np.int64),
            np.empty((24 * int(circuit.batch[-1]) + 16, 3), np.int64),
        )
        needs = np.empty((4, 3), np.int64)
        count = _build(
            circuit, regroupings, boolean, roots, thorough, memo, stack, needs, made, turns, values
        )
        if count >= 0:  # run them table by table, so that few values are alive at once
            return made.at(turns[1 + len(boolean) :][:count].argsort(kind="stable")), values
    return None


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
    circuit: Circuit,
    regroupings: Regroupings,
    boolean: Bools,
    roots: Ints,
    thorough: bool,
    memo: Ints,
    stack: Ints,
    needs: Ints,
    made: Operations,
    turns: Ints,
    values: Ints,
) -> int:
    """Depth first from each root pair. Returns the number of operations, or -1 if they do not fit."""
    count, code = 0, made.code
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
            made.kind[count], wanted = _expand(
                circuit,
                regroupings,
                boolean,
                top,
                bottom,
                way,
                mirrored,
                thorough,
                needs,
                made.constants[count],
            )
            ready, turn = True, circuit.batch[max(top, bottom)]
            for place in range(4):
                first, second, how = needs[place, 0], needs[place, 1], needs[place, 2]
                later = max(first, second)
                if place >= wanted:
                    code[count, place] = -1
                elif first == second or (circuit.kind[later] == LEAF and first & second & 1):
                    code[count, place] = UNIT
                elif circuit.kind[later] == LEAF and second & 1:
                    code[count, place] = first >> 1
                else:
                    earlier_site = circuit.stage[later] < circuit.stage[max(top, bottom)]
                    how = (
                        _EITHER
                        if how == _CROSSED and (earlier_site or circuit.kind[later] <= PRODUCT)
                        else how
                    )
                    code[count, place] = memo[_find(memo, first, second, how), 1]
                    turn = max(turn, turns[code[count, place]])
                    if not code[count, place]:
                        stack[depth, 0], stack[depth, 1], stack[depth, 2] = first, second, how
                        depth, ready = depth + 1, False
            if ready:
                code[count, 4] = 1 + len(boolean) + count
                memo[_find(memo, top, bottom, way), 1], turns[code[count, 4]] = code[count, 4], turn
                count += 1
    return count


@kernel
def _need(needs: Ints, place: int, top: int, bottom: int, way: int) -> int:
    needs[place, 0], needs[place, 1], needs[place, 2] = top, bottom, way
    return place + 1


@kernel
def _place(keys: Ints, key: int) -> int:
    """By bisection; 0 if absent."""
    low, high = 0, len(keys)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if keys[middle] <= key else (low, middle)
    return low if keys[low] == key else 0


@kernel
def _expand(
    circuit: Circuit,
    regroupings: Regroupings,
    boolean: Bools,
    top: int,
    bottom: int,
    way: int,
    mirrored: bool,
    thorough: bool,
    needs: Ints,
    constants: Floats,
) -> tuple[int, int]:
    """The operation that gives top / bottom, and how many pairs it `needs`."""
    first, either, crossed = _plain(0), _plain(_EITHER), _plain(_CROSSED)
    kind, batch, tilt = circuit.kind[top], circuit.batch, circuit.tilt
    regrouped = _place(regroupings.keys, min(top, bottom) << 32 | max(top, bottom)) if way != _CROSSED else 0
    backward = top > bottom if regrouped else batch[top] < batch[bottom] or (kind == LEAF and top & 1 == 1)
    if mirrored or backward:
        return INVERT, _need(needs, first, bottom, top, way)
    if kind == LEAF:
        second = _need(needs, first, top, top | 1, either)
        return TIMES if boolean[(top >> 1) - 1] else TIMES_SAME_SENSOR, _need(
            needs, second, bottom | 1, bottom, either
        )
    top_left, top_right = _plain(circuit.left[top]), _plain(circuit.right[top])
    bottom_left, bottom_right = _plain(circuit.left[bottom]), _plain(circuit.right[bottom])
    if kind == PRODUCT:
        return TIMES, _need(
            needs, _need(needs, first, top_left, bottom_left, either), top_right, bottom_right, either
        )
    if regrouped:
        low, middle, high = (
            regroupings.groups[regrouped, 0],
            regroupings.groups[regrouped, 1],
            regroupings.groups[regrouped, 2],
        )
        for place in range(CONSTANTS):
            constants[place] = regroupings.constants[regrouped, place]
        third = _need(needs, _need(needs, first, high, middle, crossed), low, middle, crossed)
        return REGROUPED, _need(needs, third, high, low, crossed)
    if way == _CROSSED or batch[top] != batch[bottom] or max(abs(tilt[top]), abs(tilt[bottom])) > MILD_LOG:
        constants[0], constants[1] = math.exp(min(-tilt[top], 0.0)), math.exp(min(tilt[top], 0.0))
        return BLEND, _need(needs, _need(needs, first, top_left, bottom, crossed), top_right, bottom, crossed)
    if thorough and way == _EITHER:
        return MEET, _need(needs, _need(needs, first, top, bottom, crossed), top, bottom, _plain(_MATCHED))
    constants[0], constants[1] = math.exp(tilt[top]), math.exp(tilt[bottom])
    constants[2] = max(constants[1], 1.0) / max(constants[0], 1.0)
    third = _need(needs, _need(needs, first, top_left, bottom_left, either), top_right, bottom_right, either)
    return MEAN, _need(
        needs, _need(needs, third, top_right, top_left, crossed), bottom_right, bottom_left, crossed
    )
