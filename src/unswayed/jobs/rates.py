"""Recall, false-positive rate and precision, as counts that add up over chunks."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.wording import percent, share

CONFIDENCE = 0.95


@lru_cache(maxsize=1024)
def _clopper_pearson(hits: int, cases: int) -> tuple[float, float]:
    from unswayed.certify.votes import clopper_pearson

    lower, upper = clopper_pearson(np.array(float(hits)), cases, (1 - CONFIDENCE) / 2)
    return float(lower), float(upper)


@dataclass(frozen=True)
class Rate:
    """A share of some rows.

    Attributes:
        hits: The rows that count.
        of: The rows that could have counted.
        value: Their ratio, or None if there are no such rows.
        interval: The 95% Clopper-Pearson interval for the share among all rows that are drawn alike.
    """

    hits: int
    of: int
    value: float | None = field(init=False)
    interval: tuple[float, float] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", share(self.hits, self.of))
        object.__setattr__(self, "interval", _clopper_pearson(self.hits, self.of) if self.of else (0.0, 1.0))

    def __str__(self) -> str:
        if self.value is None:
            return "-"
        lower, upper = self.interval
        outward = f"{math.floor(1000 * lower) / 10:.1f} to {math.ceil(1000 * upper) / 10:.1f}"
        return f"{percent(self.value)} ({outward})"


@dataclass(frozen=True)
class Confusion:
    """How the labelled rows of one yes-or-no decision were decided.

    Attributes:
        positives: The rows whose label is 1.
        negatives: The rows whose label is 0.
        true_positives: The positives that are flagged.
        false_positives: The negatives that are flagged.
        recall: The share of the positives that are flagged.
        false_positive_rate: The share of the negatives that are flagged.
        precision: The share of the flagged rows that are positives.
    """

    positives: int
    negatives: int
    true_positives: int
    false_positives: int
    recall: Rate = field(init=False)
    false_positive_rate: Rate = field(init=False)
    precision: Rate = field(init=False)

    def __post_init__(self) -> None:
        flagged = self.true_positives + self.false_positives
        object.__setattr__(self, "recall", Rate(self.true_positives, self.positives))
        object.__setattr__(self, "false_positive_rate", Rate(self.false_positives, self.negatives))
        object.__setattr__(self, "precision", Rate(self.true_positives, flagged))

    @staticmethod
    def of(truth: Ints | Bools, flagged: Bools) -> "Confusion":
        """Count some rows.

        Args:
            truth: 1 or 0 for each row. A negative number is no label.
            flagged: Where the decision is yes. For certified figures, where it is yes in the worst case.
        """
        positive = truth == 1
        negative = truth == 0
        rows = (positive, negative, positive & flagged, negative & flagged)
        return Confusion(*(int(np.count_nonzero(some)) for some in rows))

    def __add__(self, other: Self) -> "Confusion":
        return Confusion(
            self.positives + other.positives,
            self.negatives + other.negatives,
            self.true_positives + other.true_positives,
            self.false_positives + other.false_positives,
        )


def threshold_allowing(negatives: Floats, false_positives: int) -> float:
    """The lowest threshold that leaves at most so many of these scores above it."""
    if false_positives >= len(negatives):
        return -np.inf
    return float(np.sort(negatives)[-1 - false_positives])
