"""A move of each score by up to an amount."""

from dataclasses import dataclass
from typing import final

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.binding.batch import Batch
from unswayed.binding.vocabulary import ModelNames
from unswayed.certify.perturbations import Ends, Move, Perturbation
from unswayed.checks import real_number
from unswayed.errors import OptionError
from unswayed.threats.base import Threat


@dataclass(frozen=True)
class MoveThreat(Move, Threat):
    """A threat that is the same move for every sensor, and so is its own perturbation."""

    def __post_init__(self) -> None:
        name = type(self).__name__
        object.__setattr__(self, "amount", real_number(self.amount, f"amount of {name}"))
        if not 0 <= self.amount <= self.limit:
            raise OptionError(f"A {name} lies between 0 and {self.limit:g}, but {self.amount} was given.")

    def interval(self, sensor: str, scores: Floats) -> Ends:
        lower, upper = self.ends(np.asarray(scores, float)[None], np.array([self.amount]))
        return lower[0], upper[0]

    def bind(self, batch: Batch, vocabulary: ModelNames, attacked: Ints) -> Perturbation:
        return self


@final
class Shift(MoveThreat):
    """Each score moves by up to an amount, staying within 0 and 1.

    Args:
        amount: From 0 to 1. An amount of 1 is a complete takeover.

    Raises:
        OptionError: The amount is out of range.
    """

    def describe(self) -> str:
        return f"a score moves by up to {self.amount:g}"
