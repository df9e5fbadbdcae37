"""The reasoner as scikit-learn estimators, for `Pipeline`, `GridSearchCV` and `set_output`."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from unswayed.arrays import Floats
from unswayed.certify import Smoothing, Threat
from unswayed.errors import DataError, OptionError
from unswayed.files import StrPath
from unswayed.learn.fitting import fit
from unswayed.model import Model
from unswayed.names import NameIndex, listing
from unswayed.reasoner import Reasoner
from unswayed.reasoner.core import Names
from unswayed.reasoner.opening import open_model, sensor_columns

__all__ = ["ReasoningClassifier", "ReasoningTransformer"]

Rules = StrPath | Model | Reasoner


class _Reasoning(BaseEstimator):  # type: ignore[misc]
    rules: Rules
    sensors: Names
    logits: bool
    reasoner_: Reasoner

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _values(self, X: Any, *, reset: bool) -> Floats:
        values: Floats = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        return expit(values.clip(-700, 36)) if self.logits else values  # never exactly 0 or 1

    def _open(self, X: Any) -> tuple[Floats, Rules]:
        values = self._values(X, reset=True)
        rules = self._rules()
        self.reasoner_ = open_model(rules)[0]
        named = getattr(self, "feature_names_in_", None)
        if self.sensors is None and named is not None:
            self.sensors_ = tuple(named)
            self.reasoner_.read(self._table(values[:0]))
        else:
            self.sensors_ = sensor_columns(self.reasoner_, self.sensors)[0]
        if len(self.sensors_) != values.shape[1]:
            raise DataError(
                f"X has {values.shape[1]} feature(s), but there are {len(self.sensors_)} sensors: "
                f"{listing(self.sensors_)}. Give a column for each, in that order, or name the columns."
            )
        return values, rules

    def _rules(self) -> Rules:
        return self.rules

    def _table(self, values: Floats) -> dict[str, Any]:
        return dict(zip(self.sensors_, values.T, strict=True))

    def _marginals(self, values: Floats, query: tuple[str, ...]) -> Floats:
        table = self.reasoner_.marginals(self._table(values), query=query)
        return np.column_stack([table[name] for name in query])


class ReasoningTransformer(TransformerMixin, _Reasoning):  # type: ignore[misc]
    """Scores in, exact marginals out. It learns nothing; a row that breaks a hard rule is NaN.

    Args:
        rules: a path, the text of rules, a `Model` or a `Reasoner`.
        query: the atoms or formulas to return; by default, every atom.
        sensors: what X's columns are, in order. By default their own names, or else the model's sensors.
        logits: X holds log-odds, such as a `decision_function`, and not probabilities.

    >>> ReasoningTransformer("dog => animal.").fit_transform([[0.9, 0.4]]).round(2)
    array([[0.78, 0.87]])
    """

    def __init__(
        self, rules: Rules, *, query: Names = None, sensors: Names = None, logits: bool = False
    ) -> None:
        self.rules, self.query, self.sensors, self.logits = rules, query, sensors, logits

    def fit(self, X: Any, y: Any = None) -> Self:
        self._open(X)
        self.outputs_ = self.reasoner_.resolve(self.query).names
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._marginals(self._values(X, reset=False), self.outputs_)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        if input_features is not None:
            if not np.array_equal(input_features, getattr(self, "feature_names_in_", input_features)):
                raise DataError("input_features is not equal to feature_names_in_. Leave it out.")
            if len(input_features) != self.n_features_in_:
                raise DataError(f"input_features should have length equal to {self.n_features_in_}.")
        return np.array(self.outputs_, dtype=object)


class ReasoningClassifier(ClassifierMixin, _Reasoning):  # type: ignore[misc]
    """Fits the rules to labels as `unswayed.fit` does, and predicts from the exact marginals.

    `y` is one of these:
    - names of classes: members of an `exactly_one` group, or states of a variable;
    - two values, of which the greater means that the atom `target` holds;
    - numbers from 0, which count through the atoms of `target`;
    - a 0/1 matrix with a column for each atom of `target`; by default, its own column names.

    Args:
        rules, sensors, logits: as for `ReasoningTransformer`.
        target: the atom, atoms, variable or group that `y` is about, where `y` does not say. By default,
            the atoms that have no sensor.
        learn: False takes the model as it is written.
        threat, budget, keep, penalty: as for `unswayed.fit`. Under `Smoothing`, X holds votes.
        random_state: the seed of the folds.

    Attributes:
        reasoner_: the fitted reasoner, which can also certify.
        result_: the `FitResult`, with the new rule text and the held-out figures; None without `learn`.
    """

    def __init__(
        self,
        rules: Rules,
        *,
        target: Names = None,
        sensors: Names = None,
        logits: bool = False,
        learn: bool = True,
        threat: Threat | None = None,
        budget: int | None = None,
        keep: Names = None,
        penalty: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.rules, self.target, self.sensors, self.logits, self.learn = rules, target, sensors, logits, learn
        self.threat, self.budget, self.keep = threat, budget, keep
        self.penalty, self.random_state = penalty, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise DataError("A classifier requires y to be passed, but the target y is None.")
        headers, y = getattr(y, "columns", None), np.asarray(y)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.multilabel_ = type_of_target(y) == "multilabel-indicator"
        y = y if self.multilabel_ else column_or_1d(y, warn=True)
        self.classes_ = np.arange(y.shape[1]) if self.multilabel_ else np.unique(y)
        values, rules = self._open(X)
        check_consistent_length(values, y)
        if self.learn and len(y) < 2:
            raise DataError("Learning needs two rows or more, and X has 1 sample. Pass learn=False.")
        labels, label = self._atom_labels(y, headers) if self.multilabel_ else self._class_labels(y)
        self.result_ = None
        if self.learn:
            self.result_ = fit(
                rules,
                self._table(values) | labels,
                label=label,
                threat=self.threat,
                budget=self.budget,
                keep=self.keep,
                penalty=self.penalty,
                seed=self.random_state or 0,
            )
            self.reasoner_ = self.result_.reasoner
        return self

    def _unsensed(self) -> tuple[str, ...]:
        return tuple(name for name in self.reasoner_.columns if name not in self.sensors_)

    def _atom_labels(self, y: NDArray[Any], headers: Any) -> tuple[dict[str, Any], None]:
        own = None if headers is None else [str(name).removeprefix("label:") for name in headers]
        self.outputs_ = self.reasoner_.resolve(self.target or own or self._unsensed()).names
        if len(self.outputs_) != y.shape[1]:
            raise OptionError(f"y has {y.shape[1]} columns. Name an atom for each of them in `target`.")
        return {f"label:{name}": truth for name, truth in zip(self.outputs_, y.T, strict=True)}, None

    def _class_labels(self, y: NDArray[Any]) -> tuple[dict[str, Any], str | None]:
        """Also finds the model's column for each of `classes_`, or the one atom of a yes-or-no target."""
        vocabulary, codes = self.reasoner_.vocabulary, np.searchsorted(self.classes_, y)
        asked = () if self.target is None else self.reasoner_.resolve(self.target).names
        for classes in vocabulary.classes.values() if len(asked) != 1 else ():
            names = [vocabulary.columns[column] for column in classes.columns]
            if not set(names) >= set(asked):
                continue
            found = [NameIndex(classes.words).find(str(word)) for word in self.classes_]
            if None in found and y.dtype.kind in "iuf" and 0 <= y.min() <= y.max() < len(asked):
                found = [classes.words[names.index(asked[int(number)])] for number in self.classes_]
            if None not in found:
                self.outputs_ = tuple(names[classes.words.index(word)] for word in found)
                column = "label:" + ("" if classes.is_group else classes.name)
                return {column: np.array(found, object)[codes]}, column if classes.is_group else None
        self.outputs_ = asked or self._unsensed()
        if len(self.outputs_) == 1 and len(self.classes_) == 2:
            return {f"label:{self.outputs_[0]}": codes}, None
        raise OptionError(
            f"y holds {len(self.classes_)} class(es), {listing(map(str, self.classes_))}, which are not the "
            "members of one `exactly_one(...)` rule or the states of one variable. Name them in `target`."
        )

    def predict_proba(self, X: Any) -> Floats:
        """Given that the class is one of `classes_`. For a matrix `y`, each atom's own marginal."""
        check_is_fitted(self)
        values = self._values(X, reset=False)
        scores = self.threat.scores(values) if isinstance(self.threat, Smoothing) else values
        marginals = self._marginals(scores, self.outputs_)
        if len(self.outputs_) < len(self.classes_):
            marginals = np.hstack([1 - marginals, marginals])
        totals = marginals.sum(axis=1, keepdims=True)
        for row in np.flatnonzero(np.isnan(totals) if self.multilabel_ else ~(totals > 0))[:1]:
            raise DataError(
                f"Row {row} of X has scores of exactly 0 or 1 with which the hard rules allow no class. "
                "Clip the scores, or soften the rules."
            )
        return marginals if self.multilabel_ else marginals / totals

    def predict(self, X: Any) -> NDArray[Any]:
        chances = self.predict_proba(X)
        return (chances > 0.5).astype(np.int64) if self.multilabel_ else self.classes_[chances.argmax(axis=1)]
