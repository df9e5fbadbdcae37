from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from tests.unlearning.corpus import corpus, grammar
from unswayed.errors import DataError, ModelError
from unswayed.text.certificate import certify_notes
from unswayed.text.features import BlackBox, Features
from unswayed.text.pipelines import as_linear, with_weights


def hashing(**options):
    return HashingVectorizer(n_features=256, **options)


def union(first, second, weights=None):
    return make_union(first, second).set_params(transformer_weights=weights)


STEPS = {
    "count": (Features, lambda: [CountVectorizer(ngram_range=(1, 2), min_df=2)]),
    "binary": (
        Features,
        lambda: [CountVectorizer(binary=True, stop_words="english"), TfidfTransformer(norm="l1")],
    ),
    "tfidf": (Features, lambda: [TfidfVectorizer(sublinear_tf=True, analyzer="char", ngram_range=(2, 3))]),
    "float32": (Features, lambda: [TfidfVectorizer(dtype=np.float32)]),
    "no idf": (Features, lambda: [TfidfVectorizer(use_idf=False, norm=None)]),
    "hashing": (Features, lambda: [hashing(), "passthrough"]),
    "binary hashing": (Features, lambda: [hashing(binary=True)]),
    "hashing, idf": (Features, lambda: [hashing(), TfidfTransformer()]),
    "union": (
        Features,
        lambda: [union(TfidfVectorizer(), hashing(analyzer="char_wb"), {"tfidfvectorizer": 2})],
    ),
    "union, idf": (Features, lambda: [union(CountVectorizer(), hashing(norm=None)), TfidfTransformer()]),
    "union, norm": (
        Features,
        lambda: [union(CountVectorizer(), hashing(norm=None), {"countvectorizer": 3}), Normalizer()],
    ),
    "norm twice": (BlackBox, lambda: [union(TfidfVectorizer(), hashing()), Normalizer()]),
    "log after norm": (
        BlackBox,
        lambda: [hashing(alternate_sign=False), TfidfTransformer(sublinear_tf=True)],
    ),
    "svd": (BlackBox, lambda: [TfidfVectorizer(), TruncatedSVD(20, random_state=0)]),
}
CLASSIFIERS = {
    "logistic": LogisticRegression,
    "no intercept": lambda: LogisticRegression(fit_intercept=False),
    "one against the rest": lambda: OneVsRestClassifier(LogisticRegression()),
    "sgd": lambda: SGDClassifier("log_loss", alpha=1e-2, random_state=0),
    "averaged": lambda: SGDClassifier(average=True, random_state=0),
    "svm": LinearSVC,
    "ridge": RidgeClassifier,
    "bayes": MultinomialNB,
}


@pytest.mark.parametrize("name", STEPS)
def test_features_match_and_bounds_hold_the_pipelines_own_answers(name):
    kind, steps = STEPS[name]
    texts, labels = corpus(80, 3)
    pipeline = make_pipeline(*steps(), LogisticRegression(max_iter=300)).fit(texts, labels)
    linear, notes = as_linear(pipeline), grammar()
    assert type(linear.features) is kind
    np.testing.assert_allclose(linear.predict_proba(texts), pipeline.predict_proba(texts), atol=1e-6)
    found = certify_notes(pipeline, texts[:3], notes)
    for row, text in enumerate(texts[:3]):
        answers = pipeline.predict_proba(
            [p.apply(note, text) for note in notes.notes() for p in notes.placements]
        )
        assert (found.lower[row] <= answers).all()
        assert (answers <= found.upper[row]).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_weights_go_out_and_back_in(name, classes):
    texts, labels = corpus(80, classes)
    pipeline = make_pipeline(TfidfVectorizer(), CLASSIFIERS[name]()).fit(
        texts, np.array(["a", "b", "c"])[labels]
    )
    linear, rng = as_linear(pipeline), np.random.default_rng(0)
    changed = replace(
        linear, weights=rng.normal(size=linear.weights.shape), bias=rng.normal(size=len(linear.bias))
    )
    copy = with_weights(pipeline, changed)
    assert copy[0].vocabulary_ is not pipeline[0].vocabulary_
    for ours, theirs in ((linear, pipeline), (changed, copy)):
        assert ours.predict(texts) == theirs.predict(texts).tolist()
        if hasattr(theirs, "predict_proba"):
            np.testing.assert_allclose(ours.predict_proba(texts), theirs.predict_proba(texts), atol=1e-12)


@pytest.mark.parametrize(
    "wrapped",
    [
        GridSearchCV(make_pipeline(TfidfVectorizer(), LogisticRegression()), {}, cv=2),
        make_pipeline(TfidfVectorizer(), GridSearchCV(LogisticRegression(), {"tol": [1e-4, 1e-2]}, cv=2)),
        make_pipeline(CountVectorizer(), make_pipeline(TfidfTransformer(), LogisticRegression())),
    ],
)
def test_searches_and_nested_pipelines_keep_their_kind(wrapped):
    texts, labels = corpus(80)
    expected = wrapped.fit(texts, labels).predict_proba(texts)
    linear = as_linear(wrapped)
    np.testing.assert_allclose(linear.predict_proba(texts), expected, atol=1e-12)
    copy = with_weights(wrapped, replace(linear, weights=-linear.weights, bias=-linear.bias))
    assert type(copy) is type(wrapped)
    np.testing.assert_allclose(copy.predict_proba(texts), 1 - expected, atol=1e-12)
    np.testing.assert_array_equal(wrapped.predict_proba(texts), expected)


def test_what_is_not_a_fitted_linear_pipeline_is_refused():
    texts, labels = corpus(40)
    for model, message in (
        (LogisticRegression(), "not a text pipeline"),
        (make_pipeline(TfidfVectorizer(), LogisticRegression()), "Fit one first"),
        (make_pipeline(TfidfVectorizer(), DecisionTreeClassifier()).fit(texts, labels), "no linear weights"),
        (
            make_pipeline(TfidfVectorizer(), SGDClassifier("modified_huber")).fit(texts, labels),
            "not a logistic",
        ),
    ):
        with pytest.raises(ModelError, match=message):
            as_linear(model)


def test_labels_are_matched_as_tables_spell_them():
    texts, labels = corpus(40)
    linear = as_linear(make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, labels))
    assert linear.class_indices([1, "0", " 1.0", True, "FALSE"]).tolist() == [1, 0, 1, 1, 0]
    with pytest.raises(DataError, match="Row 2 has the label 'maybe'"):
        linear.class_indices([0, "maybe"])
