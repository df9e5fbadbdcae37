"""The set of scores that a threat allows, for some rows."""

from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.threats import LogitShift, Threat
from unswayed.engine.trust import TrustTable

# A corner gives each score one of these codes. REST_* are the ends for a sensor that is left alone.
REST_LOW, REST_HIGH, LOW, HIGH, NOMINAL = range(5)


@dataclass(frozen=True, eq=False)
class Region:
    """Every score lies between its rest ends, except that those of `budget` sensors may reach LOW and HIGH.

    Attributes:
        given: The model's columns that have scores. The other arrays follow their order.
        ends: For each code, an array of (given columns, rows).
        loose: Where the rest ends may differ.
        exposed: Where the budget can be spent.
        sensor: The sensor that each score belongs to.
        budget: It is 0 for a threat with no budget, whose whole intervals are the rest ends.
    """

    given: Ints
    ends: tuple[Floats, ...]
    loose: Bools
    exposed: Bools
    sensor: Ints
    budget: int

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return int(self.ends[NOMINAL].shape[1])

    def ends_at(self, rows: Ints) -> list[Floats]:
        """Take some rows of `ends`.

        Args:
            rows: The rows, which may repeat.
        """
        # Several codes often share one array, which is then copied only once.
        distinct = {id(end): end for end in self.ends}
        taken = {key: end[:, rows] for key, end in distinct.items()}
        return [taken[id(end)] for end in self.ends]

    def odds(self, trust: TrustTable, code: int) -> tuple[Floats, Ints]:
        """Read one of the ends as the model does, through its trust.

        Args:
            trust: How the model reads its scores.
            code: Which end.

        Returns:
            The odds as (columns, rows), and those columns: the given ones, and then any that were left out
            but have a value for an empty cell. A score that says nothing has odds of 1.
        """
        odds, columns = trust.completed(trust.odds(self.ends[code], self.given), self.given)
        return np.where(np.isnan(odds), 1.0, odds), columns

    def with_weights(self, indicators: Ints, shift: float) -> "Region":
        """Let the soft rules' weights move too.

        Args:
            indicators: For each rule, a column that is true when it holds. Its log-odds add to the weight.
            shift: The most that a weight moves.
        """
        count = len(indicators)
        even = np.full((count, self.row_count), 0.5)
        low, high = LogitShift(shift).ends(even, np.array([shift]))
        return Region(
            np.append(self.given, indicators),
            tuple(map(np.vstack, zip(self.ends, (low, high, low, high, even), strict=True))),
            np.append(self.loose, np.ones(count, bool)),
            np.append(self.exposed, np.zeros(count, bool)),
            np.append(self.sensor, np.full(count, -1)),
            self.budget,
        )


@dataclass(frozen=True, eq=False)
class Adversary:
    """A threat, and the columns of a table that it reaches.

    Attributes:
        threat: What may happen to one score.
        given: The model's columns that the table holds. The other arrays follow their order.
        sensor: The sensor that each belongs to.
        sensed: False for hard evidence, which is never moved and never holds votes.
        attacked: Where the threat applies.
        budget: How many of the attacked sensors may move, or None for all.
    """

    threat: Threat
    given: Ints
    sensor: Ints
    sensed: Bools
    attacked: Bools
    budget: int | None

    def rows(self, rows: np.ndarray | slice) -> "Adversary":
        """Restrict the adversary to some rows.

        Args:
            rows: Rows of the table.
        """
        return replace(self, threat=self.threat.rows(rows))

    def scores(self, values: Floats) -> Floats:
        """Read the scores as they stand.

        Args:
            values: Scores or votes, as (given columns, rows).
        """
        return self._on_sensors(values, self.threat.scores(values))

    def region(self, values: Floats, scores: Floats, sizes: Floats) -> Region:
        """Work out where the scores may go.

        Args:
            values: Valid scores or votes, as (given columns, rows).
            scores: What the method `scores` gives for them.
            sizes: The shift or radius: one for all rows, or one for each.
        """
        limited = self.budget is not None and self.budget < len(np.unique(self.sensor[self.attacked]))
        some_spared = not self.attacked.all()
        low, high = self._ends(values, sizes)
        rest = (scores, scores)
        if self.threat.uncertain_at_rest and (limited or some_spared):
            rest = self._ends(values, np.zeros(1))
        if some_spared:
            low = np.where(self.attacked[:, None], low, rest[0])
            high = np.where(self.attacked[:, None], high, rest[1])
        loose = self.sensed & self.threat.uncertain_at_rest
        if limited:
            ends = (*rest, low, high, scores)
            return Region(self.given, ends, loose, self.attacked, self.sensor, self.budget or 0)
        nothing = np.zeros(len(self.given), bool)
        ends = (low, high, low, high, scores)
        return Region(self.given, ends, loose | self.attacked, nothing, self.sensor, 0)

    def _ends(self, values: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        if self.sensed.all() or not self.threat.uncertain_at_rest:
            low, high = self.threat.ends(values, sizes)
        else:  # alpha is shared only among the columns that hold votes
            low, high = values.copy(), values.copy()
            low[self.sensed], high[self.sensed] = self.threat.ends(values[self.sensed], sizes)
        return self._on_sensors(values, low), self._on_sensors(values, high)

    def _on_sensors(self, values: Floats, changed: Floats) -> Floats:
        return changed if self.sensed.all() else np.where(self.sensed[:, None], changed, values)
