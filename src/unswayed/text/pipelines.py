"""Taking a fitted scikit-learn pipeline apart, and putting new weights into a copy of it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import Normalizer

from unswayed.arrays import Floats
from unswayed.errors import ModelError, UnswayedError
from unswayed.text.features import BlackBox, Block, Extractor, Features
from unswayed.text.linear import LinearClassifier, Link, log_probabilities


def as_linear(model: Any) -> LinearClassifier:
    """A `LinearClassifier` as it is, or a view of a fitted pipeline that ends in a linear classifier."""
    if isinstance(model, LinearClassifier):
        return model
    *steps, classifier = _steps(model)
    if not steps:
        raise ModelError(
            f"A {type(model).__name__} is not a text pipeline. "
            "Pass a fitted make_pipeline(vectoriser, classifier)."
        )
    weights, bias = _coefficients(classifier)
    features = _extractor(Pipeline([(str(place), step) for place, step in enumerate(steps)]), len(weights))
    if any(getattr(part, "coef_", weights).dtype == np.float32 for part in _parts(classifier)):
        features = replace(features, precision=float(np.finfo(np.float32).eps))
    classes = tuple(classifier.classes_.tolist())
    return LinearClassifier(features, weights, bias, classes, _link(classifier, weights, bias))


def with_weights(pipeline: Any, linear: LinearClassifier) -> Any:
    """A copy of the pipeline that shares nothing with it and has the weights of `linear`."""
    # Vocabularies hold only strings and integers, and a shallow copy is many times quicker.
    blocks = linear.features.blocks if isinstance(linear.features, Features) else ()
    vocabularies = [block.counter.vocabulary_ for block in blocks if not block.hashed]
    result = copy.deepcopy(pipeline, {id(vocabulary): dict(vocabulary) for vocabulary in vocabularies})
    weights, bias, parts = linear.weights.T, linear.bias, _parts(_steps(result)[-1])
    for part, rows in zip(parts, np.split(np.arange(len(bias)), len(parts)), strict=True):
        if isinstance(part, MultinomialNB):
            halves = np.array([-0.5, 0.5]) if len(rows) == 1 else np.ones(len(rows))
            part.feature_log_prob_, part.class_log_prior_ = (
                halves[:, None] * weights[rows],
                halves * bias[rows],
            )
            continue
        coefficients = weights[rows].reshape(part.coef_.shape).astype(part.coef_.dtype, order="C")
        part.coef_ = type(part.coef_)(coefficients) if sp.issparse(part.coef_) else coefficients
        part.intercept_ = bias[rows].astype(coefficients.dtype)
        if getattr(part, "average", False):
            # Averaged SGD resumes from these, and would bring the old weights back.
            part._standard_coef, part._average_coef = (coefficients.squeeze().copy() for _ in range(2))
            part._standard_intercept, part._average_intercept = part.intercept_.copy(), part.intercept_.copy()
    return result


def run_on_texts(function: Callable[[list[str]], Any], texts: list[str]) -> Any:
    """Call a part of the user's pipeline, and say so if it cannot take plain texts."""
    try:
        return function(texts)
    except (ValueError, TypeError, AttributeError, LookupError) as cause:
        if isinstance(cause, UnswayedError):
            raise
        reason = str(cause).partition("\n")[0]
        raise ModelError(
            f"The pipeline fails on a list of texts ({type(cause).__name__}: {reason:.200}). It must be "
            "fitted, and take plain texts. If it takes a table, as a ColumnTransformer does, pass a pipeline "
            "of the text column's vectoriser and the classifier."
        ) from cause


def _steps(model: Any) -> list[Any]:
    """The transformers and then the classifier, which may stand inside searches and further pipelines."""
    if hasattr(model, "best_estimator_"):
        return _steps(model.best_estimator_)
    if isinstance(model, Pipeline) and model.steps:
        *first, (_, last) = model.steps
        return [*(step for _, step in first), *_steps(last)]
    return [model]


def _parts(classifier: Any) -> list[Any]:
    if isinstance(classifier, OneVsRestClassifier) and hasattr(classifier, "estimators_"):
        return list(classifier.estimators_)
    return [classifier]


def _coefficients(classifier: Any) -> tuple[Floats, Floats]:
    name = type(classifier).__name__
    if not hasattr(classifier, "classes_"):
        raise ModelError(f"The pipeline ends in a {name} that is not a fitted classifier. Fit one first.")
    if getattr(getattr(classifier, "label_binarizer_", None), "y_type_", "").startswith("multilabel"):
        raise ModelError("The classifier gives several labels for a text. Pass one pipeline for each label.")
    rows, biases = [], []
    for part in _parts(classifier):
        if type(part) is MultinomialNB:
            weights, bias = part.feature_log_prob_, part.class_log_prior_
            if len(bias) == 2:
                weights, bias = np.diff(weights, axis=0), np.diff(bias)
        elif "coef_" in vars(part) and hasattr(part, "decision_function"):
            weights = np.atleast_2d(part.coef_.toarray() if sp.issparse(part.coef_) else part.coef_)
            bias = np.broadcast_to(part.intercept_, len(weights))
        else:
            raise ModelError(
                f"A {type(part).__name__} has no linear weights to work with. End the pipeline in "
                "LogisticRegression, LinearSVC, SGDClassifier, RidgeClassifier or MultinomialNB."
            )
        rows.append(weights)
        biases.append(bias)
    return np.ascontiguousarray(np.vstack(rows).T, np.float64), np.concatenate(biases).astype(np.float64)


