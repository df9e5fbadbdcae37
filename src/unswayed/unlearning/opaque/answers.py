"""From whatever a model gives, probabilities, margins or decisions, to log-probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.errors import DataError, ModelError

# Trees and clipped losses give probabilities of 0, whose log-loss would be infinite.
_LEAST_PROBABILITY = 1e-15
_JUST_AHEAD = 1 + 1e-9


def dense(values: Any) -> Any:
    """An array from a list, a frame or a sparse matrix."""
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def for_and_against(chances: Floats) -> Floats:
    """A last axis of two, from the probability of a class or of each of several labels."""
    return np.stack([1 - chances, chances], axis=-1)


def as_logs(chances: Floats, decisions: Ints | None = None) -> Floats:
    """Log-probabilities whose greatest is the model's own decision.

    A classifier with a threshold may decide for the less probable class, which is then put just ahead.
    """
    if not (np.isfinite(chances).all() and ((chances >= 0) & (chances <= _JUST_AHEAD)).all()):
        raise ModelError("The model gave a probability that is not from 0 to 1. Mend the model.")
    chances = np.maximum(chances, _LEAST_PROBABILITY)
    if decisions is not None:
        decided = decisions[..., None] == np.arange(chances.shape[-1])
        overruled = decided & (chances.argmax(axis=-1) != decisions)[..., None]
        chances = np.where(overruled, _JUST_AHEAD * chances.max(axis=-1, keepdims=True), chances)
    return np.asarray(np.log(chances / chances.sum(axis=-1, keepdims=True)))


def indicator_matrix(labels: Sequence[object], count: int) -> Ints:
    """The labels of a multi-label model: a row for each text, with 0 or 1 for each label."""
    matrix = np.asarray(labels, object)
    if matrix.shape[1:] != (count,) or not np.isin(matrix, (0, 1)).all():
        raise DataError(
            f"The model gives {count} labels to a text. Give a row of {count} zeros and ones for each text, "
            "or leave the labels out."
        )
    return matrix.astype(np.intp)
