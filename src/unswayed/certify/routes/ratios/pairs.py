"""Taking the ratio of two nodes apart, into ratios of their children, down to the sensors' odds."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.routes.ratios.regrouping import CONSTANTS, MILD_LOG, NODE_BITS, Regroupings
from unswayed.engine.circuit import LEAF, PRODUCT, Circuit, mix
from unswayed.jit import kernel

# Value 0 is the ratio 1, and value 1 + c is column c's odds. Each operation makes one more value.
UNIT = 0
ABSENT = -1  # in place of an operand
OPERANDS = 4  # the most that an operation has
RESULT = OPERANDS  # where an operation's code has the value that it makes
(
    TIMES,
    TIMES_SAME_SENSOR,
    INVERT,
    BLEND,  # c0 v0 + c1 v1
    MEAN,  # c2 (a0 + c0 a1) / (b0 + c1 b1), from a0/b0, a1/b1, a1/a0 and b1/b0
    REGROUPED,  # as in `Regroupings`, from G2/G1, G0/G1 and G2/G0
    MEET,  # the intersection of two intervals on one ratio
) = range(7)
MAX_OPERATIONS = 1 << 23
_USUAL_OPERATIONS = 1 << 20  # tried first, since room for the most takes long to clear
_THOROUGH_OPERATIONS = 1 << 19  # a program this small can afford to take each pair of sums apart both ways
_PAIRS_PENDING_FOR_A_TABLE = 24
_PAIRS_PENDING_BESIDES = 16

# How a pair of sums is taken apart: as suits it; each term against the whole of the other, as must be done
# when they range over different states of one site; or term against term, as a weighted mean.
_EITHER, _CROSSED, _MATCHED = range(3)
# Numba would compile a helper anew for each constant and width of integer that it is called with.
_plain = cast(Callable[[Any], int], np.int64)


class Operations(NamedTuple):
    """A straight-line program on intervals.

    Attributes:
        kind: TIMES, INVERT and so on.
        code: For each operation, the values that are its OPERANDS, and then its RESULT.
        constants: (operations, CONSTANTS).
    """

    kind: Ints
    code: Ints
    constants: Floats

    def at(self, steps: Ints) -> "Operations":
        """Take some of the operations.

        Args:
            steps: Their places, in the order wanted.
        """
        return Operations(self.kind[steps], self.code.take(steps, axis=0), self.constants.take(steps, axis=0))


def operations_for(
    circuit: Circuit, regroupings: Regroupings, boolean: Bools, roots: Ints, thorough: bool
) -> tuple[Operations, Ints] | None:
    """Take some ratios of nodes apart.

    Args:
        circuit: The nodes.
        regroupings: The pairs of sums that are better bounded from groups of their terms.
        boolean: Whether each column is a Boolean, and not a state.
        roots: (ratios, 2): the top and the bottom node of each.
        thorough: Whether a small program may take each pair of sums apart in both ways.

    Returns:
        The operations and each ratio's value, or None if they would be too many.
    """
    attempts = [(False, _USUAL_OPERATIONS), (False, MAX_OPERATIONS)]
    if thorough:
        attempts.insert(0, (True, _THOROUGH_OPERATIONS))
    inputs = 1 + len(boolean)
    values = np.empty(len(roots), np.int64)
    stack = np.empty(
        (_PAIRS_PENDING_FOR_A_TABLE * int(circuit.batch[-1]) + _PAIRS_PENDING_BESIDES, 3), np.int64
    )
    needs = np.empty((OPERANDS, 3), np.int64)
    for both_ways, room in attempts:
        code = np.empty((room, OPERANDS + 1), np.int32)
        made = Operations(np.empty(room, np.uint8), code, np.zeros((room, CONSTANTS)))
        turns = np.zeros(inputs + room, np.int32)  # for each value, the last table that it depends on
        memo = np.zeros((2 * room, 2), np.int64)  # a hash table from pairs to their values
        count = _build(
            circuit, regroupings, boolean, roots, both_ways, memo, stack, needs, made, turns, values
        )
        if count >= 0:  # run them table by table, so that few values are alive at once
            return made.at(turns[inputs : inputs + count].argsort(kind="stable")), values
    return None


@kernel
def _find(memo: Ints, top: int, bottom: int, way: int) -> int:
    """The place of a pair in the hash table, which is empty if the pair is new."""
    key = (top << NODE_BITS) | (bottom << 2) | way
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
    count = 0
    code = made.code
    for root in range(len(roots)):
        values[root] = UNIT
        stack[0, 0], stack[0, 1], stack[0, 2] = roots[root, 0], roots[root, 1], _EITHER
        depth = 1 if roots[root, 0] != roots[root, 1] else 0
        while depth:
            top, bottom, way = stack[depth - 1, 0], stack[depth - 1, 1], stack[depth - 1, 2]
            if count == len(code):
                return -1
            at = _find(memo, top, bottom, way)
            if memo[at, 1]:
                values[root] = memo[at, 1]  # the root is the last to leave the stack
                depth -= 1
                continue
            mirrored = memo[_find(memo, bottom, top, way), 1] != 0
            constants = made.constants[count]
            made.kind[count], wanted = _expand(
                circuit, regroupings, boolean, top, bottom, way, mirrored, thorough, needs, constants
            )
            ready = True
            turn = circuit.batch[max(top, bottom)]
            for place in range(OPERANDS):
                first, second, how = needs[place, 0], needs[place, 1], needs[place, 2]
                later = max(first, second)
                # A column's true leaf is an even node, and the next is its false leaf, which is 1.
                if place >= wanted:
                    code[count, place] = ABSENT
                elif first == second or (circuit.kind[later] == LEAF and first & second & 1):
                    code[count, place] = UNIT
                elif circuit.kind[later] == LEAF and second & 1:
                    code[count, place] = first >> 1
                else:
                    earlier_site = circuit.stage[later] < circuit.stage[max(top, bottom)]
                    if how == _CROSSED and (earlier_site or circuit.kind[later] <= PRODUCT):
                        how = _EITHER  # these no longer range over the states of the site that was crossed
                    code[count, place] = memo[_find(memo, first, second, how), 1]
                    turn = max(turn, turns[code[count, place]])
                    if not code[count, place]:  # work it out first, and come back to this pair
                        stack[depth, 0], stack[depth, 1], stack[depth, 2] = first, second, how
                        depth += 1
                        ready = False
            if ready:
                value = 1 + len(boolean) + count
                code[count, RESULT] = value
                memo[_find(memo, top, bottom, way), 1] = value
                turns[value] = turn
                count += 1
    return count


@kernel
def _need(needs: Ints, count: int, top: int, bottom: int, way: int) -> int:
    """Add a pair to the `count` that are needed already, and return the new count."""
    needs[count, 0], needs[count, 1], needs[count, 2] = top, bottom, way
    return count + 1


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
    count = _plain(0)
    either, crossed = _plain(_EITHER), _plain(_CROSSED)
    kind = circuit.kind[top]
    batch = circuit.batch
    key = min(top, bottom) << NODE_BITS | max(top, bottom)
    regrouped = _place(regroupings.keys, key) if way != _CROSSED else 0
    backward = top > bottom if regrouped else batch[top] < batch[bottom] or (kind == LEAF and top & 1 == 1)
    if mirrored or backward:
        return INVERT, _need(needs, count, bottom, top, way)
    if kind == LEAF:  # (top / 1) * (1 / bottom)
        count = _need(needs, count, top, top | 1, either)
        count = _need(needs, count, bottom | 1, bottom, either)
        return TIMES if boolean[(top >> 1) - 1] else TIMES_SAME_SENSOR, count
    top_left, top_right = _plain(circuit.left[top]), _plain(circuit.right[top])
    bottom_left, bottom_right = _plain(circuit.left[bottom]), _plain(circuit.right[bottom])
    if kind == PRODUCT:
        count = _need(needs, count, top_left, bottom_left, either)
        return TIMES, _need(needs, count, top_right, bottom_right, either)
    if regrouped:
        groups = regroupings.groups
        low, middle, high = groups[regrouped, 0], groups[regrouped, 1], groups[regrouped, 2]
        for place in range(CONSTANTS):
            constants[place] = regroupings.constants[regrouped, place]
        count = _need(needs, count, high, middle, crossed)
        count = _need(needs, count, low, middle, crossed)
        return REGROUPED, _need(needs, count, high, low, crossed)
    # A sum is left + exp(log) * right, scaled so that the larger factor is 1.
    top_log, bottom_log = circuit.tilt[top], circuit.tilt[bottom]
    if way == _CROSSED or batch[top] != batch[bottom] or max(abs(top_log), abs(bottom_log)) > MILD_LOG:
        constants[0], constants[1] = math.exp(min(-top_log, 0.0)), math.exp(min(top_log, 0.0))
        count = _need(needs, count, top_left, bottom, crossed)
        return BLEND, _need(needs, count, top_right, bottom, crossed)
    if thorough and way == _EITHER:
        count = _need(needs, count, top, bottom, crossed)
        return MEET, _need(needs, count, top, bottom, _plain(_MATCHED))
    constants[0], constants[1] = math.exp(top_log), math.exp(bottom_log)
    constants[2] = max(constants[1], 1.0) / max(constants[0], 1.0)
    count = _need(needs, count, top_left, bottom_left, either)
    count = _need(needs, count, top_right, bottom_right, either)
    count = _need(needs, count, top_right, top_left, crossed)
    return MEAN, _need(needs, count, bottom_right, bottom_left, crossed)
