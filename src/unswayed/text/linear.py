"""A linear classifier over text features."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from unswayed.arrays import Floats, Ints
from unswayed.errors import DataError, ModelError
from unswayed.text.features import Extractor, Sparse

Link = Literal["softmax", "sigmoid"]


def as_texts(texts: Iterable[object]) -> list[str]:
    """A list of strings from a list, an array or a series of them."""
    if isinstance(texts, str | bytes | Mapping) or len(getattr(texts, "shape", "1")) != 1:
        raise DataError(f"The texts are a {type(texts).__name__}. Give a list or one column of strings.")
    listed = as_list(texts)
    for row, text in enumerate(listed, 1):
        if not isinstance(text, str):
            raise DataError(f"Text {row} is {text!r:.40}, not a string. Drop that row, or fill it in.")
    return listed


def as_list(column: Any) -> list[Any]:
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)


def activate(scores: Floats, link: Link) -> Floats:
    """The outputs whose difference from their targets is the gradient of the log-loss."""
    return np.asarray(softmax(scores, axis=-1) if link == "softmax" else expit(scores))


def through_link(outputs: Floats, move: Floats, link: Link) -> Floats:
    """How the outputs of `activate` change with a small move in the scores."""
    change = outputs * move
    return np.asarray(
        change - outputs * (change.sum(axis=-1, keepdims=True) if link == "softmax" else change)
    )


def log_probabilities(scores: Floats, link: Link) -> Floats:
    if link == "softmax":
        return np.asarray(log_softmax(scores, axis=-1))
    if scores.shape[-1] == 1:
        return np.asarray(log_expit(scores * [-1, 1]))
    return np.asarray(log_softmax(log_expit(scores), axis=-1))


def decide(scores: Floats) -> Ints:
    return (scores[..., 0] > 0).astype(np.intp) if scores.shape[-1] == 1 else scores.argmax(axis=-1)


@dataclass(frozen=True, eq=False)
class LinearClassifier:
    """Scores are `features(text) @ weights + bias`.

    With two classes there is one column of weights, for the second class. With more there is one for each,
    and `link` says whether they go through a softmax or through one sigmoid each, then normalised.

    Args:
        features: What turns texts into a sparse matrix.
        weights: A row for each feature.
        bias: An entry for each column of the weights.
        classes: The classes' names, in order.
        link: `softmax` or `sigmoid`.

    Raises:
        ModelError: The shapes do not fit each other, or a weight is not finite.
    """

    features: Extractor
    weights: Floats
    bias: Floats
    classes: tuple[Hashable, ...] = (0, 1)
    link: Link = "sigmoid"

    def __post_init__(self) -> None:
        columns = 1 if len(self.classes) == 2 else len(self.classes)
        if self.weights.shape != (self.features.size, columns) or self.bias.shape != (columns,):
            raise ModelError(
                f"Weights of shape {self.weights.shape} and a bias of shape {self.bias.shape} do not fit "
                f"{self.features.size} features and {len(self.classes)} classes. Check the features."
            )
        if columns == 1 and (self.link == "softmax" or len(self.classes) == 1):
            raise ModelError("One column of weights needs two classes and the sigmoid link.")
        if not (np.isfinite(self.weights).all() and np.isfinite(self.bias).all()):
            raise ModelError("The model has weights that are not finite. Train it again.")

    def score_features(self, matrix: Sparse) -> Floats:
        """Score texts that are already featurised.

        Args:
            matrix: A row for each text, from `features.transform`.

        Returns:
            A row for each text, and a column for each column of the weights.
        """
        return np.asarray(matrix @ self.weights + self.bias)

    def scores(self, texts: Sequence[str]) -> Floats:
        """Score texts, before the link makes probabilities of the scores.

        Args:
            texts: The texts.

        Returns:
            A row for each text, and a column for each column of the weights.
        """
        return self.score_features(self.features.transform(texts))

    def predict_proba(self, texts: Sequence[str]) -> Floats:
        """Give the probability of each class.

        Args:
            texts: The texts.

        Returns:
            A row for each text, and a column for each class.
        """
        return np.exp(log_probabilities(self.scores(texts), self.link))

    def predict(self, texts: Sequence[str]) -> list[Hashable]:
        """Classify texts.

        Args:
            texts: The texts.

        Returns:
            Each text's most probable class.
        """
        return [self.classes[index] for index in decide(self.scores(texts))]

    def class_indices(self, labels: Sequence[object]) -> Ints:
        """Match labels with the classes.

        Args:
            labels: The labels. A table's `"1"` or `1.0` is the class 1.

        Returns:
            Each label's position among the classes.

        Raises:
            DataError: A label is not a class.
        """
        return class_indices(self.classes, labels)


def class_indices(classes: Sequence[Hashable], labels: Sequence[object]) -> Ints:
    """Each label's position among the classes. A table's `"1"` or `1.0` is the class 1."""
    exact: dict[object, int] = {name: index for index, name in enumerate(classes)}
    loose = {_loosely(name): index for name, index in exact.items()}
    if len(loose) < len(exact):
        loose = {str(name): index for name, index in exact.items()}
    found: dict[object, int] = {}
    for row, label in enumerate(labels, 1):
        if not isinstance(label, Hashable):
            raise DataError(f"Row {row} has the label {label!r}. Give one class for each text.")
        if label not in found:
            index = exact.get(label, loose.get(str(label), loose.get(_loosely(label))))
            if index is None:
                known = ", ".join(map(str, classes[:20]))
                raise DataError(f"Row {row} has the label {label!r}. Use the model's classes: {known}.")
            found[label] = index
    return np.array([found[label] for label in labels], np.intp)


def _loosely(label: object) -> str:
    text = str(label).strip().casefold().removesuffix(".0")
    return {"false": "0", "true": "1"}.get(text, text)
