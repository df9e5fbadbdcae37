"""Narrowing intervals on log-odds in rounds, with the work going to those that are still too wide."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.wide.bounder import Field, Interval, OddsBounder
from unswayed.engine.wide.walks import Moves

_GRAINS = 4.0 ** -np.arange(12)
_GUIDED_ROUNDS = 3  # after these, a guess that has not been borne out is no longer aimed for
_LEAST_GAIN = 0.05  # of the tolerance; an interval that gains less in a late round is left as it is
_STEPS_FOR_A_PAIR = 2500
_LEAST_STEPS = 1e6
_STEPS_FOR_VERDICTS = 3e6
_SHARE_OF_A_SIDE = 0.4  # of the work that is left, in one round
_TIE = 1e-9
REVERSED = [0, 2, 1]  # the columns of (site, a, b) that give (site, b, a)


class Side(NamedTuple):
    """Where one end of the intervals is worked out: a field, with moves for each pair or none at all."""

    field: Field
    moves: Moves | None = None


@dataclass(frozen=True, eq=False)
class Narrowing:
    """Intervals on the log-odds of some pairs, which `run` narrows in place.

    Attributes:
        bounder: Gives the bounds.
        pairs: (pairs, 3): a site and two of its states.
        odds: The intervals.
        critical: The log-odds at which each pair's decision changes.
        below: Where the lower ends hold.
        above: Where the upper ends hold.
    """

    bounder: OddsBounder
    pairs: Ints
    odds: Interval
    critical: Floats
    below: Side
    above: Side

    def run(self, among: Bools, tolerance: float, work: float) -> None:
        """Narrow until the ends are close, and then until they are on one side of the critical value.

        Args:
            among: The pairs to work on.
            tolerance: A distance between the ends, as probabilities, that is close enough.
            work: Multiplies the allowances of work.
        """
        self._close_in(among, tolerance, work * max(_STEPS_FOR_A_PAIR * among.sum(), _LEAST_STEPS))
        self._settle(among, work * _STEPS_FOR_VERDICTS)

    def _close_in(self, among: Bools, tolerance: float, steps: float) -> None:
        low, high = self.odds
        guess = self._guess()
        for done, grain in enumerate(_GRAINS):
            width = expit(high) - expit(low)
            among = among & (width > tolerance)
            if not among.any() or (done and steps <= 0):
                return
            centre = expit(guess.clip(low, high))
            guided = self.below is self.above and done < _GUIDED_ROUNDS
            ceiling = centre + tolerance / 2 if guided else expit(low) + tolerance
            allowed = _SHARE_OF_A_SIDE * steps
            spent = self._lower_the_top(among, logit(np.minimum(ceiling, 1)), grain, allowed)
            floor = centre - tolerance / 2 if guided else expit(high) - tolerance
            spent += self._raise_the_bottom(among, logit(np.maximum(floor, 0)), grain, allowed)
            # A round that ran short would only run shorter at a finer grain.
            steps = steps - spent if spent < allowed else 0
            if done > _GUIDED_ROUNDS:
                among = among & (width - (expit(high) - expit(low)) > _LEAST_GAIN * tolerance)

    def _settle(self, among: Bools, steps: float) -> None:
        low, high = self.odds
        for grain in _GRAINS[1:]:
            among = among & (low <= self.critical) & (self.critical <= high) & (high > low + _TIE)
            if not among.any() or steps <= 0:
                return
            allowed = _SHARE_OF_A_SIDE * steps
            spent = self._lower_the_top(among, self.critical - _TIE, grain, allowed)
            spent += self._raise_the_bottom(
                among & (self.critical <= high), self.critical + _TIE, grain, allowed
            )
            steps = steps - spent if spent < 2 * allowed else 0

    def _guess(self) -> Floats:
        beliefs = self.above.field.guide.beliefs
        first = self.bounder.network.first_state[self.pairs[:, 0]]
        return np.asarray(beliefs[first + self.pairs[:, 1]] - beliefs[first + self.pairs[:, 2]])

    def _lower_the_top(self, among: Bools, targets: Floats, grain: float, steps: float) -> float:
        chosen = np.flatnonzero(among & (self.odds.high > targets))
        bounds, spent = self._most(self.above, self.pairs, chosen, targets, grain, steps)
        self.odds.high[chosen] = np.minimum(self.odds.high[chosen], bounds)
        return spent

    def _raise_the_bottom(self, among: Bools, targets: Floats, grain: float, steps: float) -> float:
        chosen = np.flatnonzero(among & (self.odds.low < targets))
        bounds, spent = self._most(self.below, self.pairs[:, REVERSED], chosen, -targets, grain, steps)
        self.odds.low[chosen] = np.maximum(self.odds.low[chosen], -bounds)
        return spent

    def _most(
        self, side: Side, pairs: Ints, chosen: Ints, targets: Floats, grain: float, steps: float
    ) -> tuple[Floats, float]:
        if not len(chosen):
            return np.zeros(0), 0.0
        states, low, high = side.moves or Moves.none(len(pairs))
        moves = Moves(states[chosen], low[chosen], high[chosen])
        asked = np.ascontiguousarray(pairs[chosen])
        return self.bounder.most(side.field, asked, moves, targets[chosen], grain, steps)
