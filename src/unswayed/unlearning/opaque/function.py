"""A function from texts to probabilities or decisions, or an object with such a method, as a `TextModel`."""

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.errors import DataError, ModelError
from unswayed.text.eraser import Eraser
from unswayed.text.linear import class_indices
from unswayed.text.pipelines import run_on_texts
from unswayed.unlearning.opaque.answers import as_logs, dense, for_and_against, indicator_matrix
from unswayed.unlearning.text_model import TextModel

_TEXT_METHODS = ("predict_proba", "predict", "predict_log_proba", "decision_function")
_PROBES = ["a text", "another text, which is longer"]
_PROBED_TEXTS = 8
_SUM_TOLERANCE = 1e-3


class BehindEraser:
    """A function, or an object that predicts, which gets its texts through an eraser."""

    def __init__(self, eraser: Eraser, model: Any) -> None:
        self.eraser = eraser
        self.model = model

    def __call__(self, texts: Iterable[str], *arguments: Any, **options: Any) -> Any:
        return self.model(self.eraser.transform(texts), *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        # Any other method might take texts too, and would get them with their notes.
        if name not in (*_TEXT_METHODS, "classes_"):
            raise AttributeError(name)
        found = getattr(self.model, name)
        return BehindEraser(self.eraser, found) if name in _TEXT_METHODS else found


class FunctionTextModel(TextModel):
    """It has no weights that we can reach, so its only remedy is the eraser."""

    has_weights = False
    erases_whole_input = True

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        methods = (getattr(source, name) for name in ("predict_proba", "predict") if hasattr(source, name))
        self._function: Callable[[list[str]], Any] = next(methods, source)
        self.eraser = source.eraser if isinstance(source, BehindEraser) else None
        self._texts = _PROBES
        self._labels: Sequence[object] = ()

    @staticmethod
    def accepts(model: Any) -> bool:
        predicts = callable(model) or hasattr(model, "predict_proba") or hasattr(model, "predict")
        return predicts and not hasattr(model, "steps")

    def for_job(
        self, parts: Sequence[Any], labels: Sequence[object], text: str | int | None
    ) -> tuple[TextModel, list[list[str]]]:
        texts = super().for_job(parts, labels, text)[1]
        model = FunctionTextModel(self.source)
        model._texts = [one for part in texts for one in part] or _PROBES
        model._labels = labels
        return model, texts

    @cached_property
    def _probe(self) -> Any:
        return run_on_texts(self._function, self._texts[:_PROBED_TEXTS])

    def _values(self, given: Any, count: int) -> Any:
        names = self._given_names
        if isinstance(given, list) and given and isinstance(given[0], Mapping):
            given = [[row.get(name, np.nan) for name in names] for row in given]
        values = dense(given)
        if values.ndim not in (1, 2) or len(values) != count:
            raise ModelError(
                f"The model answers {count} texts with shape {values.shape}. It must take a list of texts, "
                "and give a decision, a probability or a row of probabilities for each."
            )
        return values[:, 0] if values.shape[1:] == (1,) else values

    @cached_property
    def _given_names(self) -> tuple[Hashable, ...]:
        if isinstance(self._probe, list) and self._probe and isinstance(self._probe[0], Mapping):
            return tuple(self._probe[0])
        inner = self.source.model if isinstance(self.source, BehindEraser) else self.source
        return tuple(np.ravel(getattr(getattr(inner, "__self__", inner), "classes_", ())).tolist())

    @cached_property
    def _sample(self) -> Any:
        return self._values(self._probe, len(self._texts[:_PROBED_TEXTS]))

    @property
    def _decides(self) -> bool:
        return bool(self._sample.ndim == 1 and self._sample.dtype.kind != "f")

    @cached_property
    def _is_multilabel(self) -> bool:
        if self._sample.ndim == 1:
            return False
        several = len(self._labels) > 0 and np.ndim(np.asarray(self._labels[0])) == 1
        return several or not np.allclose(self._sample.sum(axis=1), 1, atol=_SUM_TOLERANCE)

    @cached_property
    def classes(self) -> Sequence[Hashable]:
        """Unnamed columns are numbered or, as scikit-learn has it, stand for the labels in sorted order."""
        if self._given_names:
            return self._given_names
        labels = list({label for label in self._labels if isinstance(label, Hashable)})
        if self._decides:
            given = set(self._values(run_on_texts(self._function, self._texts), len(self._texts)).tolist())
            if given <= {0, 1}:
                given |= {type(next(iter(given)))(value) for value in (0, 1)}
            unseen = [label for label in labels if not _are_among(tuple(given), [label])]
            return sorted([*given, *unseen], key=str)
        numbers = range(2 if self._sample.ndim == 1 else self._sample.shape[1])
        if self._is_multilabel or len(labels) != len(numbers) or _are_among(numbers, labels):
            return numbers
        return tuple(np.sort(np.array(labels, object)).tolist())

    def class_indices(self, labels: Sequence[object]) -> Ints:
        if self._is_multilabel:
            return indicator_matrix(labels, len(self.classes))
        return super().class_indices(labels)

    def log_probabilities(self, texts: list[str]) -> Floats:
        values = self._values(run_on_texts(self._function, texts), len(texts))
        if self._decides:
            if not _are_among(self.classes, values.tolist()):
                raise ModelError("Under a note, the model names a class that no text has. Add texts of it.")
            return as_logs(np.eye(len(self.classes))[class_indices(self.classes, values.tolist())])
        chances = values.astype(np.float64)
        return as_logs(for_and_against(chances) if self._is_multilabel or chances.ndim == 1 else chances)

    def with_eraser(self, eraser: Eraser) -> "FunctionTextModel":
        erasing = copy.copy(self)
        erasing.classes = self.classes
        erasing.source = BehindEraser(eraser, self.source)
        erasing.eraser = eraser
        erasing._function = BehindEraser(eraser, self._function)
        return erasing


def _are_among(classes: Sequence[Hashable], labels: Sequence[object]) -> bool:
    try:
        class_indices(classes, labels)
    except DataError:
        return False
    return True
