"""Any fitted scikit-learn classifier of texts, or of tables with a text column, as a `TextModel`."""

import copy
from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, clone

from unswayed.arrays import Floats, Ints
from unswayed.errors import ModelError
from unswayed.text.eraser import Eraser
from unswayed.text.linear import class_indices
from unswayed.text.pipelines import flat_steps, prepend_eraser, run_on_texts, split_eraser
from unswayed.unlearning.opaque.answers import as_logs, dense, for_and_against, indicator_matrix
from unswayed.unlearning.opaque.columns import TextColumn, column_transformers
from unswayed.unlearning.opaque.repair import plain_baselines, repair_estimator, with_head
from unswayed.unlearning.request import RepairRequest
from unswayed.unlearning.storage import save_classifier
from unswayed.unlearning.text_model import Repaired, TextModel

_PROBE = ["a text"]


class EstimatorTextModel(TextModel):
    """It runs the user's own estimator, so nothing is assumed of its insides."""

    erases_whole_input = True

    def __init__(self, source: Any, column: TextColumn | None = None) -> None:
        super().__init__(source)
        self._column = column
        self.takes_table = bool(column_transformers(source))
        self.eraser = column.eraser(source) if column else next(iter(split_eraser(source)[0]), None)

    @staticmethod
    def accepts(model: Any) -> bool:
        return isinstance(model, BaseEstimator) and hasattr(model, "predict") and hasattr(model, "classes_")

    def like(self, source: Any) -> "EstimatorTextModel":
        """Another estimator that reads the same table."""
        return EstimatorTextModel(source, self._column)

    def for_job(
        self, parts: Sequence[Any], labels: Sequence[object], text: str | int | None
    ) -> tuple[TextModel, list[list[str]]]:
        if not self.takes_table:
            return super().for_job(parts, labels, text)
        column = TextColumn.of(self.source, parts, text)
        return EstimatorTextModel(self.source, column), [column.texts(part) for part in parts]

    def _inputs(self, texts: list[str], rows: Ints) -> Any:
        if not self.takes_table:
            return texts
        return (self._column or TextColumn.of(self.source, (), None)).rows_with(texts, rows)

    @cached_property
    def _label_count(self) -> int | None:
        """The number of labels that each text gets, or None where it gets one class."""
        decided = dense(run_on_texts(self.source.predict, self._inputs(_PROBE, np.zeros(1, np.intp))))
        if decided.size == 1:
            return None
        if not all(np.isin(values, (0, 1)).all() for values in self.source.classes_ if np.ndim(values)):
            raise ModelError("The model has several outputs that are not 0 or 1. Pass one model for each.")
        return int(decided.size)

    @property
    def classes(self) -> Sequence[Hashable]:
        if self._label_count:
            return range(self._label_count)
        return tuple(np.ravel(self.source.classes_).tolist())

    def class_indices(self, labels: Sequence[object]) -> Ints:
        if self._label_count:
            return indicator_matrix(labels, self._label_count)
        return super().class_indices(labels)

    def log_probabilities(self, texts: list[str]) -> Floats:
        return self.answers(texts, np.zeros(len(texts), np.intp))

    def answers(self, texts: list[str], rows: Ints) -> Floats:
        inputs = self._inputs(texts, rows)
        decided = dense(run_on_texts(self.source.predict, inputs))
        if self._label_count:
            decisions = decided.astype(np.intp)
            certain = np.eye(2)[decisions]
        else:
            decisions = class_indices(self.classes, decided.ravel().tolist())
            certain = (decisions[:, None] == np.arange(len(self.classes))).astype(np.float64)
        chances = self._chances(inputs)
        # Margins between pairs of classes say nothing about one class.
        usable = chances is not None and chances.shape == certain.shape
        return as_logs(chances if usable and chances is not None else certain, decisions)

    def _chances(self, inputs: Any) -> Floats | None:
        if hasattr(self.source, "predict_proba"):
            given = run_on_texts(self.source.predict_proba, inputs)
            if isinstance(given, list) and self._label_count:
                pairs = zip(given, self.source.classes_, strict=True)
                given = np.column_stack([chances @ np.asarray(values, float) for chances, values in pairs])
            chances = dense(given).astype(np.float64)
            return for_and_against(chances) if self._label_count else chances
        if not hasattr(self.source, "decision_function"):
            return None
        margins = dense(run_on_texts(self.source.decision_function, inputs)).astype(np.float64)
        if self._label_count or margins.ndim == 1:
            return for_and_against(expit(margins))
        return np.asarray(softmax(margins, axis=1))

    def with_eraser(self, eraser: Eraser) -> "EstimatorTextModel":
        if self._column:
            erasing = self.like(self._column.with_eraser(self.source, eraser))
        else:
            erasing = self.like(prepend_eraser(copy.deepcopy(self.source), eraser))
        # A step that needs a series fails on the eraser's list, and must do so here.
        erasing.log_probabilities(_PROBE)
        return erasing

    def refitted(self, texts: list[str], rows: Ints, truth: Ints) -> "EstimatorTextModel":
        """The same features, which are shared and not copied, with the last step fitted afresh."""
        *front, head = flat_steps(self.source)
        values = self._inputs(texts, rows)
        for step in front:
            values = step.transform(values)
        targets = truth if self._label_count else np.ravel(self.source.classes_)[truth]
        fresh = clone(head)
        unseeded = (name for name, value in fresh.get_params().items() if value is None)
        fresh.set_params(**{name: 0 for name in unseeded if name.endswith("random_state")})
        return self.like(with_head(self.source, fresh.fit(values, targets)))

    def repair(self, request: RepairRequest) -> Repaired:
        return repair_estimator(self, request)

    def baselines(self, request: RepairRequest) -> dict[str, TextModel]:
        return plain_baselines(self, request)

    def file_names(self, suffix: str | None) -> list[str]:
        return [f"model{(suffix or '.skops').lower()}"]

    def save(self, folder: Path, suffix: str | None) -> Path:
        path = folder / self.file_names(suffix)[0]
        save_classifier(self.source, path)
        return path
