"""The set of scores that a threat allows, for some rows."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.perturbations import LogitMove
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
        low, high = LogitMove(shift).ends(even, np.array([shift]))
        return Region(
            np.append(self.given, indicators),
            tuple(map(np.vstack, zip(self.ends, (low, high, low, high, even), strict=True))),
            np.append(self.loose, np.ones(count, bool)),
            np.append(self.exposed, np.zeros(count, bool)),
            np.append(self.sensor, np.full(count, -1)),
            self.budget,
        )
