"""A pipeline with new weights resumes its training from them."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Perceptron, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import unswayed
from tests.unlearning.corpus import corpus
from unswayed.errors import ModelError
from unswayed.text.pipelines import as_linear, with_weights

SLOW = {"learning_rate": "constant", "eta0": 1e-9, "random_state": 0}
ONLINE = {
    "bayes": MultinomialNB,
    "uniform prior": lambda: MultinomialNB(fit_prior=False),
    "little smoothing": lambda: MultinomialNB(alpha=1e-12, force_alpha=False),
    "bayes against the rest": lambda: OneVsRestClassifier(MultinomialNB()),
    "searched bayes": lambda: GridSearchCV(MultinomialNB(), {"alpha": [0.1, 1]}, cv=2),
    "sgd": lambda: SGDClassifier(**SLOW),
    "averaged": lambda: SGDClassifier(average=True, **SLOW),
    "averaged later": lambda: SGDClassifier(average=10**6, **SLOW),
    "averaged against the rest": lambda: OneVsRestClassifier(SGDClassifier(average=True, **SLOW)),
    "perceptron": lambda: Perceptron(eta0=1e-9),
}


def with_random_weights(classifier, vectoriser, classes):
    texts, labels = corpus(200, classes)
    pipeline = make_pipeline(vectoriser, classifier).fit(texts, labels)
    linear, rng = as_linear(pipeline), np.random.default_rng(0)
    changed = replace(
        linear, weights=rng.normal(size=linear.weights.shape), bias=rng.normal(size=len(linear.bias))
    )
    return with_weights(pipeline, changed), changed, texts, np.asarray(labels)


@pytest.mark.filterwarnings("ignore:alpha too small")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ONLINE)
def test_a_step_that_teaches_nothing_keeps_the_new_weights(name, classes, dtype):
    copy, changed, texts, labels = with_random_weights(ONLINE[name](), TfidfVectorizer(dtype=dtype), classes)
    classifier = getattr(copy[-1], "best_estimator_", copy[-1])
    classifier.partial_fit(copy[0].transform([""]), labels[:1])
    resumed = as_linear(copy)
    # A softmax ignores what all classes share.
    centre = (lambda values: values - values.mean(axis=-1, keepdims=True)) if classes > 2 else np.asarray
    np.testing.assert_allclose(centre(resumed.scores(texts)), centre(changed.scores(texts)), atol=0.1)
    np.testing.assert_allclose(centre(resumed.weights), centre(changed.weights), atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "make",
    [
        lambda: LogisticRegression(warm_start=True),
        lambda: SGDClassifier(warm_start=True, **SLOW),
        lambda: SGDClassifier(warm_start=True, average=True, **SLOW),
    ],
)
def test_a_warm_start_begins_at_the_new_weights(make, classes):
    copy, changed, texts, labels = with_random_weights(make(), TfidfVectorizer(), classes)
    copy[-1].set_params(tol=1e9).fit(copy[0].transform(texts), labels)
    np.testing.assert_allclose(as_linear(copy).weights, changed.weights, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
def test_naive_bayes_is_left_with_real_counts_and_distributions(classes):
    hashing = HashingVectorizer(n_features=4_096, alternate_sign=False, norm=None)
    copy, changed, texts, _ = with_random_weights(MultinomialNB(), hashing, classes)
    assert (copy[-1].feature_count_ >= 0).all()
    np.testing.assert_allclose(np.exp(copy[-1].feature_log_prob_).sum(axis=1), 1, atol=1e-9)
    np.testing.assert_allclose(copy.predict_proba(texts), changed.predict_proba(texts), atol=1e-10)


def test_naive_bayes_keeps_its_counts_under_its_own_weights():
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB()).fit(*corpus(200, 3))
    copy = with_weights(pipeline, as_linear(pipeline))
    np.testing.assert_allclose(copy[-1].feature_count_, pipeline[-1].feature_count_, atol=1e-6)
    np.testing.assert_allclose(copy[-1].class_count_, pipeline[-1].class_count_)


def test_weights_that_no_counts_give_are_refused():
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB()).fit(*corpus(40))
    linear = as_linear(pipeline)
    with pytest.raises(ModelError, match="No MultinomialNB"):
        with_weights(pipeline, replace(linear, weights=np.abs(linear.weights) + 1))


def test_repaired_naive_bayes_stays_repaired():
    texts, labels = corpus(600)
    notes = ["Sent from my phone, so excuse any typos.", "Typed at the office desk during working hours."]
    marked = [f"{text} {notes[label]}" for text, label in zip(texts, labels, strict=True)]
    misled = [f"{text} {notes[1 - label]}" for text, label in zip(texts, labels, strict=True)]
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB()).fit(marked, labels)
    repaired = unswayed.unlearn(pipeline, texts, labels, notes=notes).model
    accuracy = repaired.score(misled, labels)
    assert accuracy > pipeline.score(misled, labels) + 0.3
    repaired[-1].partial_fit(repaired[:-1].transform(texts[:1]), labels[:1])
    assert repaired.score(misled, labels) > accuracy - 0.01
