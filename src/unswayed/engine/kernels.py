"""The loops that run a program: in float64, and with unbounded exponents for the rows that need them."""

import math

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine.circuit import LOG_CUSHION, ONE, ZERO
from unswayed.engine.lanes import Lanes, fetch, filled, if_less, if_missing, multiply_add, put, read, write
from unswayed.engine.terms import LINEAR
from unswayed.jit import kernel

PROBABILITY, ODDS, LIKELIHOOD, UNCHECKED = range(4)  # how a column's numbers are read
SILENT = -1  # in place of an index into the scores
OK, IMPOSSIBLE, INVALID, OUT_OF_RANGE = range(4)
_LOG_2 = math.log(2)
_FLUSH = 2.0**-850  # adding and subtracting it gives 0 for what only a cushion holds up
_FARTHEST_SHIFT = 4000  # bits, which take any float to 0 or infinity


@kernel
def leaves_of(score: Lanes, reading: int) -> tuple[Lanes, Lanes]:
    """A column's true and false leaves. Both are 1 for a missing score, and NaN for one out of range."""
    if reading == ODDS:
        false = 1.0 / (1.0 + score)
        true = if_less(score, np.inf, score * false, 1.0)
    else:
        checked = if_less(score, 0.0, np.nan, if_less(1.0, score, np.nan, score))
        true = score if reading == UNCHECKED else checked
        false = 1.0 - true
    return if_missing(score, 1.0, true), if_missing(score, 1.0, false)


@kernel
def run_rows(
    code: Ints,
    constants: Floats,
    factors_of_z: Ints,
    alarm: int,
    inputs: Ints,
    outputs: Ints,
    scores: Floats,
    results: Floats,
    log_z: Floats,
    status: Ints,
    slots: np.ndarray,
    first_row: int,
    end_row: int,
) -> int:
    """Fill in the rows from `first_row` to `end_row`, at least one block. Returns 0 if all are in range."""
    width = slots.itemsize // 8
    numbers = slots.view(np.float64)
    zero = filled(0.0, slots)
    for leaf in range(2 * len(inputs) + 2):  # a silent column keeps these ones
        put(slots, leaf, filled(1.0, slots))
    put(slots, ZERO, zero)
    failures = 0
    for block in range(first_row, end_row, width):
        start = min(block, end_row - width)  # the last block overlaps the one before
        for column in range(len(inputs)):
            if inputs[column, 0] != SILENT:
                true, false = leaves_of(read(scores, inputs[column, 0], start, slots), inputs[column, 1])
                put(slots, 2 * column + 2, true)
                put(slots, 2 * column + 3, false)
        total = zero
        for term in range(len(code)):
            first, second, target = code[term, 0], code[term, 1], code[term, 2]
            if second >= 0:
                total = multiply_add(fetch(slots, first) * fetch(slots, second), constants[term], total)
            elif second == LINEAR:
                total = multiply_add(fetch(slots, first), constants[term], total)
            else:
                total = total + constants[term] / fetch(slots, first)
            if target >= 0:
                put(slots, target, total)
                total = zero
        for output in range(len(outputs)):
            product = fetch(slots, outputs[output, 0]) * fetch(slots, outputs[output, 1])
            write(results, output, start, product / fetch(slots, outputs[output, 2]) + _FLUSH - _FLUSH)
        healthy = True  # a first pass with no branch, which the compiler vectorises
        for lane in range(np.uint64(width)):
            healthy &= abs(numbers[np.uint64(alarm * width) + lane]) < np.inf
        if not healthy:
            for lane in range(width):
                if not abs(numbers[alarm * width + lane]) < np.inf:
                    status[start + lane] = OUT_OF_RANGE
                    failures += 1
        if len(log_z):
            for lane in range(width):
                log_z[start + lane] = 0.0
                for slot in factors_of_z:
                    log_z[start + lane] += math.log(numbers[slot * width + lane])
    return failures


@kernel
def rerun_out_of_range(
    code: Ints,
    log_constants: Floats,
    factors_of_z: Ints,
    inputs: Ints,
    outputs: Ints,
    scores: Floats,
    results: Floats,
    log_z: Floats,
    status: Ints,
    slots: Floats,
) -> None:
    """Settle each OUT_OF_RANGE row. A slot holds a fraction and, apart from it, its power of two."""
    for row in range(len(status)):
        if status[row] != OUT_OF_RANGE:
            continue
        status[row] = OK
        slots[ONE] = 1.0, 0.0
        slots[ZERO] = 0.0
        for column in range(len(inputs)):
            score = np.nan if inputs[column, 0] == SILENT else scores[inputs[column, 0], row]
            for side, leaf in enumerate(leaves_of(score, inputs[column, 1])):
                slots[2 * column + 2 + side, 0], slots[2 * column + 2 + side, 1] = math.frexp(leaf)
                if not math.isfinite(leaf):
                    status[row] = INVALID
        if status[row] == OK:
            status[row] = _run_unbounded(code, log_constants, slots)
        if status[row] != OK:
            results[:, row] = np.nan
            log_z[row : row + 1] = -np.inf if status[row] == IMPOSSIBLE else np.nan  # it may be empty
            continue
        for output in range(len(outputs)):
            first, second, divisor = outputs[output]
            fraction = slots[first, 0] * slots[second, 0] / slots[divisor, 0]
            results[output, row] = shifted(fraction, slots[first, 1] + slots[second, 1] - slots[divisor, 1])
        if len(log_z):
            log_z[row] = 0.0
            for slot in factors_of_z:
                log_z[row] += math.log(slots[slot, 0]) + slots[slot, 1] * _LOG_2


@kernel
def _run_unbounded(code: Ints, log_constants: Floats, slots: Floats) -> int:
    """Each number is a pair: `fraction * 2**power`. Sums keep the larger power."""
    total = total_power = 0.0
    for term in range(len(code)):
        first, second, target = code[term, 0], code[term, 1], code[term, 2]
        fraction, power = slots[first, 0], slots[first, 1]
        if second >= 0:
            fraction, power = fraction * slots[second, 0], power + slots[second, 1]
        elif second != LINEAR:
            if fraction == 0:
                return IMPOSSIBLE
            fraction, power = 1 / fraction, -power
        cushion = first == ONE and second == LINEAR and log_constants[term] == LOG_CUSHION
        if fraction != 0 and not cushion:
            if log_constants[term] != 0:
                whole = np.rint(log_constants[term] / _LOG_2)
                fraction, power = fraction * math.exp(log_constants[term] - whole * _LOG_2), power + whole
            if total == 0 or power > total_power:
                total, fraction = fraction, total
                total_power, power = power, total_power
            if fraction != 0:
                total += shifted(fraction, power - total_power)
        if target >= 0:
            slots[target, 0], excess = math.frexp(total)
            slots[target, 1] = total_power + excess
            total = total_power = 0.0
    return OK


@kernel
def shifted(fraction: float, power: float) -> float:
    """`fraction * 2**power`, for any power."""
    return math.ldexp(fraction, int(min(_FARTHEST_SHIFT, max(-_FARTHEST_SHIFT, power))))
