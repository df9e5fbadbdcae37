"""scikit-learn classifiers, and this package's linear text classifier."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from unswayed.errors import ModelError
from unswayed.sensors.adapters.base import Adapter, column_names, only_column, select


class ScikitLearnAdapter(Adapter):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if not hasattr(model, "classes_"):
            raise ModelError(f"The {type(model).__name__} is not a fitted classifier. Call its fit first.")
        if not hasattr(model, "predict_proba"):
            raise ModelError(
                f"The {type(model).__name__} gives no probabilities. Wrap it in CalibratedClassifierCV, or "
                'pass its decision_function with activation="sigmoid" or "softmax".'
            )
        last = model
        while hasattr(last, "steps") or hasattr(last, "best_estimator_"):
            last = last.steps[-1][1] if hasattr(last, "steps") else last.best_estimator_
        self.exclusive = not (
            isinstance(model.classes_, list)
            or getattr(last, "multilabel_", False)
            or (getattr(last, "out_activation_", "") == "logistic" and last.n_outputs_ > 1)
        )
        if self.exclusive:
            self.labels = tuple(map(str, model.classes_))

    def forward(self, inputs: Any) -> Any:
        result = self.model.predict_proba(self._bound(inputs))
        if not isinstance(result, list):
            return result
        if not all(set(classes) <= {0, 1} for classes in self.model.classes_):
            raise ModelError("A classifier with several targets needs labels of 0 and 1 for each of them.")
        parts = zip(result, self.model.classes_, strict=True)
        return np.column_stack([part @ (classes == 1) for part, classes in parts])

    def _bound(self, inputs: Any) -> Any:
        """A table's columns in the order of the fit, or its texts for a model that reads texts."""
        if (present := column_names(inputs)) is None:
            return inputs
        if (fitted := getattr(self.model, "feature_names_in_", None)) is not None:
            # A column transformer picks its own columns, and does without those that it drops.
            picks = hasattr(_first_step(self.model), "transformers_")
            wanted = [name for name in fitted if name in present or not picks]
            return inputs if present == wanted and not isinstance(inputs, Mapping) else select(inputs, wanted)
        first = _first_step(self.model)
        reads_texts = hasattr(first, "build_analyzer") or type(first).__module__ == "unswayed.text.eraser"
        return only_column(inputs) if reads_texts else inputs


def _first_step(model: Any) -> Any:
    if hasattr(model, "best_estimator_"):
        return _first_step(model.best_estimator_)
    parts = getattr(model, "steps", None) or getattr(model, "transformer_list", None)
    return _first_step(parts[0][1]) if parts else model


class LinearTextAdapter(Adapter):
    exclusive = True

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.labels = tuple(map(str, model.classes))

    def forward(self, inputs: Any) -> Any:
        return self.model.predict_proba(list(inputs) if column_names(inputs) is None else only_column(inputs))
