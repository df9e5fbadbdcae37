"""A move of each score by up to an amount."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import final

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.binding.batch import Batch
from unswayed.binding.options import EVERY_OTHER
from unswayed.binding.vocabulary import ModelNames
from unswayed.certify.perturbations import Ends, Move, Perturbation, UnevenMove
from unswayed.checks import real_number
from unswayed.errors import OptionError
from unswayed.threats.base import Threat
from unswayed.threats.exposure import attacked_lines


@dataclass(frozen=True, init=False, repr=False)
class MoveThreat(Move, Threat):
    """A move of every score. If it is the same for all sensors, the threat is its own perturbation.

    Attributes:
        amount: The largest move of any sensor.
        amounts: Each name with its own amount, if they were given by name.
    """

    amounts: tuple[tuple[str, float], ...] = ()

    def __init__(self, amount: float | Mapping[str, float]) -> None:
        named = amount if isinstance(amount, Mapping) else {EVERY_OTHER: amount}
        if not named:
            raise OptionError(f"A {type(self).__name__} needs an amount. Give a number, or one for a name.")
        checked = {str(name): self._checked(own) for name, own in named.items()}
        object.__setattr__(self, "amount", max(checked.values()))
        object.__setattr__(self, "amounts", () if list(checked) == [EVERY_OTHER] else tuple(checked.items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(amount={dict(self.amounts) or self.amount!r})"

    def _checked(self, amount: float) -> float:
        name = type(self).__name__
        amount = real_number(amount, f"amount of {name}")
        if not 0 <= amount <= self.limit:
            raise OptionError(f"A {name} lies between 0 and {self.limit:g}, but {amount} was given.")
        return amount

    def _amounts_in_words(self) -> str:
        if not self.amounts:
            return f"{self.amount:g}"
        named = dict(self.amounts)
        others = named.pop(EVERY_OTHER, 0.0)
        each = ", ".join(f"{amount:g} for {name}" for name, amount in named.items())
        return f"{each} and {others:g} for any other sensor"

    def interval(self, sensor: str, scores: Floats) -> Ends:
        amount = dict(self.amounts).get(sensor) if self.amounts else self.amount
        if amount is None:  # only a model can tell which source or predicate a sensor belongs to
            raise OptionError(f"This {type(self).__name__} does not name {sensor!r}. Give it an amount.")
        lower, upper = self.ends(np.asarray(scores, float)[None], np.array([amount]))
        return lower[0], upper[0]

    def bind(self, batch: Batch, vocabulary: ModelNames, attacked: Ints) -> Perturbation:
        if not self.amounts:
            return self
        named = dict(self.amounts)
        others = named.pop(EVERY_OTHER, 0.0)
        attacked_lines(vocabulary, batch, tuple(named))  # a name with no scores is refused
        by_column = vocabulary.spread(named, vocabulary.sensors_of)
        amounts = [by_column.get(vocabulary.columns[column], others) for column in batch.given]
        return UnevenMove(self, np.array(amounts))


@final
class Shift(MoveThreat):
    """Each score moves by up to an amount, staying within 0 and 1.

    Args:
        amount: From 0 to 1. An amount of 1 is a complete takeover. A dict gives sensors, predicates or
            sources their own amounts. The others then stay still, unless the key `"*"` gives them one.

    Raises:
        OptionError: An amount is out of range.
    """

    @property
    def is_takeover(self) -> bool:
        """Whether the amount is 1 for every sensor."""
        return self.amount == 1 and not self.amounts

    def describe(self) -> str:
        return f"a score moves by up to {self._amounts_in_words()}"
