"""Threats: what may happen to the scores, as an interval for each, rounded outward."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from unswayed.arrays import Bools, Floats
from unswayed.checks import real_number
from unswayed.errors import DataError, OptionError
from unswayed.jit import kernel

Ends = tuple[Floats, Floats]

_ULP = 2.0**-52
_TINY = 5e-324
_SPECIAL_FUNCTION_ERROR = 1e-10  # relative; scipy's beta and normal quantiles are good to about 1e-13
_MOST_VOTES_TABULATED = 1 << 22


class Threat(ABC):
    """Values have a line for each sensor column and an entry for each row. NaN is silent, and stays so."""

    uncertain_at_rest: ClassVar[bool] = False  # whether a sensor that is left alone still has an interval

    @property
    @abstractmethod
    def size(self) -> float:
        """The shift or radius."""

    @property
    def limit(self) -> float:
        """No greater size does more."""
        return 1.0

    @abstractmethod
    def ends(self, values: Floats, sizes: Floats) -> Ends:
        """The lowest and highest scores under attack. `sizes` has one entry, or one for each row."""

    def scores(self, values: Floats) -> Floats:
        """The scores as they stand, with any that is invalid outside 0 to 1."""
        return values

    def rows(self, rows: slice | np.ndarray) -> "Threat":
        """The threat on some rows of the table."""
        return self


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise OptionError(message)


def _store_floats(threat: Threat, *names: str) -> None:
    for name in names:
        value = real_number(getattr(threat, name), f"{name} of {type(threat).__name__}")
        object.__setattr__(threat, name, value)


@dataclass(frozen=True)
class Shift(Threat):
    """Each score moves by up to `amount`, staying within 0 and 1. An amount of 1 is a complete takeover."""

    amount: float

    def __post_init__(self) -> None:
        _store_floats(self, "amount")
        _require(0 <= self.amount <= 1, f"A shift lies between 0 and 1, but {self.amount} was given.")

    @property
    def size(self) -> float:
        return self.amount

    def ends(self, values: Floats, sizes: Floats) -> Ends:
        return _moved(values, sizes, in_logits=False)


@dataclass(frozen=True)
class LogitShift(Threat):
    """Each score's log-odds move by up to `amount`. Scores of exactly 0 and 1 stay where they are."""

    amount: float

    def __post_init__(self) -> None:
        _store_floats(self, "amount")
        _require(
            0 <= self.amount <= self.limit,
            f"A logit shift lies between 0 and 700, but {self.amount} was given.",
        )

    @property
    def size(self) -> float:
        return self.amount

    @property
    def limit(self) -> float:
        return 700.0

    def ends(self, values: Floats, sizes: Floats) -> Ends:
        return _moved(values, np.exp(sizes) * (1 + _ULP * (sizes > 0)), in_logits=True)


@dataclass(frozen=True, eq=False)
class Box(Threat):
    """Each score lies anywhere between its entries of two arrays, which are shaped as the scores are."""

    lower: Floats
    upper: Floats

    @property
    def size(self) -> float:
        return math.nan

    def misses(self, values: Floats) -> Bools:
        """Where a score has no valid interval around it. Intervals printed to six digits pass."""
        valid = (self.lower >= 0) & (self.lower <= self.upper) & (self.upper <= 1)
        return ~np.isnan(values) & ~(valid & (self.lower - 1e-6 <= values) & (values <= self.upper + 1e-6))

    def ends(self, values: Floats, sizes: Floats) -> Ends:
        for line, row in np.argwhere(self.misses(values))[:1]:
            raise DataError(
                f"The score {values[line, row]} is not within its interval, {self.lower[line, row]} to "
                f"{self.upper[line, row]}. Give each score a lower and an upper end around it, within 0 to 1."
            )
        return np.minimum(self.lower, values), np.maximum(self.upper, values)

    def rows(self, rows: slice | np.ndarray) -> "Box":
        return Box(self.lower[:, rows], self.upper[:, rows])


