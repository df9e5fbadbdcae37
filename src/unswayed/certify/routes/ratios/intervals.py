"""Running the program of ratio intervals on many boxes side by side.

With a budget, each value has an interval for each number of sensors that may still move. The two factors of a
product have no variable in common, so they divide that number between them, unless they share a source.
"""

import math
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.region import HIGH, LOW, REST_HIGH, REST_LOW
from unswayed.certify.routes.ratios.pairing import Pairing
from unswayed.certify.routes.ratios.pairs import (
    BLEND,
    INVERT,
    MEET,
    OPERANDS,
    REGROUPED,
    RESULT,
    TIMES,
    TIMES_SAME_SENSOR,
    UNIT,
    Operations,
)
from unswayed.certify.search.boxes import ENDS, Space, resolve
from unswayed.engine.lanes import Lanes, block_dtype, fetch, filled, if_less, if_missing, put, workspace
from unswayed.engine.program import assign_slots
from unswayed.jit import kernel

WIDTH = 8  # boxes that run side by side
_BLOCK = block_dtype(WIDTH)
BYTES_OF_INTERVAL = 2 * _BLOCK.itemsize
# Ends stay within this range or go to 0 and infinity, outward, so that no product of two leaves float64.
_SMALLEST = 1e-150
_LARGEST = 1e150
# A constant that has overflowed or underflowed still gives a sound end, if it is taken as one of these.
_SMALLEST_WEIGHT = 1e-305
_LARGEST_WEIGHT = 1e300
_OUTWARD = 2.0**-49  # more than the rounding of the longest operation

_Interval = tuple[Lanes, Lanes]


@dataclass(frozen=True, eq=False)
class RatioProgram:
    """Operations whose values share `slots` places in a workspace. `slot_of` has each value's place."""

    operations: Operations
    slot_of: Ints
    slots: int

    @staticmethod
    def of(pairing: Pairing, outputs: Ints) -> "RatioProgram":
        """Keep only the operations that some values need.

        Args:
            pairing: All operations.
            outputs: The values that are wanted.
        """
        operations = pairing.operations.at(needed_operations(pairing, outputs))
        return RatioProgram(operations, *assign_slots(operations.code, outputs, 1 + len(pairing.against)))

    def intervals(self, space: Space, rows: Ints, boxes: Ints, box_of: Ints, values: Ints) -> Floats:
        """Bound some ratios, and return their lower and their upper ends.

        Args:
            space: The whole region.
            rows: Each box's row.
            boxes: (boxes, columns), or a single box for all rows.
            box_of: The box over which each ratio is bounded, never decreasing.
            values: The value that is each ratio.
        """
        ends = np.empty((2, len(values)))
        slots = workspace(2 * (space.budget + 1) * self.slots, _BLOCK)
        kinds, code, constants = self.operations
        if space.source_bits.any():
            kinds = kinds.copy()
            bits = np.zeros(self.slots, np.int64)
            bits[1 : 1 + len(space.source_bits)] = space.source_bits
            _mark_shared_sources(kinds, code, bits)
        _run(kinds, code, constants, space, rows, boxes, box_of, self.slot_of[values], ends, slots)
        return ends


def needed_operations(pairing: Pairing, outputs: Ints) -> Ints:
    """List the operations that some values depend on.

    Args:
        pairing: All operations.
        outputs: The values.
    """
    needed = np.zeros(1 + len(pairing.against) + len(pairing.operations.code), bool)
    needed[outputs] = True
    _mark(pairing.operations.code, needed)
    return np.flatnonzero(needed[pairing.operations.code[:, RESULT]])


@kernel
def _mark(code: Ints, needed: np.ndarray) -> None:
    for step in range(len(code) - 1, -1, -1):
        if needed[code[step, RESULT]]:
            for place in range(OPERANDS):
                needed[max(code[step, place], UNIT)] = True


