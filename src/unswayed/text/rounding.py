"""How far a model's own floating-point arithmetic can stray from the exact function of its weights."""

import numpy as np

from unswayed.arrays import Floats
from unswayed.text.features import Sparse
from unswayed.text.linear import LinearClassifier

_DOUBLE = np.finfo(np.float64)
# Relative room for our own sums, which are in double precision.
_OWN_ERROR = 1e-9
# Roundings allowed for besides the one of each term: logarithms, idf, norms and weights.
_SPARE_ROUNDINGS = 256
# Naive Bayes sums each class's log-probabilities apart, so even a weight of 0 leaves an error.
_SMALLEST_WEIGHT = 1e-3


def row_sizes(matrix: Sparse) -> Floats:
    """Two lines: each row's sum of absolute values, and its number of terms."""
    return np.stack([np.ravel(abs(matrix).sum(axis=1)), np.diff(matrix.indptr)])


class Rounding:
    """Room for rounding in one model's scores and probabilities."""

    def __init__(self, model: LinearClassifier) -> None:
        self._model = model
        self._largest_weight = max(model.weights.max(), -model.weights.min(), _SMALLEST_WEIGHT)

    def of_scores(self, sizes: Floats) -> Floats:
        """For each text, given its `row_sizes`, the most by which a score can be off."""
        mass, terms = sizes
        magnitude = self._largest_weight * mass + np.abs(self._model.bias).max()
        relative = _OWN_ERROR + (_SPARE_ROUNDINGS + terms) * self._model.features.precision
        return np.asarray(relative * magnitude)

    def of_probabilities(self, best_scores: Floats) -> Floats:
        """For each text, given a lower bound on its highest score, the absolute error that the link adds."""
        count = len(self._model.classes)
        precision = max(self._model.features.precision, float(_DOUBLE.eps))
        # One class is often computed as 1 - p, which rounds by an absolute amount however small the result.
        error = np.full(len(best_scores), 4 * count * precision)
        if count > 2 and self._model.link == "sigmoid":
            # Sigmoids underflow before they are divided by their sum, which matters when all are tiny.
            tiny = float(np.finfo(np.float32).tiny if precision > _DOUBLE.eps else _DOUBLE.tiny)
            error += np.exp(np.minimum(np.log(2 * count * tiny) - np.minimum(best_scores, 0), 0))
        return error
