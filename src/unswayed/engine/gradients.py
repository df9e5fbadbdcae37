"""Gradients of marginals.

Marginals are derivatives of log Z, and second derivatives are symmetric. So the gradient of a weighted sum of
marginals is a directional derivative, along the weights, of the derivatives of log Z.
"""

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine.execution import execute
from unswayed.engine.kernels import UNCHECKED
from unswayed.engine.program import TANGENT_BLOCKS, Program
from unswayed.jit import kernel

_VALUES_AT_ONCE = 1 << 17  # each has seven intermediate values, which should stay in the cache
_FEWEST_ROWS = 256  # over which the cost of a call is spread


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
    columns = len(inputs)
    rows = odds.shape[1]
    given = np.asarray(given, np.int64)
    query = np.asarray(query, np.int64)
    if weights.shape != (len(query), rows):
        raise ValueError(f"weights of shape {weights.shape} for {len(query)} queries and {rows} rows")
    outputs = program.outputs.reshape(TANGENT_BLOCKS, columns, 3).take(given, axis=1).reshape(-1, 3)
    gradient = np.empty(odds.shape)
    both = np.full((2 * columns, 2), UNCHECKED)  # the scores' inputs, and then the direction's
    both[:columns] = inputs
    both[columns:, 0] = np.arange(len(given), len(given) + columns)
    step = max(_FEWEST_ROWS, _VALUES_AT_ONCE // max(columns, 1))
    for start in range(0, rows, step):
        some = slice(start, min(start + step, rows))
        batch = np.zeros((len(given) + columns, some.stop - start))
        batch[: len(given)] = odds[:, some]
        _add_direction(np.array(weights[:, some], np.float64, order="C"), query, batch[len(given) :])
        parts = execute(program, both, outputs, batch, False, threads).marginals
        _combine(parts, batch, given, gradient, start)
    return gradient


@kernel
def _add_direction(weights: Floats, query: Ints, direction: Floats) -> None:
    for index, column in enumerate(query):
        for row in range(weights.shape[1]):
            direction[column, row] += weights[index, row]


@kernel
def _combine(parts: Floats, batch: Floats, given: Ints, gradient: Floats, start: int) -> None:
    """`parts` has the five blocks of `tangent_program`."""
    count = len(given)
    for index in range(count):
        true, false = parts[index], parts[count + index]
        true_tangent, false_tangent = parts[2 * count + index], parts[3 * count + index]
        mean = parts[4 * count + index]
        direction = batch[count + given[index]]
        own = gradient[index, start:]
        for row in range(len(true)):
            change = true_tangent[row] - false_tangent[row] + direction[row] * true[row]
            own[row] = change - (true[row] - false[row]) * mean[row]