@kernel
def _mark_shared_sources(kinds: Ints, code: Ints, bits: Ints) -> None:
    """Stop each product from dividing the budget if one source reaches both of its factors."""
    for step in range(len(code)):
        if kinds[step] == TIMES and bits[code[step, 0]] & bits[code[step, 1]]:
            kinds[step] = TIMES_SAME_SENSOR
        reached = 0
        for place in range(OPERANDS):
            reached |= bits[code[step, place]] if code[step, place] >= 0 else 0
        bits[code[step, RESULT]] = reached


@kernel
def _confined(low: Lanes, high: Lanes) -> _Interval:
    low = if_less(low, _SMALLEST, 0.0, if_less(low, _LARGEST, low, _LARGEST))
    return low, if_less(high, _SMALLEST, _SMALLEST, if_less(high, _LARGEST, high, math.inf))


@kernel
def _least(first: Lanes, second: Lanes) -> Lanes:
    """The second, if the first is NaN."""
    return if_less(first, second, first, second)


@kernel
def _most(first: Lanes, second: Lanes) -> Lanes:
    return if_less(second, first, first, second)


@kernel
def _shares(odds: Lanes) -> _Interval:
    """The two weights that sum to 1, if the second is `odds` times the first."""
    first = 1.0 / (1.0 + odds)
    return first, if_less(odds, math.inf, odds * first, 1.0)


@kernel
def _weighted(first: _Interval, second: _Interval, one: _Interval, other: _Interval) -> _Interval:
    """The mean of two intervals, with shares anywhere between `one` pair and the `other`."""
    low = _least(first[0] * one[0] + second[0] * one[1], first[0] * other[0] + second[0] * other[1])
    highs = first[1] * one[0] + second[1] * one[1], first[1] * other[0] + second[1] * other[1]
    return low, if_missing(highs[0] + highs[1], math.inf, _most(highs[0], highs[1]))


@kernel
def _mean(first: _Interval, second: _Interval, top: _Interval, bottom: _Interval) -> _Interval:
    """(a0 + a1) / (b0 + b1), from a0/b0, a1/b1, a1/a0 and b1/b0. Any three give a bound; keep the best."""
    top_low, top_high = _shares(top[0]), _shares(top[1])
    bottom_low, bottom_high = _shares(bottom[0]), _shares(bottom[1])
    # The mean of the terms' ratios, weighted as in the bottom sum.
    low, high = _weighted(first, second, bottom_low, bottom_high)
    # Their harmonic mean, weighted as in the top sum.
    inverse = _weighted(
        (1.0 / first[1], 1.0 / first[0]), (1.0 / second[1], 1.0 / second[0]), top_low, top_high
    )
    low, high = _most(1.0 / inverse[1], low), _least(1.0 / inverse[0], high)
    # One term's ratio, times its share of the bottom sum, over its share of the top sum.
    low = _most(first[0] * (bottom_high[0] / top_low[0]), low)
    low = _most(second[0] * (bottom_low[1] / top_high[1]), low)
    high = _least(first[1] * (bottom_low[0] / top_high[0]), high)
    high = _least(second[1] * (bottom_high[1] / top_low[1]), high)
    return low, high


@kernel
def _three_shares(high: Lanes, low: Lanes, constants: Floats) -> Lanes:
    return (low * constants[0] + constants[1] + high * constants[2]) / (low + 1.0 + high)


@kernel
def _regrouped(x: _Interval, y: _Interval, z: _Interval, constants: Floats) -> _Interval:
    """The ratio rises with x and falls with y. With z = x / y bounded too, each end has two candidates."""
    first = _three_shares(x[0], _least(x[0] / z[0], y[1]), constants)
    second = _three_shares(_most(z[0] * y[1], x[0]), y[1], constants)
    low = if_missing(first + second, constants[0], _least(first, second))
    first = _three_shares(x[1], _most(x[1] / z[1], y[0]), constants)
    second = _three_shares(_least(z[1] * y[0], x[1]), y[0], constants)
    return low, if_missing(first + second, constants[2], _most(first, second))


