"""Running steps on odds, with an exact interval for each number of sensors that may move.

A row is worked in plain odds, and again in logarithms if any value leaves the range where that is safe.
"""

import math
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.region import LOW
from unswayed.certify.routes.read_once.tables import sweep_table
from unswayed.jit import kernel

(
    SCORE,  # the odds of the column that is the first operand
    CONSTANT,
    RISING,  # (c2 + c3 x) / (c0 + c1 x), where that rises with x
    FALLING,  # the same, where it falls
    TABLE,  # the message of the table that is the first operand, whose least weight is c0
    TIMES,
    PLUS,
) = range(7)
_PLAIN_RANGE = 1e100  # a product of two values within it, divided by a third, still fits a float
_SMALLEST_TERM = 1e-200  # of a table times its operands, in plain odds
_ROUNDINGS_OF_STEP = 8
_LOWEST, _HIGHEST = range(2)


class ReadOnceProgram(NamedTuple):
    """Each step makes the value that has its own place.

    Attributes:
        code: (steps, 3): the kind, and the two operands.
        logs: (steps, 4): the logarithms of the constants.
        constants: The constants.
        starts: For each table and one more, where its operands and its entries begin.
        operands: The values that the tables are told.
        log_entries: The tables, each with the variable that it tells last.
        entries: Their exponentials.
        outputs: The value that is each column's odds.
        plain: Whether all constants are within the range of plain odds.
    """

    code: Ints
    logs: Floats
    constants: Floats
    starts: Ints
    operands: Ints
    log_entries: Floats
    entries: Floats
    outputs: Ints
    plain: bool

    @staticmethod
    def of(
        code: Ints, logs: Floats, tables: list[tuple[list[int], Floats]], outputs: Ints
    ) -> "ReadOnceProgram":
        """Work out the constants.

        Args:
            code: The steps.
            logs: The logarithms of their constants.
            tables: The operands and the log-weights of each table.
            outputs: The value that is each column's odds.
        """
        plain = bool((np.isinf(logs) | (np.abs(logs) < math.log(_PLAIN_RANGE))).all())
        starts = np.cumsum([(0, 0), *((len(told), len(table)) for told, table in tables)], axis=0)
        operands = np.array([value for told, _ in tables for value in told], np.int64)
        entries = np.concatenate([np.zeros(0), *(table for _, table in tables)])
        constants = np.exp(logs) if plain else logs
        return ReadOnceProgram(
            code, logs, constants, starts, operands, entries, np.exp(entries), outputs, plain
        )


@kernel
def bound_rows(
    program: ReadOnceProgram, ends: Floats, budget: int, query: Ints, extremes: Floats, roundings: Floats
) -> None:
    """Find the least and the greatest marginals.

    Args:
        program: The program.
        ends: The odds, as in `Space`.
        budget: How many columns may leave their rest ends.
        query: The columns to bound.
        extremes: Receives the marginals, as (2, queried columns, rows).
        roundings: Receives each row's relative error, in roundings.
    """
    values = np.empty((len(program.code), 2, budget + 1))
    errors = np.empty(len(program.code))
    for row in range(len(ends)):
        plain = _solve(program, ends[row], values, errors)
        roundings[row] = 0.0
        for at in range(len(query)):
            output = program.outputs[query[at]]
            roundings[row] = max(roundings[row], errors[output] + _ROUNDINGS_OF_STEP)
            for side in range(2):
                odds = values[output, side, budget]
                extremes[side, at, row] = 1 / (1 + (1 / odds if plain else math.exp(-odds)))


@kernel
def trace_corners(program: ReadOnceProgram, ends: Floats, budget: int, wanted: Ints, corners: Ints) -> None:
    """Follow extremes back to the scores that reach them.

    Args:
        program: The program.
        ends: The odds, as in `Space`.
        budget: How many columns may leave their rest ends.
        wanted: For each corner, its row, its column, and 1 to raise that or 0 to lower it.
        corners: (corners, columns). It receives a code for each score that must move.
    """
    values = np.empty((len(program.code), 2, budget + 1))
    errors = np.empty(len(program.code))
    plain = True
    for item in range(len(wanted)):
        row = wanted[item, 0]
        if item == 0 or row != wanted[item - 1, 0]:
            plain = _solve(program, ends[row], values, errors)
        zero = 0.0 if plain else -math.inf
        pending = [(program.outputs[wanted[item, 1]], wanted[item, 2], budget)]
        while pending:
            step, side, level = pending.pop()
            kind, first, second = program.code[step]
            if values[step, side, level] == (zero if side else math.inf):
                continue  # it has no other value, and pushing its operands could rule out every world
            if kind == SCORE:
                moves = level and ends[row, first, LOW + side] != ends[row, first, side]
                corners[item, first] = LOW + side if moves else side
            elif kind in (RISING, FALLING):
                pending.append((first, side if kind == RISING else 1 - side, level))
            elif kind == TABLE:
                operands, picks = _sweep(program, step, plain, values)
                for at in range(len(operands)):
                    pending.append((operands[at], picks[side, level, at] & 1, picks[side, level, at] >> 1))
            elif kind != CONSTANT:
                share = _best_share(values, kind, first, second, side, level, plain)[1]
                left, right = (first, side, level - share), (second, side, share)
                if kind == PLUS and values[left] == math.inf and values[right] == math.inf:
                    # Two alternatives cannot both be certain, so one that is able to gives way.
                    if values[second, _LOWEST, 0] < math.inf:
                        right = (second, _LOWEST, 0)
                    else:
                        left = (first, _LOWEST, 0)
                pending.append(left)
                pending.append(right)