def _link(classifier: Any, weights: Floats, bias: Floats) -> Link:
    """Found by trial, because it depends on the solver, the loss and the version of scikit-learn."""
    links: list[Link] = ["sigmoid"] if len(bias) == 1 else ["softmax", "sigmoid"]
    if not hasattr(classifier, "predict_proba"):
        return links[0]
    columns = np.argsort(np.abs(weights).max(axis=1))[-4:]
    sizes = 1 / np.maximum(np.abs(weights[columns]).max(axis=1), 1e-6)
    probe = sp.csr_matrix((sizes, columns, np.arange(len(columns) + 1)), (len(columns), len(weights)))
    expected = classifier.predict_proba(probe)
    for link in links:
        if np.allclose(np.exp(log_probabilities(probe @ weights + bias, link)), expected, atol=1e-5):
            return link
    raise ModelError(
        f"This {type(classifier).__name__}'s probabilities are not a logistic function of its scores. "
        "Train it with the log loss, or with a loss that gives no probabilities."
    )


def _extractor(steps: Any, size: int) -> Extractor:
    return _features(steps) or BlackBox(steps.transform, size)


def _features(step: Any) -> Features | None:
    """The structure of a transformer from texts, or None where it is anything but the kinds known here."""
    if type(step) is Pipeline:
        first, *rest = [part for _, part in step.steps if part not in (None, "passthrough")] or [None]
        features = _features(first)
        for part in rest:
            features = features and _followed_by(features, part)
        return features
    if type(step) is FeatureUnion:
        blocks, precision = [], 0.0
        for name, part in step.transformer_list:
            if part == "drop":
                continue
            features = _features(part)
            if features is None or features.norm:
                return None
            weight = (step.transformer_weights or {}).get(name, 1.0)
            blocks += [replace(block, weight=block.weight * weight) for block in features.blocks]
            precision = max(precision, features.precision)
        return Features(tuple(blocks), precision=precision)
    if type(step) not in (CountVectorizer, TfidfVectorizer, HashingVectorizer):
        return None
    if step.input != "content":
        raise ModelError(f"The vectoriser reads a {step.input}. Set its input to 'content', and pass texts.")
    precision = float(np.finfo(np.float32 if step.dtype == np.float32 else np.float64).eps)
    if type(step) is HashingVectorizer:
        signed = step.alternate_sign and not step.binary
        counter = clone(step).set_params(norm=None, binary=False, alternate_sign=signed, dtype=np.float64)
        block = Block(counter, "binary" if step.binary else "count", norm=step.norm)
        return Features((block,), precision=precision)
    if not hasattr(step, "vocabulary_"):
        raise ModelError(f"The pipeline's {type(step).__name__} is not fitted. Fit the pipeline first.")
    options = {name: getattr(step, name) for name in CountVectorizer().get_params()}
    counter = CountVectorizer(**{**options, "binary": False, "dtype": np.float64})
    counter.vocabulary_ = step.vocabulary_
    features = Features((Block(counter, "binary" if step.binary else "count"),), precision=precision)
    return _weighted(features, step) if type(step) is TfidfVectorizer else features


def _followed_by(features: Features, step: Any) -> Features | None:
    if type(step) is TfidfTransformer:
        return _weighted(features, step)
    if type(step) is Normalizer and step.norm in ("l1", "l2"):
        if len(features.blocks) == 1 and features.blocks[0].weight == 1:
            return replace(features, blocks=(replace(features.blocks[0], norm=step.norm),), norm=None)
        if not any(block.norm for block in features.blocks):
            return replace(features, norm=step.norm)
    return None


def _weighted(features: Features, tfidf: Any) -> Features | None:
    """Features followed by TF-IDF. A later norm cancels an earlier one, if all between is linear."""
    single = len(features.blocks) == 1
    if features.normalised and not (single and tfidf.norm and not tfidf.sublinear_tf):
        return None
    blocks = []
    for block, span in zip(features.blocks, features.spans, strict=True):
        signed = block.hashed and block.counter.alternate_sign
        if (
            block.idf is not None
            or block.weight != 1
            or (tfidf.sublinear_tf and (signed or block.tf == "log"))
        ):
            return None
        idf = np.asarray(tfidf.idf_[span], np.float64) if tfidf.use_idf else None
        if idf is not None and idf.min() <= 0:
            return None
        tf = "log" if tfidf.sublinear_tf and block.tf == "count" else block.tf
        blocks.append(Block(block.counter, tf, idf, tfidf.norm if single else None))
    return Features(tuple(blocks), None if single else tfidf.norm, features.precision)
