"""A perturbation with the columns that it reaches, which together give a region."""

from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.perturbations import Perturbation
from unswayed.certify.region import Region
from unswayed.certify.results import Request
from unswayed.certify.sources import sensor_labels


@dataclass(frozen=True, eq=False)
class Adversary:
    """A threat, and the columns of a table that it reaches.

    Attributes:
        perturbation: What may happen to one score.
        given: The model's columns that the table holds. The other arrays follow their order.
        sensor: The sensor that each belongs to.
        sensed: False for hard evidence, which is never moved and never holds votes.
        attacked: Where the threat applies.
        budget: How many of the attacked sensors may move, or None for all.
    """

    perturbation: Perturbation
    given: Ints
    sensor: Ints
    sensed: Bools
    attacked: Bools
    budget: int | None

    @staticmethod
    def of(perturbation: Perturbation, given: Ints, variable_of: Ints, request: Request) -> "Adversary":
        """Work out which columns a request exposes.

        Args:
            perturbation: What may happen to one score.
            given: The model's columns that the table holds.
            variable_of: The variable of each of the model's columns.
            request: The facts, the attacked columns and the budget.
        """
        sensed = ~np.isin(given, request.evidence) if len(request.evidence) else np.ones(len(given), bool)
        attacked = sensed if request.attacked is None else sensed & np.isin(given, request.attacked)
        budget = None if request.budget is None else int(request.budget)
        sensor = sensor_labels(variable_of, request.sources)[given]
        return Adversary(perturbation, given, sensor, sensed, attacked, budget)

    def rows(self, rows: np.ndarray | slice) -> "Adversary":
        """Restrict the adversary to some rows.

        Args:
            rows: Rows of the table.
        """
        perturbation = self.perturbation.rows(rows)
        return self if perturbation is self.perturbation else replace(self, perturbation=perturbation)

    def scores(self, values: Floats) -> Floats:
        """Read the scores as they stand.

        Args:
            values: Scores or votes, as (given columns, rows).
        """
        return self._on_sensors(values, self.perturbation.scores(values))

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
        if self.perturbation.uncertain_at_rest and (limited or some_spared):
            rest = self._ends(values, np.zeros(1))
        if some_spared:
            low = np.where(self.attacked[:, None], low, rest[0])
            high = np.where(self.attacked[:, None], high, rest[1])
        loose = self.sensed & self.perturbation.uncertain_at_rest
        if limited:
            ends = (*rest, low, high, scores)
            return Region(self.given, ends, loose, self.attacked, self.sensor, self.budget or 0)
        nothing = np.zeros(len(self.given), bool)
        ends = (low, high, low, high, scores)
        return Region(self.given, ends, loose | self.attacked, nothing, self.sensor, 0)

    def _ends(self, values: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        if self.sensed.all() or not self.perturbation.uncertain_at_rest:
            low, high = self.perturbation.ends(values, sizes)
        else:  # alpha is shared only among the columns that hold votes
            low = values.copy()
            high = values.copy()
            low[self.sensed], high[self.sensed] = self.perturbation.ends(values[self.sensed], sizes)
        return self._on_sensors(values, low), self._on_sensors(values, high)

    def _on_sensors(self, values: Floats, changed: Floats) -> Floats:
        return changed if self.sensed.all() else np.where(self.sensed[:, None], changed, values)
