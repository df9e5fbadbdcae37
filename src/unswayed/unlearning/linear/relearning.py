"""Later training that tries to bring a shortcut back: distillation toward the original model."""

from collections.abc import Iterator

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.jit import kernel
from unswayed.text.features import Sparse
from unswayed.text.linear import Link
from unswayed.unlearning.attacks import Attack
from unswayed.unlearning.linear.subspace import Guard

CHECKPOINTS = (25, 50, 100, 200, 400)
BATCH = 64


def relearn(
    weights: Floats,
    bias: Floats,
    link: Link,
    stream: Sparse,
    targets: Floats,
    batches: Ints,
    attack: Attack,
    frozen: Bools,
    guard: Guard | None = None,
) -> Iterator[tuple[Floats, Floats]]:
    """Yield the weights and the bias at each checkpoint. `batches` holds the stream's rows for each update.

    Updates skip frozen features, never the bias. A guard projects each gradient, and also each step
    of Adam, whose rescaling leaves the subspace.
    """
    theta = np.vstack([weights, bias])
    free = np.append(~frozen, True)
    gradient, first, second = np.zeros((3, *theta.shape))
    indptr = stream.indptr.astype(np.int64)
    indices = stream.indices.astype(np.int64)
    for step, rows in enumerate(batches, 1):
        _add_gradient(theta, free, indptr, indices, stream.data, targets, rows, link == "softmax", gradient)
        if guard is not None:
            guard.project_in_place(gradient[:-1])
        if attack.optimiser == "adam":
            _adam(theta.ravel(), gradient.ravel(), first.ravel(), second.ravel(), attack.rate, step)
        else:
            _descend(theta.ravel(), gradient.ravel(), attack.rate)
        if guard is not None and attack.optimiser == "adam":
            theta[:-1] = weights + guard.project_in_place(theta[:-1] - weights)
        if step in CHECKPOINTS:
            yield theta[:-1].copy(), theta[-1].copy()


@kernel
def _add_gradient(
    theta: Floats,
    free: Bools,
    indptr: Ints,
    indices: Ints,
    values: Floats,
    targets: Floats,
    rows: Ints,
    softmax: bool,
    gradient: Floats,
) -> None:
    last, classes = len(theta) - 1, theta.shape[1]
    residual = np.empty(classes)
    for row in rows:
        top, total = -np.inf, 0.0
        for k in range(classes):
            score = theta[last, k]
            for entry in range(indptr[row], indptr[row + 1]):
                score += values[entry] * theta[indices[entry], k]
            residual[k], top = score, max(top, score)
        for k in range(classes):
            residual[k] = np.exp(residual[k] - top) if softmax else 1 / (1 + np.exp(-residual[k]))
            total += residual[k]
        for k in range(classes):
            error = (residual[k] / (total if softmax else 1.0) - targets[row, k]) / len(rows)
            gradient[last, k] += error
            for entry in range(indptr[row], indptr[row + 1]):
                gradient[indices[entry], k] += values[entry] * error * free[indices[entry]]


@kernel
def _descend(theta: Floats, gradient: Floats, rate: float) -> None:
    for i in range(len(theta)):
        theta[i] -= rate * gradient[i]
        gradient[i] = 0.0


@kernel
def _adam(theta: Floats, gradient: Floats, first: Floats, second: Floats, rate: float, step: int) -> None:
    pace, spread = rate / (1 - 0.9**step), 1 / (1 - 0.999**step)
    for i in range(len(theta)):
        first[i] = 0.9 * first[i] + 0.1 * gradient[i]
        second[i] = 0.999 * second[i] + 0.001 * gradient[i] * gradient[i]
        theta[i] -= pace * first[i] / (np.sqrt(second[i] * spread) + 1e-8)
        gradient[i] = 0.0
