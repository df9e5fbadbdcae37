"""Giving a MultinomialNB new weights, with the counts from which `partial_fit` will compute them again."""

from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from unswayed.arrays import Floats
from unswayed.errors import ModelError

_NEWTON_STEPS = 200
_SHORTEST_STEP = 1e-10
_IMBALANCE = 1e-13  # between the classes' total probabilities, at which Newton's method stops
_MOST_IMBALANCE = 1e-9
_SMALLEST_ALPHA = 1e-10  # scikit-learn's own floor, where `force_alpha` is off
_LARGEST_LOG_COUNT = 600.0


def set_weights(bayes: Any, weights: Floats, bias: Floats) -> None:
    """Change `bayes` in place. `weights` has a row for each class, or one for the second of two classes.

    Raises:
        ModelError: No distributions over the features have these weights as their log-ratios.
    """
    if len(bias) == 1:
        weights = np.vstack([np.zeros_like(weights), weights])
        bias = np.array([0.0, bias[0]])
    alpha = np.asarray(bayes.alpha, np.float64)
    if not bayes.force_alpha:
        alpha = np.maximum(alpha, _SMALLEST_ALPHA)
    log_shares = log_softmax(weights, axis=0)
    logs = log_shares + _balanced_masses(np.exp(log_shares), logsumexp(bayes.feature_log_prob_, axis=0))
    log_totals = logsumexp(logs, axis=1)
    # A class keeps its number of words, unless it needs more to leave no count below zero.
    needed = np.log(np.maximum(alpha, np.finfo(np.float64).tiny)) - logs
    log_words = np.maximum(np.log((bayes.feature_count_ + alpha).sum(axis=1)), needed.max(axis=1))
    if not (np.ptp(log_totals) <= _MOST_IMBALANCE and log_words.max() <= _LARGEST_LOG_COUNT):
        raise ModelError(
            "No MultinomialNB has the repaired weights, since no counts of words give them. Train a "
            "LogisticRegression on these features, or repair unswayed.text.pipelines.as_linear(model)."
        )
    bayes.feature_log_prob_ = logs - log_totals.mean()
    bayes.feature_count_ = np.maximum(np.exp(logs + log_words[:, None]) - alpha, 0)
    _set_prior(bayes, log_softmax(bias))


def _set_prior(bayes: Any, log_prior: Floats) -> None:
    changed = not np.allclose(log_prior, log_softmax(bayes.class_log_prior_), rtol=0, atol=1e-12)
    bayes.class_log_prior_ = log_prior
    if bayes.fit_prior and bayes.class_prior is None:
        bayes.class_count_ = bayes.class_count_.sum() * np.exp(log_prior)
    elif changed:
        bayes.class_prior = np.exp(log_prior)


def _balanced_masses(shares: Floats, log_masses: Floats) -> Floats:
    """The logarithm of a mass for each feature, of which `shares` gives every class a total of 1.

    Weights fix only how the classes share a feature. Of the masses that fit, those nearest to the old ones in
    relative entropy are the old ones tilted by `exp(tilt @ excess)`, at the minimum of their convex sum.
    """
    excess = shares - shares.mean(axis=0)
    tilted = log_masses
    for _ in range(_NEWTON_STEPS):
        masses = softmax(tilted)
        gradient = excess @ masses
        if np.abs(gradient).max() <= _IMBALANCE:
            break
        # The last class's excess is minus the sum of the others', so it needs no tilt of its own.
        free = excess[:-1]
        move = -np.linalg.lstsq((free * masses) @ free.T, gradient[:-1], rcond=None)[0] @ free
        ceiling = logsumexp(tilted) + _IMBALANCE
        step = 1.0
        while step > _SHORTEST_STEP and logsumexp(tilted + step * move) > ceiling:
            step /= 2
        tilted = log_softmax(tilted + step * move)
    return np.asarray(log_softmax(tilted) + np.log(len(shares)))
