"""Repairs that fit nothing: they take the notes out of the weights and leave the rest as it was."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.pipeline import FeatureUnion, Pipeline

from unswayed.text.features import Sparse
from unswayed.text.grammar import Grammar
from unswayed.text.linear import LinearClassifier
from unswayed.text.pipelines import as_extractor
from unswayed.unlearning.linear.subspace import Guard, note_features

# Every feature counts as if this many more texts used it, so that no rare one takes the whole change.
_PRIOR_USES = 10
_RARE_SHARE = 0.001


def zeroed(model: LinearClassifier, guard: Guard) -> LinearClassifier:
    """The model without any weight on a feature of a note."""
    weights = model.weights.copy()
    weights[guard.coordinates] = 0
    weights[guard.pinned] = 0
    return replace(model, weights=weights)


def rare_zeroed(model: LinearClassifier, guard: Guard, clean: Sparse) -> LinearClassifier:
    """The model without any weight on those features of the notes that clean texts hardly use."""
    noted = np.union1d(guard.coordinates, guard.pinned)
    uses = np.bincount(clean.indices, minlength=guard.size)
    weights = model.weights.copy()
    weights[noted[uses[noted] <= _RARE_SHARE * clean.shape[0]]] = 0
    return replace(model, weights=weights)


def projected(model: LinearClassifier, guard: Guard, clean: Sparse) -> LinearClassifier:
    """The nearest model to which no note responds, where a change costs as much as clean texts use it.

    So a note's own words take the change, and words such as "the" keep their weights.
    """
    squares = np.bincount(clean.indices, clean.data**2, minlength=guard.size)
    typical = squares.sum() / max(clean.nnz, 1) or 1.0
    directions = guard.basis / (squares[guard.coordinates, None] / typical + _PRIOR_USES)
    weights = model.weights.copy()
    response = guard.basis.T @ weights[guard.coordinates]
    weights[guard.coordinates] -= directions @ np.linalg.solve(guard.basis.T @ directions, response)
    weights[guard.pinned] = 0
    return replace(model, weights=weights)


def with_reducers_zeroed(pipeline: Any, grammar: Grammar, rng: np.random.Generator) -> Any | None:
    """A copy in which each `TruncatedSVD` or `PCA` ignores the notes' features, or None if there is none.

    After such a step the notes share every dimension with the texts, so silencing them there is costly.
    """
    if next(_reducers(pipeline, []), None) is None:
        return None
    result = copy.deepcopy(pipeline)
    for reducer, earlier in _reducers(result, []):
        features = as_extractor(earlier, reducer.components_.shape[1])
        reducer.components_[:, note_features(features, grammar, rng)] = 0
    return result


def _reducers(step: Any, earlier: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Each linear reduction within `step`, with the steps that lead from the texts to it."""
    if hasattr(step, "best_estimator_"):
        yield from _reducers(step.best_estimator_, earlier)
    elif isinstance(step, Pipeline):
        parts = [part for _, part in step.steps]
        for place, part in enumerate(parts):
            yield from _reducers(part, earlier + parts[:place])
    elif isinstance(step, FeatureUnion):
        for _, part in step.transformer_list:
            yield from _reducers(part, earlier)
    elif isinstance(step, TruncatedSVD | PCA) and earlier:
        yield step, earlier