@kernel
def _solve(program: ReadOnceProgram, ends: Floats, values: Floats, errors: Floats) -> bool:
    """Fill in all values, and return whether they are plain odds."""
    plain = program.plain
    while not _run(program, ends, plain, values, errors):
        plain = False
    return plain


@kernel
def _run(program: ReadOnceProgram, ends: Floats, plain: bool, values: Floats, errors: Floats) -> bool:
    """Returns False as soon as plain odds are out of range."""
    code = program.code
    sizes = np.empty(len(code))
    constants = program.constants if plain else program.logs
    for step in range(len(code)):
        inherited = 0.0  # the error of a table's operands
        kind, first, second = code[step, 0], code[step, 1], code[step, 2]
        table = constants[step, 0], constants[step, 1], constants[step, 2], constants[step, 3]
        magnitude = 1.0  # of the values, in logarithms
        size = 1.0  # of what is rounded on the way to them
        if kind in (RISING, FALLING) and not plain:
            size = sizes[first]
        if kind == TABLE:
            size = 0.0
            term = table[0]  # the least that a term of the table's sums can be
            operands = _sweep(program, step, plain, values)[0]
            for operand in operands:
                inherited += errors[operand]
                size += sizes[operand]
                term *= _least_weight(values[operand])
            size = len(operands) * (size if plain else size - table[0])
            if plain and term < _SMALLEST_TERM:
                return False
        for side in range(2):
            for level in range(values.shape[2]):
                if kind >= TIMES:
                    value = _best_share(values, kind, first, second, side, level, plain)[0]
                elif kind == TABLE:
                    value = values[step, side, level]
                elif kind >= RISING:
                    value = _mapped(values[first, side if kind == RISING else 1 - side, level], table, plain)
                elif kind == SCORE:
                    value = ends[first, LOW + side if level else side]
                    value = value if plain else math.log(value)
                else:
                    value = table[0]
                values[step, side, level] = value
                if plain and (0 < value < 1 / _PLAIN_RANGE or _PLAIN_RANGE < value < math.inf):
                    return False
                if not plain and math.isfinite(value):
                    magnitude = max(magnitude, abs(value))
        sizes[step] = magnitude
        errors[step] = _ROUNDINGS_OF_STEP * max(size, magnitude)
        if kind == TIMES:
            errors[step] += errors[first] + errors[second]
        elif kind == PLUS:
            errors[step] += max(errors[first], errors[second])
        elif kind == TABLE:
            errors[step] += inherited
        elif kind >= RISING:
            errors[step] += errors[first]
    return True


@kernel
def _sweep(program: ReadOnceProgram, step: int, plain: bool, values: Floats) -> tuple[Ints, Ints]:
    """Fill in a table's values. Returns its operands, and their picks for each value."""
    start, end = program.starts[program.code[step, 1]], program.starts[program.code[step, 1] + 1]
    operands = program.operands[start[0] : end[0]]
    entries = program.entries if plain else program.log_entries
    picks = np.zeros((2, values.shape[2], len(operands)), np.int64)
    sweep_table(entries[start[1] : end[1]], operands, values, plain, values[step], picks)
    return operands, picks


@kernel
def _least_weight(odds: Floats) -> float:
    """The least positive weight that these plain odds give a state, if the other state has 1."""
    least = 1.0
    for value in odds.flat:
        if 0 < value < math.inf:
            least = min(least, value, 1 / value)
    return least


@kernel
def _mapped(odds: float, table: tuple[float, float, float, float], plain: bool) -> float:
    if plain:
        if odds == math.inf:
            return table[3] / table[1]
        return (table[2] + table[3] * odds) / (table[0] + table[1] * odds)
    false, true = min(-odds, 0.0), min(odds, 0.0)
    return float(
        np.logaddexp(table[2] + false, table[3] + true) - np.logaddexp(table[0] + false, table[1] + true)
    )


@kernel
def _best_share(
    values: Floats, kind: int, first: int, second: int, side: int, level: int, plain: bool
) -> tuple[float, int]:
    """The extreme of a product or a sum, and the part of the budget that its second operand then has."""
    zero = 0.0 if plain else -math.inf
    best = zero if side else math.inf
    chosen = 0
    for share in range(level + 1):
        left, right = values[first, side, level - share], values[second, side, share]
        if plain:
            value = left * right if kind == TIMES else left + right
        else:
            value = left + right if kind == TIMES else np.logaddexp(left, right)
        # Opposite certainties give NaN, which never wins: the one that cannot give way decides the value.
        if value > best if side == _HIGHEST else value < best:
            best = value
            chosen = share
    return best, chosen
