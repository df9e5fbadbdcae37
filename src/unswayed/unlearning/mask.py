"""Choosing the coordinates to freeze, so that later training cannot learn the notes again."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from unswayed.arrays import Bools, Floats
from unswayed.text.features import keep_columns
from unswayed.text.grammar import Grammar
from unswayed.text.linear import LinearClassifier
from unswayed.unlearning.subspace import Guard


def choose_mask(
    original: LinearClassifier, grammar: Grammar, guard: Guard, texts: Sequence[str], budget: int,
    rng: np.random.Generator,
) -> Bools:  # fmt: skip
    features = original.features
    texts = [texts[i] for i in rng.integers(len(texts), size=2000)]
    first, second = (features.transform(grammar.mark(texts, rng)) for _ in range(2))
    difference = first - second
    effect = difference @ original.weights
    drift = difference.T @ effect
    pull = np.linalg.norm(drift, axis=1)
    pull[guard.coordinates] = pull[guard.pinned] = np.inf
    candidates = np.sort(np.argsort(-pull)[: min(np.isinf(pull).sum() + 300, budget + 2000)])
    frozen = np.zeros(features.size, bool)
    frozen[candidates] = True
    if len(candidates) > budget:
        sample = keep_columns(sp.vstack([first[:1000], features.transform(texts[1000:])], "csr"), candidates)
        covariance = np.cov(sample.toarray(), rowvar=False) + 1e-3 * np.eye(len(candidates))
        frozen[candidates[_release(drift[candidates], covariance, len(candidates) - budget)]] = False
    return frozen


def _release(drift: Floats, covariance: Floats, count: int) -> Bools:
    factor, variance = np.zeros((count, len(drift))), np.diag(covariance).copy()
    released = np.zeros(len(drift), bool)
    for i in range(count):
        j = np.where(released, np.inf, (drift**2).sum(axis=1) / np.maximum(variance, 1e-12)).argmin()
        released[j] = True
        factor[i] = (covariance[j] - factor[:i, j] @ factor[:i]) / np.sqrt(variance[j])
        drift -= np.outer(factor[i], drift[j] / np.sqrt(variance[j]))
        variance -= factor[i] ** 2
    return released
