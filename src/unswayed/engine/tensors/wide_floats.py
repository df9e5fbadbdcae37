"""Arrays of numbers beyond the range of floats, as fractions and their powers of two."""

import math
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.tensors.kernels import WIDEST_SPAN

_LOG_2 = math.log(2)
_FARTHEST_SHIFT = 4000  # bits, which take any float to 0 or infinity


class WideFloats(NamedTuple):
    """`fraction * 2**power`, with a fraction near 1. Zero has the fraction 0 and the power -inf.

    The last axis holds several tables end to end, and `starts` always says where each begins.
    """

    fraction: Floats
    power: Floats

    @staticmethod
    def of(values: Floats, power: Floats | float = 0.0) -> "WideFloats":
        """The numbers `values * 2**power`."""
        fraction, excess = np.frexp(values)
        return WideFloats(fraction, np.where(fraction == 0, -np.inf, power + excess))

    @staticmethod
    def exp(logs: Floats) -> "WideFloats":
        """The numbers with these natural logarithms."""
        bits = logs / _LOG_2
        power = np.ceil(bits)
        return WideFloats(np.exp2(bits - np.where(power == -np.inf, 0.0, power)), power)

    def at(self, *index: slice | int | Ints) -> "WideFloats":
        """Some of the numbers."""
        return WideFloats(self.fraction[index], self.power[index])

    def times(self, other: "WideFloats") -> "WideFloats":
        """The products, entry by entry."""
        return WideFloats(self.fraction * other.fraction, self.power + other.power)

    def over(self, other: "WideFloats") -> "WideFloats":
        """The quotients, entry by entry."""
        return WideFloats(self.fraction / other.fraction, self.power - other.power)

    def log(self) -> Floats:
        """The natural logarithms."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.fraction) + self.power * _LOG_2)

    def centred(self, starts: Ints) -> tuple[Floats, Floats, Bools]:
        """Plain floats around 1, the power taken out of all tables together, and whether one is too wide."""
        top = np.maximum.reduceat(self.power, starts, axis=-1)
        bottom = np.minimum.reduceat(np.where(self.fraction == 0, np.inf, self.power), starts, axis=-1)
        too_wide = (top - bottom > WIDEST_SPAN).any(axis=-1)
        with np.errstate(invalid="ignore"):
            middle = np.nan_to_num((top + bottom) // 2)  # a table of zeros has no middle
        values = self._lowered(middle, starts)
        values[too_wide] = 0.0
        return values, middle.sum(axis=-1), np.asarray(too_wide)

    def totals(self, starts: Ints) -> "WideFloats":
        """The sum of each table."""
        top = self._tops(starts)
        return WideFloats.of(np.add.reduceat(self._lowered(top, starts), starts, axis=-1), top)

    def shares(self, starts: Ints) -> Floats:
        """Each number's share of its table's sum, which is 0 in a table of zeros."""
        values = self._lowered(self._tops(starts), starts)
        totals = self._spread(np.add.reduceat(values, starts, axis=-1), starts)
        return np.divide(values, totals, out=values, where=totals > 0)

    def _tops(self, starts: Ints) -> Floats:
        return np.asarray(np.nan_to_num(np.maximum.reduceat(self.power, starts, axis=-1)))

    def _spread(self, numbers: Floats, starts: Ints) -> Floats:
        return numbers.repeat(np.diff(starts, append=self.power.shape[-1]), axis=-1)

    def _lowered(self, powers: Floats, starts: Ints) -> Floats:
        shifts = (self.power - self._spread(powers, starts)).clip(-_FARTHEST_SHIFT, WIDEST_SPAN)
        return np.asarray(np.ldexp(self.fraction, shifts.astype(np.int32)))
