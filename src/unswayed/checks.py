"""Checks on the numbers that users pass."""

from contextlib import suppress
from typing import Any

import numpy as np

from unswayed.arrays import Floats
from unswayed.errors import OptionError

SCORE_ROUNDING = 1e-6  # how far outside 0 to 1 a probability in single precision may stray


def real_number(value: Any, name: str) -> float:
    """The value of the option `name` as a float. Scalars of numpy and torch pass, and text does not."""
    if hasattr(value, "__float__") and not isinstance(value, str) and not getattr(value, "ndim", 0):
        with suppress(TypeError, ValueError, OverflowError):
            return float(value)
    raise OptionError(f"The option {name} must be one number, but is of type {type(value).__name__}.")


def without_rounding(scores: Floats) -> Floats:
    """Scores that rounding left just outside 0 to 1 become 0 or 1. With none, it is the same array."""
    lowest = np.fmin.reduce(scores, axis=None, initial=0.0)
    highest = np.fmax.reduce(scores, axis=None, initial=1.0)
    if lowest >= 0 and highest <= 1:
        return scores
    near = (scores >= -SCORE_ROUNDING) & (scores <= 1 + SCORE_ROUNDING)
    return np.where(near, scores.clip(0.0, 1.0), scores)
