"""Scores read through their sensors' trust, as odds.

"Odds" means p / (1 - p) for a Boolean column and the likelihood itself for a state's column. Unlike a
probability, they keep their precision when a sensor is all but certain.
"""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.model import Model, Trust

LARGEST_LOG_ODDS = 700.0  # finite evidence stays finite, whatever the scale


@dataclass(frozen=True, eq=False)
class TrustTable:
    """One line for each column."""

    boolean: Bools
    scale: Floats
    bias: Floats
    clip: Floats

    @staticmethod
    def of(model: Model) -> "TrustTable":
        declared, plain = dict(model.trust), Trust()
        trusts = [declared.get(name, plain) for name in model.columns]
        numbers = np.array([(trust.scale, trust.bias, trust.clip) for trust in trusts]).reshape(-1, 3, 1)
        boolean = [model.variables[atom.variable].states is None for atom in model.columns.values()]
        return TrustTable(np.array(boolean, bool), numbers[:, 0], numbers[:, 1], numbers[:, 2])

    def altered(self, columns: Ints) -> Bools:
        plain = (self.scale[columns] == 1) & (self.bias[columns] == 0) & (self.clip[columns] == np.inf)
        return np.asarray(~plain[:, 0])

    def raw_odds(self, scores: Floats, columns: Ints) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.abs(scores) / np.where(self.boolean[columns, None], 1 - scores, 1.0))

    def odds(self, scores: Floats, columns: Ints) -> Floats:
        return self.apply(self.raw_odds(scores, columns), columns)

    def apply(self, odds: Floats, columns: Ints) -> Floats:
        """Never decreasing in the odds, so the ends of an interval map to the ends of an interval."""
        lines = np.flatnonzero(self.altered(columns))
        if not len(lines):
            return odds
        scale, bias, clip = (numbers[columns[lines]] for numbers in (self.scale, self.bias, self.clip))
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(odds[lines])
            logs = np.clip(np.where((scale == 0) & np.isinf(logs), 0.0, scale * logs), -clip, clip) + bias
        trusted = odds.copy()
        trusted[lines] = np.exp(
            np.where(np.isinf(logs), logs, logs.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
        )
        return trusted

    def slope(self, scores: Floats, columns: Ints) -> Floats:
        """The derivative of the trusted score in the raw one, kept finite at 0 and 1."""
        boolean, inside = self.boolean[columns, None], np.clip(scores, 1e-16, 1 - 1e-16)
        raw = self.raw_odds(inside, columns)
        trusted, scale = self.apply(raw, columns), self.scale[columns]
        stretch = spread(trusted, boolean) / spread(raw, boolean)
        return np.asarray(np.where(np.abs(scale * np.log(raw)) < self.clip[columns], scale * stretch, 0.0))


def spread(odds: Floats, boolean: Bools) -> Floats:
    """The derivative of a score in its log-odds."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(np.where(boolean, 1 / (2 + odds + 1 / odds), odds))