@kernel
def _run(
    operation: Ints,
    code: Ints,
    constants: Floats,
    space: Space,
    rows: Ints,
    boxes: Ints,
    box_of: Ints,
    wanted: Ints,
    results: Floats,
    slots: np.ndarray,
) -> None:
    levels = space.budget + 1
    stride = 2 * levels  # a value has two ends for each number of sensors that may move
    numbers = slots.view(np.float64)
    answered = 0
    ends = np.empty((boxes.shape[1], ENDS))
    paid = np.zeros(boxes.shape[1], np.bool_)
    left = np.empty(WIDTH, np.int64)
    for at in range(UNIT, stride):
        put(slots, at, filled(1.0, slots))
    for start in range(0, len(rows), WIDTH):
        for lane in range(WIDTH):
            box = min(start + lane, len(rows) - 1)  # spare lanes repeat the last box
            left[lane] = resolve(space, rows[box], boxes[box if len(boxes) > 1 else 0], ends, paid)
            for column in range(len(ends)):
                for level in range(levels):
                    at = ((column + 1) * stride + 2 * level) * WIDTH + lane
                    numbers[at], numbers[at + WIDTH] = _confined(
                        ends[column, LOW if level else REST_LOW], ends[column, HIGH if level else REST_HIGH]
                    )
        _operate(operation, code, constants, levels, slots)
        while answered < len(wanted) and box_of[answered] < start + WIDTH:
            lane = box_of[answered] - start
            at = (wanted[answered] * stride + 2 * left[lane]) * WIDTH + lane
            results[0, answered], results[1, answered] = numbers[at], numbers[at + WIDTH]
            answered += 1


@kernel
def _operate(operation: Ints, code: Ints, constants: Floats, levels: int, slots: np.ndarray) -> None:
    stride = 2 * levels
    for step in range(len(code)):
        kind = operation[step]
        first, second = code[step, 0] * stride, code[step, 1] * stride
        for at in range(stride - 2, -1, -2):  # downward, since the result may take an operand's slot
            low, high = fetch(slots, first + at), fetch(slots, first + at + 1)
            if kind == TIMES:
                low, high = low * fetch(slots, second), high * fetch(slots, second + 1)
                for share in range(2, at + 1, 2):
                    rest = first + at - share  # the first factor has the budget that the second does not
                    low = _least(fetch(slots, rest) * fetch(slots, second + share), low)
                    high = _most(fetch(slots, rest + 1) * fetch(slots, second + share + 1), high)
            elif kind == INVERT:
                low, high = 1.0 / high, 1.0 / low
            else:
                other_low, other_high = fetch(slots, second + at), fetch(slots, second + at + 1)
                if kind == TIMES_SAME_SENSOR:
                    low, high = low * other_low, high * other_high
                elif kind == MEET:
                    low, high = _most(low, other_low), _least(high, other_high)
                elif kind == BLEND:
                    weight, other_weight = constants[step, 0], constants[step, 1]
                    low = low * min(weight, _LARGEST_WEIGHT) + other_low * other_weight
                    high = high * max(weight, _SMALLEST_WEIGHT) + other_high * max(
                        other_weight, _SMALLEST_WEIGHT
                    )
                elif kind == REGROUPED:
                    third = code[step, 2] * stride + at
                    x, y = constants[step, 3], constants[step, 4]
                    z = fetch(slots, third) * (x / y), fetch(slots, third + 1) * (x / y)
                    low, high = _regrouped(
                        (low * x, high * x), (other_low * y, other_high * y), z, constants[step]
                    )
                else:  # MEAN
                    third, fourth = code[step, 2] * stride + at, code[step, 3] * stride + at
                    top, bottom = constants[step, 0], constants[step, 1]
                    low, high = _mean(
                        (low, high),
                        (other_low * (top / bottom), other_high * (top / bottom)),
                        (fetch(slots, third) * top, fetch(slots, third + 1) * top),
                        (fetch(slots, fourth) * bottom, fetch(slots, fourth + 1) * bottom),
                    )
                    low, high = low * constants[step, 2], high * constants[step, 2]
            low, high = _confined(low * (1 - _OUTWARD), high * (1 + _OUTWARD))
            put(slots, code[step, RESULT] * stride + at, low)
            put(slots, code[step, RESULT] * stride + at + 1, high)
