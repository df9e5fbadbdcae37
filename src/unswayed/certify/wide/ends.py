"""One row's region as log-odds, and the corners of it that serve as witnesses."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.region import HIGH, LOW, NOMINAL, REST_HIGH, REST_LOW, Region
from unswayed.engine.factors import ROUNDOFF
from unswayed.engine.trust import TrustTable
from unswayed.engine.wide.bounder import Interval, widened

_NEARLY_NEVER = 1e-300
_NEARLY_ALWAYS = 1 - 2.0**-53
_ROUNDINGS_OF_ODDS = 8
_ROUNDINGS_OF_TRUST = 1500  # a trusted logarithm is below 750, and is rounded twice
_LARGEST_MOVE = 50.0  # in ranking moves, so that one to a certainty does not count as infinite


class Corners(NamedTuple):
    """For each pair, a few given lines with their codes and estimated gains. The rest are NOMINAL."""

    lines: Ints
    codes: Ints
    gains: Floats


class RowEnds:
    """The ends of one row's scores. Intervals on log-odds are (codes, all columns), rounded outward.

    Args:
        region: A region of one row.
        trust: How the model reads its scores.

    Attributes:
        region: The region.
        outer: The ends themselves.
        witness_scores: (codes, given columns). An end of 0 or 1 is pulled in a little, unless the score is
            there already. So a witness rules out no world that the row allows, and is sure to be possible.
        inner: The log-odds of those.
    """

    def __init__(self, region: Region, trust: TrustTable) -> None:
        self.region = region
        self._boolean = trust.boolean
        nominal = region.ends[NOMINAL]
        least = np.minimum(nominal, _NEARLY_NEVER)
        most = np.maximum(nominal, _NEARLY_ALWAYS)
        pulled_in = replace(region, ends=tuple(end.clip(least, most) for end in region.ends))
        self.witness_scores = np.array(pulled_in.ends)[:, :, 0]
        self.outer = _log_odds(region, trust)
        self.inner = _log_odds(pulled_in, trust)

    @property
    def nominal(self) -> Interval:
        """The scores as they stand."""
        return Interval(self.outer.low[NOMINAL], self.outer.high[NOMINAL])

    @property
    def whole(self) -> Interval:
        """Every score's whole interval, as if there were no budget."""
        return Interval(self.outer.low.min(axis=0), self.outer.high.max(axis=0))

    def corner(self, raised: Bools) -> Interval:
        """Give intervals that hold both a corner and its witness.

        Args:
            raised: The columns that are at their high ends. The others are at their low ends.
        """
        at = np.where(raised, HIGH, LOW), np.arange(len(raised))
        low = np.minimum(self.outer.low[at], self.inner.low[at])
        return Interval(low, np.maximum(self.outer.high[at], self.inner.high[at]))

    def reach(self) -> float:
        """Bound the change in any log-odds: no score moves them by more than it moves its own."""
        region = self.region
        at_rest = self._sways(REST_LOW, REST_HIGH).sum()
        sensor = np.unique(region.sensor, return_inverse=True)[1]
        by_sensor = np.bincount(sensor, np.where(region.exposed, self._sways(LOW, HIGH), 0.0))
        total = at_rest + np.sort(by_sensor)[::-1][: region.budget].sum()
        return float(total * (1 + ROUNDOFF * (len(sensor) + _ROUNDINGS_OF_ODDS)))

    def _sways(self, low: int, high: int) -> Floats:
        given = self.region.given
        with np.errstate(invalid="ignore"):  # a certainty that stays one does not move
            up = np.fmax(self.outer.high[high, given] - self.outer.low[NOMINAL, given], 0.0)
            down = np.fmax(self.outer.high[NOMINAL, given] - self.outer.low[low, given], 0.0)
        return np.asarray(np.where(self._boolean[given], np.maximum(up, down), up + down))

    def corners(self, lines: Ints, pulls: Floats) -> Corners:
        """Move scores the way that they pull, and spend any budget on the sensors that seem to gain most.

        Args:
            lines: (pairs, some): given lines, or a negative number for none.
            pulls: The estimated effect of a rise in each one's log-odds.
        """
        region = self.region
        known = np.maximum(lines, 0)
        logs = self.inner.high[:, region.given].clip(-_LARGEST_MOVE, _LARGEST_MOVE)
        codes = np.where(pulls > 0, REST_HIGH, REST_LOW)
        if region.budget:
            exposed = (lines >= 0) & region.exposed[known]
            attacking = np.where(pulls > 0, HIGH, LOW)
            gains = np.where(exposed, pulls * (logs[attacking, known] - logs[codes, known]), 0.0)
            sensors = np.where(exposed, region.sensor[known], -1)
            codes = np.where(exposed & _among_best(sensors, gains, region.budget), attacking, codes)
        codes[lines < 0] = NOMINAL
        return Corners(lines, codes, pulls * (logs[codes, known] - logs[NOMINAL, known]))


def _among_best(sensors: Ints, gains: Floats, budget: int) -> Bools:
    """In each line, the entries of the `budget` sensors whose gains add up to most."""
    left = np.array(sensors >= 0)
    totals = np.zeros(gains.shape)
    for place in range(sensors.shape[1]):
        totals += (sensors == sensors[:, place, None]) * gains[:, place, None]
    for _ in range(min(budget, sensors.shape[1])):
        best = np.where(left, totals, -np.inf).argmax(axis=1, keepdims=True)
        left &= sensors != np.take_along_axis(sensors, best, axis=1)
    return ~left


def _log_odds(region: Region, trust: TrustTable) -> Interval:
    logs = np.zeros((len(region.ends), len(trust.boolean)))
    for code, line in enumerate(logs):
        odds, columns = region.odds(trust, code)
        with np.errstate(divide="ignore"):
            line[columns] = np.log(odds[:, 0])
    altered = trust.altered(np.arange(len(trust.boolean)))
    error = ROUNDOFF * (_ROUNDINGS_OF_ODDS + altered * _ROUNDINGS_OF_TRUST * (1 + trust.scale[:, 0]))
    return Interval(widened(logs, -error), widened(logs, error))
