"""The message of a small table, over every way to divide a budget among the odds that it is told."""

import math

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.jit import kernel


def corners_tried(operands: int, budget: int, *, loose: bool) -> int:
    """Count the most corners that `sweep_table` tries.

    Args:
        operands: The number of odds that the table is told.
        budget: How many sensors may move.
        loose: Whether those odds have intervals even when no sensor moves.
    """
    return sum(
        math.comb(operands, moved) * math.comb(budget, moved) << (operands if loose else moved)
        for moved in range(min(operands, budget) + 1)
    )


@kernel
def sweep_table(
    table: Floats, operands: Ints, values: Floats, plain: bool, best: Floats, picks: Ints
) -> None:
    """Find the extreme odds on a table's last variable, by summing out the others at each end of their odds.

    Args:
        table: The weights, flattened, or their logarithms.
        operands: The values that are the odds on the other variables, in order.
        values: (values, 2, levels): both ends, for each number of sensors that may move.
        plain: Whether numbers are plain, and not logarithms.
        best: Receives the extremes, as (2, levels).
        picks: Receives what gives each, as (2, levels, operands): an operand's side plus twice its level.
    """
    levels = values.shape[2]
    last = len(operands) - 1
    # The table with each number of variables summed out. One of a given size begins at that size.
    partial = np.empty(2 * len(table))
    for entry in range(len(table)):
        partial[len(table) + entry] = table[entry]
    pick = np.full(len(operands), -1)
    best[:] = math.nan
    depth = spent = 0
    while depth >= 0:
        pick[depth] += 1
        side, level = pick[depth] & 1, pick[depth] >> 1
        if spent + level >= levels:
            pick[depth] = -1
            depth -= 1
            spent -= pick[max(depth, 0)] >> 1
            continue
        odds = values[operands[depth], side, level]
        if (level or side) and odds == values[operands[depth], side if level else 0, max(level - 1, 0)]:
            continue  # the same odds were tried at no greater cost
        size = len(table) >> (depth + 1)
        if plain:
            false, true = min(1 / odds, 1.0), min(odds, 1.0)
            for entry in range(size, 2 * size):
                partial[entry] = partial[entry + size] * false + partial[entry + 2 * size] * true
        else:
            false, true = min(-odds, 0.0), min(odds, 0.0)
            for entry in range(size, 2 * size):
                partial[entry] = np.logaddexp(partial[entry + size] + false, partial[entry + 2 * size] + true)
        if depth < last:
            depth += 1
            spent += level
            continue
        message = partial[3] / partial[2] if plain else partial[3] - partial[2]
        if math.isnan(message):  # an impossible corner
            continue
        for allowed in range(spent + level, levels):
            for end in range(2):
                if not (message <= best[end, allowed] if end else message >= best[end, allowed]):
                    best[end, allowed] = message
                    for at in range(len(pick)):
                        picks[end, allowed, at] = pick[at]
