"""How far a threat can move a sample's scores, for models that are simple enough to bound in closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from unswayed.arrays import Floats, Ints
from unswayed.certify.region import HIGH, LOW, REST_HIGH, REST_LOW
from unswayed.learn.sample import Sample

LARGEST_LOG_ODDS = 14.0


def log_odds(scores: Floats) -> Floats:
    """Held finite, with an empty cell as a score of one half."""
    return np.asarray(np.nan_to_num(logit(scores).clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)))


@dataclass(frozen=True, eq=False)
class Reach:
    """Arrays are (sensors, rows), and empty cells hold their stand-ins.

    Attributes:
        scores: As they stand.
        rest: The lower and upper ends for a source that the budget is not spent on.
        moved: The ends for one that it is spent on.
        source: Each sensor's source, numbered from 0.
        budget: How many sources move. With 0, the whole threat is in `rest`.
    """

    scores: Floats
    rest: tuple[Floats, Floats]
    moved: tuple[Floats, Floats]
    source: Ints
    budget: int

    @staticmethod
    def of(sample: Sample) -> "Reach":
        def sensed(scores: Floats) -> Floats:
            return sample.filled(scores)[: sample.sensors]

        scores = sensed(sample.scores)
        if sample.attack is None:
            return Reach(scores, (scores, scores), (scores, scores), np.arange(sample.sensors), 0)
        size = np.array([float(sample.attack.perturbation.size)])
        region = sample.attack.region(sample.values, sample.scores, size)
        rest = (sensed(region.ends[REST_LOW]), sensed(region.ends[REST_HIGH]))
        moved = (sensed(region.ends[LOW]), sensed(region.ends[HIGH]))
        source = np.unique(region.sensor[: sample.sensors], return_inverse=True)[1]
        return Reach(scores, rest, moved, source, region.budget)

    @property
    def members(self) -> Floats:
        """(sources, sensors): 1 where the sensor is in the source."""
        return np.asarray(np.arange(self.source.max() + 1)[:, None] == self.source, np.float64)

    def taken(self, gains: Floats) -> np.ndarray:
        """Where the budget is spent, given what the attacker gains from each source, as (sources, rows)."""
        return np.asarray((-gains).argsort(axis=0).argsort(axis=0) < self.budget)