@dataclass(frozen=True)
class Smoothing(Threat):
    """The input moves by up to `radius` in L2 norm, and each sensor was smoothed with Gaussian noise `sigma`.

    The table holds counts of positive votes out of `votes`. With probability at least 1 - `alpha` over the
    draws, a row's bounds hold for the smoothed pipeline, at every radius at once: each end of each sensor's
    Clopper-Pearson interval takes an equal share of `alpha`, so the sensors may share their noise.
    """

    radius: float
    sigma: float
    votes: int
    alpha: float = 0.001
    uncertain_at_rest: ClassVar[bool] = True

    def __post_init__(self) -> None:
        _store_floats(self, "radius", "sigma", "alpha")
        real_number(self.votes, "votes of Smoothing")
        _require(0 <= self.radius < math.inf, f"A radius is 0 or more, but {self.radius} was given.")
        _require(0 < self.sigma < math.inf, f"Sigma is above 0, but {self.sigma} was given.")
        whole = 1 <= self.votes <= 2**40 and self.votes == int(self.votes)
        _require(whole, f"The number of votes is a whole number from 1 to 2^40, but {self.votes} was given.")
        _require(0 < self.alpha < 1, f"Alpha lies strictly between 0 and 1, but {self.alpha} was given.")

    @property
    def size(self) -> float:
        return self.radius

    @property
    def limit(self) -> float:
        return 100 * self.sigma

    def votes_needed(self, sensors: int) -> int:
        """The fewest votes with which a unanimous sensor stays above one half at this radius."""
        from scipy.special import log_ndtr

        per_vote = min(float(log_ndtr(self.radius / self.sigma)), -1e-300)
        return math.floor(math.log(self.alpha / (2 * max(sensors, 1))) / per_vote) + 1

    def scores(self, values: Floats) -> Floats:
        invalid = (values < 0) | (values > self.votes) | (values > np.floor(values))
        return np.where(invalid, np.inf, (values + 0.5) / (self.votes + 1))

    def ends(self, values: Floats, sizes: Floats) -> Ends:
        votes, tail = int(self.votes), self.alpha / (2 * max(len(values), 1))
        if len(sizes) == 1:
            low, high = _by_count(values, votes, tail, float(sizes[0]) / self.sigma)
            return low, high
        low, high = _by_count(values, votes, tail, 0.0)
        return widened(low, high, sizes / self.sigma)


def clopper_pearson(positives: Floats, votes: Floats | int, tail: Floats | float) -> Ends:
    """Each end misses the probability of a positive vote with chance at most `tail`."""
    from scipy.special import betaincinv

    def lowest(count: Floats) -> Floats:
        quantile = betaincinv(np.maximum(count, 1), votes - count + 1, tail)
        return np.where(count == 0, 0.0, quantile * (1 - _SPECIAL_FUNCTION_ERROR))

    return lowest(positives), np.minimum(1 - lowest(votes - positives) + _ULP, 1.0)


def widened(low: Floats, high: Floats, sigmas: Floats | float) -> Ends:
    """Where a smoothed mean that lies within `low` and `high` can go when the input moves by `sigmas`."""
    from scipy.special import ndtr, ndtri

    reach = sigmas + _SPECIAL_FUNCTION_ERROR * np.sign(sigmas)
    lowest, highest = ndtr(ndtri(low) - reach) * (1 - 4 * _ULP), ndtr(ndtri(high) + reach) * (1 + 4 * _ULP)
    return np.where(sigmas > 0, lowest, low), np.where(sigmas > 0, np.minimum(highest, 1.0), high)


def _by_count(counts: Floats, votes: int, tail: float, sigmas: float) -> Floats:
    """Both ends. Quantiles are slow and counts repeat, so each count's are worked out once."""
    if votes > _MOST_VOTES_TABULATED:
        return np.array(widened(*clopper_pearson(counts, votes, tail), sigmas))
    table = _count_table(votes, tail, sigmas)
    index = np.fmin(counts, votes + 1).astype(np.int64)
    ends = table.take(index, axis=1)
    if (unknown := (ends < 0).any(axis=0)).any():
        new = np.unique(index[unknown])
        table[:, new] = widened(*clopper_pearson(new.astype(float), votes, tail), sigmas)
        ends = table.take(index, axis=1)
    return ends


@lru_cache(maxsize=4)
def _count_table(votes: int, tail: float, sigmas: float) -> Floats:
    table = np.full((2, votes + 2), -1.0)
    table[:, -1] = np.nan  # for empty cells
    return table


def _moved(scores: Floats, amounts: Floats, *, in_logits: bool) -> Ends:
    low, high = np.empty(scores.shape), np.empty(scores.shape)
    scores = np.ascontiguousarray(scores).view()
    scores.flags.writeable = False
    _move(scores, np.full(scores.shape[1], amounts), in_logits, low, high)
    return low, high


@kernel
def _move(scores: Floats, amounts: Floats, in_logits: bool, low: Floats, high: Floats) -> None:
    """The inner loops have no branches, so that they run in vector lanes."""
    for line in range(len(scores)):
        own, lows, highs = scores[line], low[line], high[line]
        for row in range(len(own) if in_logits else 0):
            score, factor = own[row], amounts[row]
            down, up = _share(score, (1 - score) * factor, -1.0), _share(score * factor, 1 - score, 1.0)
            moves = (score > 0) & (score < 1) & (factor > 1)
            lows[row], highs[row] = max(down, 0.0) if moves else score, min(up, 1.0) if moves else score
        for row in range(0 if in_logits else len(own)):
            score, amount = own[row], amounts[row]
            down, up = (score - amount) * (1 - _ULP), (score + amount) * (1 + _ULP)
            moves = (score >= 0) & (amount > 0)
            lows[row], highs[row] = max(down, 0.0) if moves else score, min(up, 1.0) if moves else score


@kernel
def _share(part: float, rest: float, direction: float) -> float:
    """`part / (part + rest)`, rounded in the direction given. Near 1 it is off by two last places at most."""
    small = min(part, rest) / (part + rest)
    below_half = small * (1 + 4 * _ULP * direction) + 2 * _TINY * direction
    above_half = 1 - small * (1 - 4 * _ULP * direction) + _ULP / 2 * direction
    return below_half if part < rest else above_half
