"""The set of scores that a threat allows, for some rows."""

from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.threats import LogitShift, Threat

# A corner gives each line one of these codes. REST_* are the ends for a sensor that is left alone.
REST_LOW, REST_HIGH, LOW, HIGH, NOMINAL = range(5)


@dataclass(frozen=True, eq=False)
class Region:
    """Every score lies between its rest ends, except that those of `budget` sensors may reach LOW and HIGH.

    A threat with no budget has a budget of 0, and its whole intervals as the rest ends.
    """

    given: Ints
    ends: tuple[Floats, ...]  # (lines, rows) for each code
    loose: Bools  # lines whose rest ends may differ
    exposed: Bools  # lines that the budget can be spent on
    sensor: Ints  # which sensor each line belongs to
    budget: int

    @property
    def planes(self) -> tuple[Floats, ...]:
        return self.ends

    @property
    def row_count(self) -> int:
        return int(self.ends[NOMINAL].shape[1])

    def rows(self, rows: np.ndarray | slice) -> "Region":
        distinct = {id(plane): plane for plane in self.ends}
        taken = {key: plane[:, rows] for key, plane in distinct.items()}
        return replace(self, ends=tuple(taken[id(plane)] for plane in self.ends))

    def scores_at(self, corners: Ints, rows: Ints) -> Floats:
        """`corners` is (len(rows), lines); the result is (lines, len(rows))."""
        return np.choose(corners.T, self.rows(rows).ends)

    def with_weight_lines(self, columns: Ints, shift: float) -> "Region":
        """Add a line for each rule's indicator. Its log-odds are the change in the rule's weight."""
        even = np.full((len(columns), self.row_count), 0.5)
        low, high = LogitShift(shift).ends(even, np.array([shift]))
        return Region(
            np.append(self.given, columns),
            tuple(map(np.vstack, zip(self.ends, (low, high, low, high, even), strict=True))),
            np.append(self.loose, np.ones(len(columns), bool)),
            np.append(self.exposed, np.zeros(len(columns), bool)),
            np.append(self.sensor, np.full(len(columns), -1)),
            self.budget,
        )


@dataclass(frozen=True, eq=False)
class Adversary:
    """A threat, and which lines of the table it reaches."""

    threat: Threat
    given: Ints
    sensor: Ints
    sensed: Bools  # the other lines are hard evidence: never moved, and never votes
    attacked: Bools
    budget: int | None

    def rows(self, rows: np.ndarray | slice) -> "Adversary":
        return replace(self, threat=self.threat.rows(rows))

    def scores(self, values: Floats) -> Floats:
        return self._on_sensors(values, self.threat.scores(values))

    def region(self, values: Floats, scores: Floats, sizes: Floats) -> Region:
        """The values must be valid."""
        moved = self._ends(values, sizes)
        rest = (
            self._ends(values, np.zeros(1))
            if self._needs_rest and self.threat.uncertain_at_rest
            else (scores,) * 2
        )
        if not self.attacked.all():
            low, high = (np.where(self.attacked[:, None], *ends) for ends in zip(moved, rest, strict=True))
            moved = low, high
        loose = self.sensed & self.threat.uncertain_at_rest
        if self._limited:
            return Region(
                self.given, (*rest, *moved, scores), loose, self.attacked, self.sensor, self.budget or 0
            )
        nothing = np.zeros(len(self.given), bool)
        return Region(self.given, (*moved, *moved, scores), loose | self.attacked, nothing, self.sensor, 0)

    @property
    def _limited(self) -> bool:
        return self.budget is not None and self.budget < len(np.unique(self.sensor[self.attacked]))

    @property
    def _needs_rest(self) -> bool:
        return self._limited or not self.attacked.all()

    def _ends(self, values: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        if self.sensed.all() or not self.threat.uncertain_at_rest:
            low, high = self.threat.ends(values, sizes)
        else:  # alpha is shared among the lines that hold votes
            low, high = values.copy(), values.copy()
            low[self.sensed], high[self.sensed] = self.threat.ends(values[self.sensed], sizes)
        return self._on_sensors(values, low), self._on_sensors(values, high)

    def _on_sensors(self, values: Floats, changed: Floats) -> Floats:
        return changed if self.sensed.all() else np.where(self.sensed[:, None], changed, values)


Attack = Adversary
