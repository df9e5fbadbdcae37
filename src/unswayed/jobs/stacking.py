"""Logistic stacking: what a user would ship in place of rules, and its bounds in closed form."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.region import HIGH, LOW, REST_HIGH, REST_LOW, Region

_LEAST_SCORE = 1e-6  # log-odds are cut here, since those of 0 and 1 are infinite
_MOST_STEPS = 50
_SMALL_STEP = 1e-8
_PENALTY_ON_INTERCEPT = 1e-6  # keeps it finite if all labels agree


def _features(scores: Floats, in_logits: bool) -> Floats:
    if not in_logits:
        return scores
    inside = scores.clip(_LEAST_SCORE, 1 - _LEAST_SCORE)
    return np.asarray(np.log(inside / (1 - inside)))


def _logistic_regression(design: Floats, truth: Bools, penalties: Floats) -> Floats:
    """By Newton's method, since scikit-learn takes longer to import than most runs take."""

    def loss(weights: Floats) -> float:
        margins = weights @ design
        return float((np.logaddexp(0, margins) - truth * margins).sum() + penalties @ weights**2 / 2)

    weights = np.zeros(len(design))
    for _ in range(_MOST_STEPS):
        chances = (1 + np.tanh(weights @ design / 2)) / 2
        slope = design @ (chances - truth) + penalties * weights
        curvature = (design * (chances * (1 - chances))) @ design.T + np.diag(penalties)
        step = np.linalg.solve(curvature, slope)
        before = loss(weights)
        while np.abs(step).max() > _SMALL_STEP and loss(weights - step) > before:
            step /= 2
        if np.abs(step).max() <= _SMALL_STEP:
            break
        weights -= step
    return weights


def by_source(values: Floats, sources: Ints, combine: np.ufunc) -> Floats:
    """Combine the lines of each source into one."""
    return np.array([combine.reduce(values[sources == source]) for source in np.unique(sources)])


@dataclass(frozen=True, eq=False)
class Stacking:
    """A logistic regression on the sensors. Scores are arrays of (sensors, rows), with NaN for an empty cell.

    Attributes:
        weights: One for each sensor.
        intercept: Is added to their weighted sum.
        means: The feature that each sensor's empty cells count as.
        in_logits: Whether the features are the scores' log-odds, and not the scores.
    """

    weights: Floats
    intercept: float
    means: Floats
    in_logits: bool

    @staticmethod
    def fit(scores: Floats, truth: Ints | Bools, *, in_logits: bool = True) -> "Stacking":
        """Fit with the penalty that scikit-learn has by default.

        Args:
            scores: The sensors' scores.
            truth: 1 or 0 for each row. A negative number is no label.
            in_logits: Whether to regress on the log-odds. Those usually rank better, and the scores
                themselves give one sensor less reach.
        """
        features = _features(scores[:, truth >= 0], in_logits)
        filled = ~np.isnan(features)
        means = np.nansum(features, axis=1) / np.maximum(filled.sum(axis=1), 1)
        design = np.vstack([np.where(filled, features, means[:, None]), np.ones(features.shape[1])])
        penalties = np.append(np.ones(len(scores)), _PENALTY_ON_INTERCEPT)
        weights = _logistic_regression(design, truth[truth >= 0] == 1, penalties)
        return Stacking(weights[:-1], float(weights[-1]), means, in_logits)

    def _terms(self, scores: Floats) -> Floats:
        features = np.where(np.isnan(scores), self.means[:, None], _features(scores, self.in_logits))
        return np.asarray(self.weights[:, None] * features)

    def scores(self, scores: Floats) -> Floats:
        """Each row's log-odds of being a positive.

        Args:
            scores: The sensors' scores.
        """
        return np.asarray(self.intercept + self._terms(scores).sum(axis=0))

    def bounds(self, region: Region) -> tuple[Floats, Floats]:
        """The least and the greatest log-odds within a threat. They are exact, up to rounding.

        Args:
            region: Where the same sensors' scores may go, with their sources and the budget.
        """
        resting = [self._terms(region.ends[code]) for code in (REST_LOW, REST_HIGH)]
        moved = [self._terms(region.ends[code]) for code in (LOW, HIGH)]

        def greatest(sign: int) -> Floats:
            at_rest = np.maximum(sign * resting[0], sign * resting[1])
            gains = np.maximum(sign * moved[0], sign * moved[1]) - at_rest
            best_first = np.sort(by_source(gains, region.sensor, np.add), axis=0)[::-1]
            return np.asarray(at_rest.sum(axis=0) + best_first[: region.budget].sum(axis=0))

        return self.intercept - greatest(-1), self.intercept + greatest(1)
