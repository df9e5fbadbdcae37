"""From one row's bounds on odds to its marginals, bounds, verdicts and witnesses."""

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.decisions import Judge, Verdict
from unswayed.certify.results import Purpose, Witnesses
from unswayed.certify.rounding import stated_gap
from unswayed.certify.wide.search import RowSearch
from unswayed.engine.wide.bounder import Interval, OddsBounder
from unswayed.engine.wide.network import NONE

_LARGEST_GUESS = 700.0


class RowFindings:
    """Arrays follow the judge's columns, or its decisions.

    Args:
        bounder: The model's.
        judge: The decisions, and the columns that they need.
        search: What was found on the row.

    Attributes:
        marginals: A value within the bounds on each marginal at the scores as they stand.
        error: The most that it can miss the marginal by.
        bounds: The bounds under the threat.
        gap: As in `Certificates`.
        choices: The decisions that `marginals` make.
        verdicts: A decision is certified or refuted only if the true marginals are shown to make it too.
    """

    def __init__(self, bounder: OddsBounder, judge: Judge, search: RowSearch) -> None:
        self._bounder = bounder
        self._judge = judge
        self._search = search
        self._states = bounder.state_of[judge.columns]
        count = len(search.states)
        reached, most = search.pushed
        self._outer = self._by_state(-most[count:], most[:count])
        nominal = self._by_state(*search.nominal)
        self._nominal = Interval(*(end.clip(*self._outer) for end in nominal))
        self._witnessed = self._by_state(-reached[count:], reached[:count])
        self.bounds = self._marginals(self._outer)
        self._standing = self._marginals(self._nominal)
        guess = self._by_state(search.guess, search.guess).low.clip(*self._nominal)
        guess = np.minimum(guess, _LARGEST_GUESS)
        self.marginals = self._marginals(Interval(guess, guess)).low.clip(*self._standing)
        miss = np.maximum(self._standing.high - self.marginals, self.marginals - self._standing.low)
        self.error = np.minimum(np.nextafter(miss, 1.0), 1.0)
        self._lowering, self._raising = self._pairs_of_witnesses()
        self._reached = self._reached_marginals()
        beyond = np.maximum(self._reached.low - self.bounds.low, self.bounds.high - self._reached.high)
        self.gap = stated_gap(beyond, *self.bounds)
        self.choices = judge.choices(self.marginals[:, None])[:, 0]
        self.verdicts = np.zeros(len(judge.decisions), np.int8)
        self._refuting = np.full(len(judge.decisions), NONE)  # the pair whose witness changes each decision
        self._judge_thresholds()
        for at in np.flatnonzero(~judge.by_threshold).tolist():
            self._judge_classes(at)

    def _by_state(self, low: Floats, high: Floats) -> Interval:
        """The log-odds of all states against their references, from those of the measured ones."""
        ends = np.full((2, len(self._bounder.site_of)), -np.inf)
        ends[:, self._search.references] = 0.0
        ends[:, self._search.states] = low, high
        return Interval(*ends)

    def _marginals(self, odds: Interval) -> Interval:
        return Interval(*(end[self._states] for end in self._bounder.marginals(odds)))

    def _pairs_of_witnesses(self) -> tuple[Ints, Ints]:
        """The pairs that lower and raise each column. Only a site of two states has them."""
        search = self._search
        sites = self._bounder.site_of[search.states]
        alone = np.flatnonzero(np.bincount(sites)[sites] == 1)
        lowering = np.full(len(self._bounder.site_of), NONE)
        raising = lowering.copy()
        raising[search.states[alone]] = lowering[search.references[sites[alone]]] = alone
        lowering[search.states[alone]] = raising[search.references[sites[alone]]] = alone + len(sites)
        return lowering[self._states], raising[self._states]

    def _reached_marginals(self) -> Interval:
        """For each column, a value that one witness stays at or below, and one that another reaches."""
        search = self._search
        sites = self._bounder.site_of[search.states]
        # With the ends crossed, the lower bound is the one that holds at the witness that raises a state.
        crossed = [np.minimum(end[search.states], _LARGEST_GUESS) for end in self._witnessed]
        lone = np.bincount(sites)[sites] == 1
        low = np.where(lone, crossed[1], self._nominal.low[search.states])
        high = np.where(lone, self._witnessed.low[search.states], self._nominal.high[search.states])
        highest, lowest = self._marginals(self._by_state(low, high))
        return Interval(lowest.clip(*self.bounds), highest.clip(*self.bounds))

    def _judge_thresholds(self) -> None:
        judge = self._judge
        at = np.flatnonzero(judge.by_threshold)
        own = judge.position_of[judge.first_columns[at]]
        threshold = judge.thresholds[at]
        certified = (self.bounds.low[own] > threshold) | (self.bounds.high[own] <= threshold)
        falls = (self._standing.low[own] > threshold) & (self._reached.low[own] < threshold)
        rises = (self._standing.high[own] <= threshold) & (self._reached.high[own] > threshold)
        self.verdicts[at] = np.select([certified, falls | rises], [Verdict.CERTIFIED, Verdict.REFUTED])
        self._refuting[at] = np.where(falls, self._lowering[own], self._raising[own])

    def _judge_classes(self, at: int) -> None:
        states = self._bounder.state_of[list(self._judge.decisions[at].columns)]
        chosen = states[self.choices[at]]
        rivals = states[states != chosen]
        measured = self._search.states
        if self._outer.low[chosen] > self._outer.high[rivals].max():
            self.verdicts[at] = Verdict.CERTIFIED
        elif self._nominal.low[chosen] > self._nominal.high[rivals].max():
            rival = rivals[self._witnessed.high[rivals].argmax()]
            if self._witnessed.low[chosen] < 0:  # the reference overtakes it
                self.verdicts[at] = Verdict.REFUTED
                self._refuting[at] = len(measured) + measured.searchsorted(chosen)
            elif self._witnessed.high[rival] > self._outer.high[chosen]:
                self.verdicts[at] = Verdict.REFUTED
                self._refuting[at] = measured.searchsorted(rival)

    def witnesses(self, row: int, sensors: int, *, of_bounds: bool) -> Witnesses:
        """List the row's witnesses. Each one's `marginal` is a value that it is shown to reach or pass.

        Args:
            row: The row's number.
            sensors: How many of the given columns are the user's. The rest are the indicators of rules.
            of_bounds: Whether to list those of the bounds as well as those that refute a decision.
        """
        judge = self._judge
        refuted = np.flatnonzero(self.verdicts == Verdict.REFUTED)
        columns, raising = judge.chosen_columns(self.choices[:, None], refuted, np.zeros(len(refuted), int))
        own = judge.position_of[columns]
        pairs = self._refuting[refuted]
        marginal = np.where(raising, self._reached.high[own], self._reached.low[own])
        # Among many classes it is known only that the chosen one has fallen behind another.
        marginal[self._lowering[own] == NONE] = 0.5
        purpose = np.full(len(refuted), Purpose.REFUTATION)
        if of_bounds:
            queried = slice(judge.queries)
            columns = np.concatenate([columns, judge.columns[queried], judge.columns[queried]])
            pairs = np.concatenate([pairs, self._lowering[queried], self._raising[queried]])
            marginal = np.concatenate([marginal, self._reached.low[queried], self._reached.high[queried]])
            purpose = np.append(purpose, np.repeat([Purpose.LOWER_BOUND, Purpose.UPPER_BOUND], judge.queries))
        scores, influence = self._search.witnesses(pairs)
        return Witnesses(
            row=np.full(len(pairs), row),
            column=columns,
            purpose=purpose,
            marginal=marginal,
            scores=scores[:sensors],
            influence=influence[:sensors],
            weight_changes=np.log(scores[sensors:]) - np.log1p(-scores[sensors:]),
        )
