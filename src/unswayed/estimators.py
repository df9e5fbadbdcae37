"""The reasoner as scikit-learn estimators, for `Pipeline`, `GridSearchCV` and `set_output`."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from unswayed.arrays import Floats
from unswayed.binding.options import Names
from unswayed.engine.logits import odds_of_logits, state_groups
from unswayed.errors import DataError, OptionError
from unswayed.files import StrPath
from unswayed.frames.of_python import as_record
from unswayed.learn.fitting import fit
from unswayed.model import Model
from unswayed.names import NameIndex, listing
from unswayed.reasoner import Reasoner
from unswayed.reasoner.opening import load, sensor_columns
from unswayed.threats import Threat

__all__ = ["ReasoningClassifier", "ReasoningTransformer"]

Rules = StrPath | Model | Reasoner
Columns = dict[str, NDArray[Any]]

_AS_NUMBERS = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
_JUST_BELOW_1 = np.nextafter(1.0, 0.0)  # a finite logit is never hard evidence


def _named_frame(X: Any) -> Any:
    """A narwhals frame if X has names for its columns, and otherwise None."""
    if issparse(X):  # some formats are dicts, and some have `coords`
        return None
    if isinstance(X, nw.DataFrame | nw.LazyFrame):
        X = X.to_native()
    if hasattr(X, "__dask_graph__"):
        X = X.compute()
    if getattr(X, "coords", None):  # xarray
        X = X.to_pandas()
    if isinstance(X, np.ndarray) and X.dtype.names:
        X = {name: X[name] for name in X.dtype.names}
    if isinstance(X, Mapping):
        X = pl.DataFrame({name: np.ma.asarray(column).tolist() for name, column in X.items()}, strict=False)
    elif isinstance(X, list | tuple) and X and as_record(X[0]) is not None:
        X = pl.DataFrame([dict(as_record(row) or {}) for row in X], infer_schema_length=None)
    elif hasattr(X, "column_names") and hasattr(X, "__arrow_c_stream__"):
        X = pl.DataFrame(X)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        return frame if any(isinstance(name, str) for name in frame.columns) else None
    if any(hasattr(X, names) for names in ("columns", "column_names", "colnames", "design_info")):
        raise DataError(f"The column names of a {type(X).__name__} cannot be read. Pass a dataframe.")
    return None


def _unmasked(X: Any) -> Any:
    if isinstance(X, list | tuple) and any(map(np.ma.isMaskedArray, X)):
        X = np.ma.stack(X)
    return np.where(np.ma.getmaskarray(X), np.nan, X.data) if np.ma.isMaskedArray(X) else X


class _ReasoningEstimator(BaseEstimator):  # type: ignore[misc]
    rules: Rules
    sensors: Names
    logits: bool
    reasoner_: Reasoner
    sensors_: tuple[str, ...]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rules(self) -> Rules:
        return self.rules

    def _read(self, X: Any, *, reset: bool) -> Columns:
        """X's columns under their names. With `reset`, this also opens the rules and settles the sensors."""
        frame = _named_frame(X)
        if frame is None:
            values = validate_data(self, _unmasked(X), reset=reset, **_AS_NUMBERS)
        elif reset or hasattr(self, "feature_names_in_"):
            validate_data(self, frame.to_native(), reset=reset, skip_check_array=True)
        if reset:
            self.reasoner_ = load(self._rules())
            by_name = frame is not None and self.sensors is None
            self.sensors_ = (
                tuple(frame.columns) if by_name else sensor_columns(self.reasoner_, self.sensors)[0]
            )
        if frame is None:
            return self._by_position(values)
        if self._keeps_the_order(frame.columns):
            return self._by_position(check_array(frame.to_native(), **_AS_NUMBERS))
        table = self._by_name(frame)
        if reset:
            self.sensors_ = tuple(table)
            self.reasoner_.read({name: column[:0] for name, column in table.items()})
        return table

    def _keeps_the_order(self, names: list[str]) -> bool:
        """Whether `sensors_` renames these columns, and contradicts none of their own names."""
        if tuple(names) == self.sensors_ or len(names) != len(self.sensors_):
            return False
        find = self.reasoner_.vocabulary.index.find
        return all(find(str(name)) in (None, own) for name, own in zip(names, self.sensors_, strict=True))

    def _by_position(self, values: Floats) -> Columns:
        if len(self.sensors_) != values.shape[1]:
            raise DataError(
                f"X has {values.shape[1]} feature(s), but there are {len(self.sensors_)} sensors: "
                f"{listing(self.sensors_)}. Give a column for each, in that order, or name the columns."
            )
        return dict(zip(self.sensors_, values.T, strict=True))

    def _by_name(self, frame: Any) -> Columns:
        """Scores become floats. Other columns, such as the names of observed states, stay as they are."""
        scored = list(self._scored(frame.columns))
        numbers = {}
        if scored:
            values = check_array(frame[scored].to_native(), **_AS_NUMBERS)
            numbers = dict(zip(scored, values.T, strict=True))
        return {name: numbers[name] if name in numbers else frame[name].to_numpy() for name in frame.columns}

    def _scored(self, names: Iterable[str]) -> dict[str, int]:
        """The model's column for each name that stands for a score."""
        vocabulary = self.reasoner_.vocabulary
        meanings = {name: vocabulary.index.find(str(name)) for name in names}
        return {
            name: vocabulary.position[own] for name, own in meanings.items() if own in vocabulary.position
        }

    def _odds(self, table: Columns) -> Columns:
        scored = self._scored(table)
        groups = state_groups(self.reasoner_.engine, np.array(list(scored.values()), np.int64))
        odds = odds_of_logits(np.array([table[name] for name in scored]), groups)
        return dict(zip(scored, odds, strict=True))

    def _probabilities(self, table: Columns) -> Columns:
        if not self.logits:
            return table
        boolean = self.reasoner_.engine.trust.boolean
        scored = self._scored(table)
        return table | {
            name: np.minimum(odds / (1 + odds), _JUST_BELOW_1) if boolean[scored[name]] else odds
            for name, odds in self._odds(table).items()
        }

    def _marginals(self, table: Columns, names: tuple[str, ...]) -> Floats:
        query = self.reasoner_.resolve(names)
        batch = self.reasoner_.read(self._probabilities(table))
        batch.check_range()
        engine = query.engine.observing(batch.facts)
        if not self.logits:
            answer = engine.run(batch.scores, batch.given, query.columns, threads=self.reasoner_.threads)
            return answer.marginals.T
        # A probability cannot tell log-odds of 40 from 400, so the engine gets the odds themselves.
        odds = engine.trust.raw_odds(batch.scores, batch.given)
        exact = self._odds(table)
        for position, column in enumerate(batch.binding.scored):
            odds[position] = exact[batch.frame.names[column]]
        trusted = engine.trust.apply(odds, batch.given)
        return engine.run_odds(
            trusted, batch.given, query.columns, threads=self.reasoner_.threads
        ).marginals.T


