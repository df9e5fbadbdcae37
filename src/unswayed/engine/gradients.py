"""Gradients of marginals.

Marginals are derivatives of log Z, and second derivatives are symmetric. So the gradient of a weighted sum of
marginals is a directional derivative, along the weights, of the derivatives of log Z.
"""

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine.execution import execute
from unswayed.engine.kernels import UNCHECKED
from unswayed.engine.program import Program
from unswayed.jit import kernel

_VALUES_AT_ONCE = 1 << 17  # each has seven intermediate values, which should stay in the cache


def score_gradient(
    program: Program,
    inputs: Ints,
    odds: Floats,
    given: Ints,
    query: Ints,
    weights: Floats,
    threads: int | None,
) -> Floats:
    """The derivative of `sum(weights * marginals)` in the scores that the odds stand for."""
    columns, rows = len(inputs), odds.shape[1]
    given, query = np.asarray(given, np.int64), np.asarray(query, np.int64)
    if weights.shape != (len(query), rows):
        raise ValueError(f"weights of shape {weights.shape} for {len(query)} queries and {rows} rows")
    outputs = program.outputs.reshape(5, columns, 3).take(given, axis=1).reshape(-1, 3)
    gradient, both = np.empty(odds.shape), np.empty((2 * columns, 2), np.int64)
    both[:columns] = inputs
    step = max(256, _VALUES_AT_ONCE // max(columns, 1))
    for start in range(0, rows, step):
        some = slice(start, min(start + step, rows))
        lines = np.zeros((len(given) + columns, some.stop - start))
        lines[: len(given)] = odds[:, some]
        _add_direction(np.array(weights[:, some], np.float64, order="C"), query, len(given), lines, both)
        parts = execute(program, both, outputs, lines, False, threads).marginals
        _combine(parts, lines, given, gradient, start)
    return gradient


@kernel
def _add_direction(weights: Floats, query: Ints, first_line: int, lines: Floats, inputs: Ints) -> None:
    columns = len(inputs) // 2
    for column in range(columns):
        inputs[columns + column, 0], inputs[columns + column, 1] = first_line + column, UNCHECKED
    for line, column in enumerate(query):
        for row in range(weights.shape[1]):
            lines[first_line + column, row] += weights[line, row]


@kernel
def _combine(parts: Floats, lines: Floats, given: Ints, gradient: Floats, start: int) -> None:
    """`parts` has the five blocks of `tangent_program`."""
    count = len(given)
    for line in range(count):
        true, false, mean = parts[line], parts[count + line], parts[4 * count + line]
        true_tangent, false_tangent = parts[2 * count + line], parts[3 * count + line]
        direction, own = lines[count + given[line]], gradient[line, start:]
        for row in range(len(true)):
            change = true_tangent[row] - false_tangent[row] + direction[row] * true[row]
            own[row] = change - (true[row] - false[row]) * mean[row]
