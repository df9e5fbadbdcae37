"""The search on one row: how far the odds of each queried state go, as they stand and under attack."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.region import HIGH, LOW, NOMINAL
from unswayed.certify.wide.ends import Corners, RowEnds
from unswayed.certify.wide.narrowing import REVERSED, Narrowing, Side
from unswayed.engine.factors import ROUNDOFF
from unswayed.engine.wide.bounder import Field, Interval, OddsBounder, widened
from unswayed.engine.wide.guide import strongest_pulls
from unswayed.engine.wide.network import NONE
from unswayed.engine.wide.walks import Moves

_STATES_MOVED = 64  # by a witness that is found for one pair


@dataclass(frozen=True, eq=False)
class SearchSettings:
    """What is the same for all rows. Arrays run over the states of all sites.

    Attributes:
        bounder: Gives bounds on odds.
        rises: Where the model is attractive and there is no budget, the states that all rise together.
        wanted: The states of the sites that are asked about.
        critical: The log-odds of a state against another of its site at which the decision changes.
        tolerance: A distance between probabilities that is close enough.
        work: Multiplies the allowances of work.
    """

    bounder: OddsBounder
    rises: Bools | None
    wanted: Bools
    critical: Floats
    tolerance: float
    work: float


class RowSearch:
    """Every state is measured against its site's reference, the state that seems the most probable.

    Args:
        settings: The model and the options.
        ends: The row's region.
        field: Its scores as they stand, which must leave some world possible.

    Attributes:
        states: The states that are measured: those that are wanted, possible somewhere, and no reference.
        references: Each site's reference.
        nominal: The log-odds of `states` at the scores as they stand.
        guess: A value within each of those intervals.
        pairs: Each of `states` against its reference, and then each reference against the state.
        pushed: For each pair, log-odds that a witness reaches, and log-odds that no scores exceed.
    """

    def __init__(self, settings: SearchSettings, ends: RowEnds, field: Field) -> None:
        self._settings = settings
        self._ends = ends
        self._field = field
        bounder = settings.bounder
        first_state = bounder.network.first_state[:-1]
        self._line_of = np.full(len(bounder.site_of) + 1, NONE)  # the extra entry serves NONE
        self._line_of[bounder.state_of[ends.region.given]] = np.arange(len(ends.region.given))
        self._moves = not all(np.array_equal(end, ends.outer.low[NOMINAL]) for end in ends.outer.low)
        # Known signs need no field for the whole region, unless an attack can bring a state back.
        revives = (np.isinf(ends.nominal.low) & (ends.whole.low != ends.whole.high)).any()
        needs_whole = self._moves and (settings.rises is None or revives)
        self._whole = self._field_of(ends.whole, ends.nominal.low) if needs_whole else field
        self.references = np.lexsort((-field.guide.beliefs, bounder.site_of))[first_state]
        measured = settings.wanted & self._whole.weights.possible
        measured[self.references] = False
        self.states = np.flatnonzero(measured)
        sites = bounder.site_of[self.states]
        reference = self.references[sites]
        forward = np.column_stack([sites, self.states - first_state[sites], reference - first_state[sites]])
        self.pairs = np.vstack([forward, forward[:, REVERSED]])
        self._favoured = np.append(self.states, reference)
        self._critical = settings.critical[self._favoured]
        self.nominal = self._as_it_stands()
        self.guess = (field.guide.beliefs[self.states] - field.guide.beliefs[reference]).clip(*self.nominal)
        self._unmoved = np.append(self.nominal.low, -self.nominal.high)
        most = np.append(self.nominal.high, -self.nominal.low)
        self.pushed = Interval(self._unmoved.copy(), most)
        if self._moves:
            self._attack()

    def _field_of(self, logs: Interval, centre: Floats) -> Field:
        field = self._settings.bounder.field(logs, centre)
        if field is None:
            raise AssertionError("scores that allow all the worlds of a possible row are possible")
        return field

    def _narrow(self, odds: Interval, among: Bools, below: Side, above: Side) -> None:
        settings = self._settings
        count = len(among)
        narrowing = Narrowing(
            settings.bounder, self.pairs[:count], odds, self._critical[:count], below, above
        )
        narrowing.run(among, settings.tolerance, settings.work)

    def _as_it_stands(self) -> Interval:
        possible = self._field.weights.possible[self.states]
        odds = Interval(np.full(len(possible), -np.inf), np.where(possible, np.inf, -np.inf))
        side = Side(self._field)
        self._narrow(odds, possible, side, side)
        return odds

    def _attack(self) -> None:
        reach = self._ends.reach()
        most = self.pushed.high
        most[:] = widened(most + reach, ROUNDOFF) if reach < np.inf else np.inf
        if (rises := self._settings.rises) is None:
            self._attack_each_pair()
            return
        for together in (rises, ~rises):
            raised = together[self._settings.bounder.state_of]
            centre = np.where(raised, self._ends.inner.low[HIGH], self._ends.inner.low[LOW])
            side = Side(self._field_of(self._ends.corner(raised), centre))
            possible = side.field.weights.possible[self._favoured]
            opposed = np.roll(possible, len(self.states))
            among = together[self._favoured]
            most[among & ~possible] = -np.inf
            self.pushed.low[among & ~opposed] = np.inf
            self._narrow(self.pushed, among & possible & opposed, side, side)

    def _attack_each_pair(self) -> None:
        """Bound over every score's whole interval, and give each pair a witness of its own."""
        bounder = self._settings.bounder
        inner = self._ends.inner
        states, corners = self._corners(np.arange(len(self.pairs)))
        by_code = np.array([bounder.state_weights(Interval(*ends)) for ends in zip(*inner, strict=True)])
        states = np.where(corners.lines == NONE, NONE, states)
        moves = Moves(states, by_code[corners.codes, 0, states], by_code[corners.codes, 1, states])
        standing = self._field.weights
        weights = self._whole.weights._replace(low=standing.low, high=standing.high)
        witnesses = Side(self._whole._replace(weights=weights), moves)
        self._narrow(self.pushed, np.ones(len(self.pairs), bool), witnesses, Side(self._whole))

    def _corners(self, chosen: Ints) -> tuple[Ints, Corners]:
        network = self._settings.bounder.network
        states, pulls = strongest_pulls(network, self._whole.guide, self.pairs[chosen], _STATES_MOVED)
        return states, self._ends.corners(self._line_of[states], pulls)

    def witnesses(self, chosen: Ints) -> tuple[Floats, Floats]:
        """Give the scores that reach the lower ends of `pushed`.

        Args:
            chosen: Some pairs, by their places. NONE stands for the scores as they stand.

        Returns:
            The scores, and an estimate of each one's influence, both as (given columns, chosen).
        """
        given = self._ends.region.given
        codes = np.full((len(given), len(chosen)), NOMINAL)
        influence = np.zeros(codes.shape)
        moved = np.flatnonzero(np.append(self.pushed.low > self._unmoved, False)[chosen])
        if len(moved):
            corners = self._corners(chosen[moved])[1]
            which, place = np.nonzero(corners.lines != NONE)
            at = corners.lines[which, place], moved[which]
            codes[at] = corners.codes[which, place]
            influence[at] = corners.gains[which, place]
            if (rises := self._settings.rises) is not None:
                alike = (
                    rises[self._settings.bounder.state_of[given], None]
                    == rises[self._favoured[chosen[moved]]]
                )
                codes[:, moved] = np.where(alike, HIGH, LOW)
        return self._ends.witness_scores[codes, np.arange(len(given))[:, None]], influence
