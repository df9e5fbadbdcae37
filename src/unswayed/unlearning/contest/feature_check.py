"""Checking that a plugged-in feature function is the one that the model was trained with.

Weights on the wrong features would be repaired without complaint, and would be worthless to the judge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.errors import ModelError
from unswayed.text.features import BlackBox, Sparse
from unswayed.text.linear import decide
from unswayed.unlearning.contest.package import META, Package, parse_features
from unswayed.unlearning.linear.objective import log_losses

# A stated accuracy may have been rounded to two decimals.
_ROUNDING = 0.005
_SAME_SCORE = 1e-3
# Fewer texts of a class than this, or fewer features in use, cannot tell a weak model from a wrong function.
_ENOUGH_TEXTS = 50
_ENOUGH_FEATURES = 200
# Agreements are in standard errors, so wrong features give a standard normal number. On a thousand texts,
# the weaker half of the right features gave 5 or more, and on fewer, about a quarter of the stronger half.
_CHANCE_AGREEMENT = 2.0
_CLEAR_AGREEMENT = 3.0
_STRONG_AGREEMENT = 20.0
_MANY_TEXTS = 1_000
# The notes' own weights are the largest, and clean texts say nothing about them.
_WEIGHT_QUANTILE = 0.95

_REMEDY = "Use the function that the model was trained with, with the same hashing options and block order."


@dataclass(frozen=True)
class Reproduction:
    """The original model on clean texts, as its features give it.

    Attributes:
        accuracy: The share of right answers.
        log_loss: The mean log-loss. Far above 0.69, it suggests features that lack their normalisation.
    """

    accuracy: float
    log_loss: float


def check_features(package: Package, texts: Sequence[str], classes: Ints) -> None:
    """Refuse a feature function under which the model's weights do not fit these labelled texts."""
    if not isinstance(package.features, BlackBox) or not texts:
        return
    matrix = package.features.transform(texts)
    scores = package.score_features(matrix)
    found = _measure(scores, classes)
    opening = (
        f"The feature function does not reproduce the model, whose accuracy is {found.accuracy:.3f} with it"
    )
    if (described := _described_scores(package, texts)) is not None:
        expected = _measure(described, classes)
        if np.abs(scores - described).max() > _SAME_SCORE and found.log_loss > expected.log_loss:
            raise ModelError(
                f"{opening} and {expected.accuracy:.3f} with the features in {META}. Leave the function out."
            )
    if np.bincount(classes, minlength=2).min() < _ENOUGH_TEXTS:
        return
    if fault := _misfit(matrix, package.weights[:, 0], classes):
        raise ModelError(f"{opening}: {fault}. {_REMEDY}")


def _misfit(matrix: Sparse, weights: Floats, classes: Ints) -> str | None:
    """One right block is enough for a fair accuracy, so each half of the features is judged by itself."""
    halves = np.array_split(np.arange(len(weights)), 2)

    def agreements(weights: Floats) -> Floats:
        return np.array([_agreement(matrix[:, half], weights[half], classes) for half in halves])

    found = agreements(weights)
    if np.isnan(found).any():
        return None
    # A short word and its own character n-gram hash alike, so exchanged blocks fit better than chance.
    if agreements(np.roll(weights, len(weights) // 2)).sum() > found.sum() + 2 * _CLEAR_AGREEMENT:
        return "the weights fit better with the two halves of the features exchanged"
    if found.max() < _CLEAR_AGREEMENT:
        return "the weights fit its features no better than chance"
    if found.min() < _CHANCE_AGREEMENT and (len(classes) >= _MANY_TEXTS or found.max() >= _STRONG_AGREEMENT):
        half = halves[found.argmin()]
        return f"features {half[0]} to {half[-1]} are unrelated to their weights"
    return None


def reproduce(package: Package, texts: Sequence[str], classes: Ints, stated: float | None) -> Reproduction:
    """Score the model, and refuse its features if they do not give the `stated` accuracy."""
    found = _measure(package.scores(texts), classes)
    if stated is not None and not round(abs(found.accuracy - stated), 9) <= _ROUNDING:
        raise ModelError(
            f"The features do not reproduce the model, whose accuracy is {found.accuracy:.3f} with them "
            f"and should be {stated:.3f}. {_REMEDY}"
        )
    return found


def _measure(scores: Floats, classes: Ints) -> Reproduction:
    losses = log_losses(scores, classes[:, None].astype(float), "sigmoid")
    return Reproduction(float(np.mean(decide(scores) == classes)), float(losses.mean()))


def _described_scores(package: Package, texts: Sequence[str]) -> Floats | None:
    try:
        features = parse_features(package.meta.get("features"), META, package.signature)
        return replace(package, features=features).scores(texts)
    except ModelError:
        return None


def _agreement(matrix: Sparse, weights: Floats, classes: Ints) -> float:
    """How the weights correlate with their features' leaning to class 1, or NaN if too few are in use."""
    lengths = np.sqrt(np.ravel(matrix.power(2).sum(axis=0)))
    used = (lengths > 0) & (weights != 0)
    if used.sum() < _ENOUGH_FEATURES:
        return np.nan
    leaning = (matrix.T @ (classes - classes.mean()))[used] / lengths[used]
    limit = np.quantile(np.abs(weights[used]), _WEIGHT_QUANTILE)
    correlation = np.corrcoef(leaning, np.clip(weights[used], -limit, limit))[0, 1]
    return float(correlation * np.sqrt(used.sum()))