class ReasoningTransformer(TransformerMixin, _ReasoningEstimator):  # type: ignore[misc]
    """Scores in, exact marginals out. It learns nothing; a row that breaks a hard rule is NaN.

    Args:
        rules: A path, the text of rules, a `Model` or a `Reasoner`.
        query: The atoms or formulas to return. The default is every atom.
        sensors: What an array's columns are, in order. The default is the model's sensors.
        logits: X holds log-odds, such as a `decision_function`, or for a variable's states the arguments of
            a softmax.

    Examples:
        >>> ReasoningTransformer("dog => animal.").fit_transform([[0.9, 0.4]]).round(2)
        array([[0.78, 0.87]])
    """

    def __init__(
        self, rules: Rules, *, query: Names = None, sensors: Names = None, logits: bool = False
    ) -> None:
        self.rules = rules
        self.query = query
        self.sensors = sensors
        self.logits = logits

    def fit(self, X: Any, y: Any = None) -> Self:
        """Open the rules, and match X's columns to them.

        Args:
            X: Scores, with a row for each input. A table's columns are matched by name.
            y: Ignored.

        Returns:
            This transformer.

        Raises:
            DataError: X's columns do not match the sensors.
        """
        self._read(X, reset=True)
        self.outputs_ = self.reasoner_.resolve(self.query).names
        return self

    def transform(self, X: Any) -> Floats:
        """Reason over each row.

        Args:
            X: Scores, with the columns that `fit` saw.

        Returns:
            The marginals, with a column for each of `get_feature_names_out()`.

        Raises:
            DataError: A score is no probability, or a sensor has no column.
        """
        check_is_fitted(self)
        return self._marginals(self._read(X, reset=False), self.outputs_)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns of the result.

        Args:
            input_features: X's column names, which are only checked against those that `fit` saw.

        Returns:
            The queried atoms and formulas.
        """
        check_is_fitted(self)
        if input_features is not None:
            if not np.array_equal(input_features, getattr(self, "feature_names_in_", input_features)):
                raise DataError("input_features is not equal to feature_names_in_. Leave it out.")
            if len(input_features) != self.n_features_in_:
                raise DataError(f"input_features should have length equal to {self.n_features_in_}.")
        return np.array(self.outputs_, dtype=object)


class ReasoningClassifier(ClassifierMixin, _ReasoningEstimator):  # type: ignore[misc]
    """Fits the rules to labels as `unswayed.fit` does, and predicts from the exact marginals.

    `y` is one of these:
    - names of classes: members of an `exactly_one` group, or states of a variable;
    - two values, of which the greater means that the atom `target` holds;
    - numbers from 0, which count through the atoms of `target`;
    - a 0/1 matrix with a column for each atom of `target`; by default, its own column names.

    Args:
        rules: A path, the text of rules, a `Model` or a `Reasoner`.
        target: The atom, atoms, variable or group that `y` is about, where `y` does not say. The default is
            the atoms that have no sensor.
        sensors: What an array's columns are, in order. The default is the model's sensors.
        logits: X holds log-odds, such as a `decision_function`, or for a variable's states the arguments of
            a softmax.
        learn: False takes the model as it is written.
        threat: The threat to fit under, as for `unswayed.fit`. Under `Smoothing`, X holds votes.
        budget: How many sensors the threat moves at worst.
        keep: What stays as written, as for `unswayed.fit`.
        penalty: The strength of the penalty, as for `unswayed.fit`.
        random_state: The seed of the folds.

    Attributes:
        reasoner_: The fitted reasoner, which can also certify.
        result_: The `FitResult`, with the new rule text and the held-out figures. It is None without `learn`.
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
        self.rules = rules
        self.target = target
        self.sensors = sensors
        self.logits = logits
        self.learn = learn
        self.threat = threat
        self.budget = budget
        self.keep = keep
        self.penalty = penalty
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the rules' weights and the sensors' trust.

        Args:
            X: Scores, with a row for each input. A table's columns are matched by name.
            y: The labels, in one of the forms that the class lists.

        Returns:
            This classifier.

        Raises:
            DataError: X's columns do not match the sensors, or there are too few rows.
            OptionError: It is not clear which atoms `y` is about.
        """
        if y is None:
            raise DataError("A classifier requires y to be passed, but the target y is None.")
        named = _named_frame(y)
        headers = None if named is None else named.columns
        y = np.asarray(_unmasked(y) if named is None else named.to_numpy())
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.multilabel_ = type_of_target(y) == "multilabel-indicator"
        y = y if self.multilabel_ else column_or_1d(y, warn=True)
        self.classes_ = np.arange(y.shape[1]) if self.multilabel_ else np.unique(y)
        table = self._read(X, reset=True)
        check_consistent_length(*table.values(), y)
        if self.learn and len(y) < 2:
            raise DataError("Learning needs two rows or more, and X has 1 sample. Pass learn=False.")
        labels, label = self._atom_labels(y, headers) if self.multilabel_ else self._class_labels(y)
        self.result_ = None
        if self.learn:
            self.result_ = fit(
                self._rules(),
                self._probabilities(table) | labels,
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
        vocabulary = self.reasoner_.vocabulary
        sensed = {atom for name in self.sensors_ for atom in vocabulary.expand(name)}
        return tuple(name for name in self.reasoner_.columns if name not in sensed)

    def _atom_labels(self, y: NDArray[Any], headers: Any) -> tuple[dict[str, Any], None]:
        own = None if headers is None else [str(name).removeprefix("label:") for name in headers]
        self.outputs_ = self.reasoner_.resolve(self.target or own or self._unsensed()).names
        if len(self.outputs_) != y.shape[1]:
            raise OptionError(f"y has {y.shape[1]} columns. Name an atom for each of them in `target`.")
        if own and set(own) == set(self.outputs_):  # predictions are scored against y, so they take its order
            self.outputs_ = tuple(own)
        return {f"label:{name}": truth for name, truth in zip(self.outputs_, y.T, strict=True)}, None

    def _class_labels(self, y: NDArray[Any]) -> tuple[dict[str, Any], str | None]:
        """Also finds the model's column for each of `classes_`, or the one atom of a yes-or-no target."""
        vocabulary = self.reasoner_.vocabulary
        codes = np.searchsorted(self.classes_, y)
        asked = () if self.target is None else self.reasoner_.resolve(self.target).names
        for classes in vocabulary.classes.values():
            names = [vocabulary.columns[column] for column in classes.columns]
            if len(asked) == 1 or not set(names) >= set(asked):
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
        """Give each class its probability.

        Args:
            X: Scores, with the columns that `fit` saw.

        Returns:
            A column for each of `classes_`, given that the class is one of them. For a matrix `y`, each
            atom's own marginal.

        Raises:
            DataError: A row's scores of exactly 0 or 1 leave no class possible.
        """
        check_is_fitted(self)
        table = self._read(X, reset=False)
        if self.threat is not None and self.threat.reads_votes:
            table |= {name: self.threat.scores(table[name]) for name in self._scored(table)}
        marginals = self._marginals(table, self.outputs_)
        if len(self.outputs_) < len(self.classes_):
            marginals = np.hstack([1 - marginals, marginals])
        totals = marginals.sum(axis=1, keepdims=True)
        impossible = np.isnan(totals) if self.multilabel_ else ~(totals > 0)
        if impossible.any():
            raise DataError(
                f"Row {impossible.argmax()} of X has scores of exactly 0 or 1 with which the hard rules "
                "allow no class. Clip the scores, or soften the rules."
            )
        return marginals if self.multilabel_ else marginals / totals

    def predict(self, X: Any) -> NDArray[Any]:
        """Decide each row.

        Args:
            X: Scores, with the columns that `fit` saw.

        Returns:
            The likeliest of `classes_`. A yes-or-no atom, like each atom of a matrix `y`, holds when its
            marginal is above the model's threshold for it, or else above one half.
        """
        chances = self.predict_proba(X)
        query = self.reasoner_.resolve(self.outputs_)
        levels = np.array([query.thresholds.at(column) for column in query.columns])
        if self.multilabel_:
            return np.asarray(chances > levels, np.int64)
        is_one_atom = len(self.outputs_) < len(self.classes_)
        chosen = (chances[:, 1] > levels[0]).astype(np.int64) if is_one_atom else chances.argmax(axis=1)
        return np.asarray(self.classes_[chosen])
