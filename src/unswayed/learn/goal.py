"""An operating point, and thresholds that keep it on new rows.

A threshold is an order statistic of the scores of calibration rows, which neither fit nor choose the model.
If those n rows and a new one are exchangeable, the new score lies beyond the k-th most extreme of theirs with
a chance of at most k / (n + 1). If they are independent too, the rate of such scores is at most a
Beta(k, n + 1 - k) variable (Wilks, 1941). Ties only lower it, since a tie is not beyond.
"""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np
from scipy.special import betainc, betaincinv

from unswayed.arrays import Floats
from unswayed.checks import real_number
from unswayed.errors import OptionError

USUAL_CONFIDENCE = 0.95
_ROUNDING_OF_RANK = 1e-9  # 1 - 0.9 is a little less than 0.1
_ROUNDING_OF_MARGINALS = 1e-11  # relative: another batch or route may compute a tied score a little apart
_DIGITS = 6


@dataclass(frozen=True)
class Goal:
    """A limit on one kind of error.

    Attributes:
        limit: The share of such errors that is allowed.
        limits_misses: Whether the errors are missed true rows. Otherwise they are flagged false rows.
        confidence: The chance that the saved model keeps the limit. With None, it is kept on average.
    """

    limit: float
    limits_misses: bool
    confidence: float | None = None

    @staticmethod
    def of(max_fpr: float | None, min_recall: float | None, confidence: float | None) -> "Goal | None":
        """The goal that these options ask for, if any."""
        for name, value in (("max_fpr", max_fpr), ("min_recall", min_recall), ("confidence", confidence)):
            if value is not None and not 0 < real_number(value, name) < 1:
                raise OptionError(f"The option {name} is {value}. Give a share strictly between 0 and 1.")
        if max_fpr is not None and min_recall is not None:
            raise OptionError("One threshold cannot promise both max_fpr and min_recall. Leave one out.")
        if max_fpr is not None:
            return Goal(float(max_fpr), False, confidence)
        if min_recall is not None:
            return Goal(1 - float(min_recall), True, confidence)
        if confidence is not None:
            raise OptionError("The option confidence needs max_fpr or min_recall. Give one, or leave it out.")
        return None

    @property
    def asked(self) -> float:
        """The false-positive rate or the recall, as it was given."""
        return round(1 - self.limit, 15) if self.limits_misses else self.limit

    @property
    def label(self) -> int:
        """The label of the rows on which the limited error can happen."""
        return int(self.limits_misses)

    @property
    def fewest_rows(self) -> int:
        """The fewest calibration rows with that label that allow any threshold."""
        if self.confidence is None:
            return max(1, math.ceil((1 - _ROUNDING_OF_RANK) / self.limit) - 1)
        return math.ceil(math.log1p(-self.confidence) / math.log1p(-self.limit))

    def rank(self, rows: int) -> int:
        """Which of so many scores is the threshold, counted from the worst. It is 0 if they are too few."""
        if self.confidence is None:
            return min(rows, math.floor(self.limit * (rows + 1) + _ROUNDING_OF_RANK))
        ranks = np.arange(1, rows + 1)
        return int(np.count_nonzero(betainc(ranks, rows + 1 - ranks, self.limit) >= self.confidence))

    def likely_limit(self, rows: int) -> float:
        """The error rate that one threshold stays within, at the goal's confidence or else the usual one."""
        rank = self.rank(rows)
        return float(betaincinv(rank, rows + 1 - rank, self.confidence or USUAL_CONFIDENCE))

    def cutoff(self, scores: Floats) -> float:
        """The value above which a row is flagged, from the calibration rows' scores. NaN is an error."""
        rank = self.rank(len(scores))
        if self.limits_misses:
            return float(np.nextafter(np.sort(np.nan_to_num(scores, nan=-np.inf))[rank - 1], -np.inf))
        return float(np.sort(np.nan_to_num(scores, nan=np.inf))[-rank])

    def threshold(self, marginals: Floats) -> float | None:
        """The cutoff as a short number, rounded to the safe side. None if it would decide all rows alike."""
        direction = -1 if self.limits_misses else 1
        cutoff = self.cutoff(marginals) * (1 + direction * _ROUNDING_OF_MARGINALS)
        if not 0 <= cutoff < 1:
            return None
        cutoff = max(cutoff, float(np.finfo(float).tiny))
        last_place = Decimal(min(cutoff, 1 - cutoff)).adjusted() + 1 - _DIGITS
        rounding = ROUND_FLOOR if self.limits_misses else ROUND_CEILING
        return float(Decimal(cutoff).quantize(Decimal(1).scaleb(last_place), rounding))
