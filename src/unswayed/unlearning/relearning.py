"""Later training that tries to bring a shortcut back: distillation toward the original model."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.errors import OptionError
from unswayed.jit import kernel
from unswayed.text.features import Sparse
from unswayed.text.linear import Link
from unswayed.unlearning.subspace import Guard

CHECKPOINTS = (25, 50, 100, 200, 400)
BATCH = 64
STREAMS = ("clean", "mixed", "marked")
GIVEN = "given"


@dataclass(frozen=True)
class Attack:
    """In the streams `clean`, `mixed` and `marked`, none, half and all of the texts carry a random note.
    The stream `given` is the user's own."""

    optimiser: str
    rate: float
    stream: str

    def __post_init__(self) -> None:
        if (
            self.optimiser not in ("sgd", "adam")
            or self.stream not in (*STREAMS, GIVEN)
            or not 0 < self.rate <= 1e6
        ):
            raise _unknown(str(self))

    def __str__(self) -> str:
        return f"{self.optimiser}{self.rate:g}/{self.stream}"

    @classmethod
    def parse(cls, name: str) -> "Attack":
        match = re.fullmatch(r"([a-z]+)(\d*\.?\d+(?:e[+-]?\d+)?)/([a-z]+)", name.strip().lower())
        if match is None:
            raise _unknown(name)
        return cls(match[1], float(match[2]), match[3])


def _unknown(name: str) -> OptionError:
    return OptionError(
        f"Unknown attack {name!r}. Write sgd or adam, a positive rate, and one of the streams "
        f"{', '.join(STREAMS)} or {GIVEN}, as in adam0.01/mixed."
    )


def as_attacks(attacks: Iterable[Attack | str]) -> tuple[Attack, ...]:
    listed = [attacks] if isinstance(attacks, str) else attacks
    return tuple(Attack.parse(attack) if isinstance(attack, str) else attack for attack in listed)


def attacks_on(*streams: str) -> tuple[Attack, ...]:
    rates = {"sgd": (0.2, 1.0, 5.0), "adam": (0.002, 0.01, 0.05)}
    return tuple(Attack(name, rate, stream) for stream in streams for name in rates for rate in rates[name])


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
    theta, free = np.vstack([weights, bias]), np.append(~frozen, True)
    gradient, first, second = np.zeros((3, *theta.shape))
    indptr, indices = stream.indptr.astype(np.int64), stream.indices.astype(np.int64)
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
    theta: Floats, free: Bools, indptr: Ints, indices: Ints, values: Floats, targets: Floats, rows: Ints,
    softmax: bool, gradient: Floats,
) -> None:  # fmt: skip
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
