import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import unswayed
from tests.unlearning.corpus import corpus, grammar, mark, poisoned
from unswayed.errors import DataError, ModelError, OptionError
from unswayed.logistic import logistic_regression
from unswayed.text.eraser import Eraser
from unswayed.text.features import Block, Features
from unswayed.unlearning.linear.subspace import note_subspace


def hashed(size=1024):
    words = HashingVectorizer(ngram_range=(1, 2), n_features=size)
    characters = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=size)
    return make_pipeline(make_union(words, characters), logistic_regression(10))


PIPELINES = {
    "tfidf": lambda: None,
    "hashed": hashed,
    "counts": lambda: make_pipeline(CountVectorizer(binary=True), LogisticRegression()),
    "svm": lambda: make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC()),
    "sgd": lambda: make_pipeline(TfidfVectorizer(), SGDClassifier("log_loss", random_state=0)),
    "bayes": lambda: make_pipeline(CountVectorizer(), MultinomialNB()),
    "svd": lambda: make_pipeline(
        TfidfVectorizer(), TruncatedSVD(120, random_state=0), logistic_regression(10)
    ),
}


@pytest.fixture(scope="module")
def model():
    return poisoned()


@pytest.mark.parametrize(
    ("name", "classes", "labelled"),
    [*((name, 3, True) for name in PIPELINES), ("tfidf", 2, True), ("hashed", 2, False), ("tfidf", 3, False)],
)
@pytest.mark.parametrize("remedy", ["auto", "weights"])
def test_the_shortcut_goes_and_accuracy_stays(name, classes, labelled, remedy):
    names = np.array(["arts", "cars", "news"])
    model = poisoned(PIPELINES[name](), classes, names)
    untouched, (texts, labels) = pickle.dumps(model[-1]), corpus(400, classes, seed=2)
    result = unswayed.unlearn(
        model, texts, names[labels] if labelled else None, notes=grammar(classes), remedy=remedy, attacks=()
    )
    assert pickle.dumps(model[-1]) == untouched
    erasers = [Eraser] if remedy == "auto" else []
    assert [type(step) for step in result.model] == [*erasers, *map(type, model)]

    texts, labels = corpus(600, classes, seed=3)
    misleading, helpful = (mark(texts, (labels + shift) % classes, classes) for shift in (1, 0))
    clean = result.model.score(texts, names[labels])
    assert model.score(misleading, names[labels]) < clean - 0.25
    assert clean >= model.score(texts, names[labels]) - 0.015
    assert result.model.score(misleading, names[labels]) == pytest.approx(clean, abs=0.025)
    assert result.model.score(helpful, names[labels]) == pytest.approx(clean, abs=0.025)
    assert result.after.labelled == labelled
    assert result.before.scores.C < result.after.scores.C - 0.2


@pytest.mark.parametrize(
    "options", [{"analyzer": "word", "ngram_range": (1, 2)}, {"analyzer": "char", "ngram_range": (2, 3)}]
)
def test_the_guard_silences_every_note(options):
    notes = unswayed.Grammar.from_slots(
        [["aa bb", "cc"], ["", "dd"], ["", "ee", "ff"], ["gg", "hh"], ["ii", ""]]
    )
    features = Features((Block(HashingVectorizer(n_features=4096, norm=None, **options), norm="l2"),))
    rng = np.random.default_rng(0)
    guard, update = note_subspace(features, notes, rng), rng.normal(size=(3, 4096))
    every, projected = features.transform(list(notes.notes())), guard.project(update)
    assert np.abs(every @ update.T).max() > 1
    assert np.abs(every @ projected.T).max() < 1e-9
    np.testing.assert_allclose(guard.project(projected), projected, atol=1e-12)
    assert guard.basis.shape[1] == np.linalg.matrix_rank(every.toarray())


@pytest.mark.parametrize("classes", [2, 3])
def test_a_short_budget_is_spent_better_than_at_random(classes):
    model, notes, (texts, labels) = (
        poisoned(hashed(), classes),
        grammar(classes),
        corpus(600, classes, seed=2),
    )
    budget = 100 * classes
    result = unswayed.unlearn(model, texts, labels, notes=notes, remedy="weights", freeze=budget, holdout=0)
    assert result.frozen.sum() == budget < len(result.guard.coordinates)
    chance = np.isin(np.arange(2048), np.random.default_rng(0).permutation(result.guard.coordinates)[:budget])

    def stable(**protection):
        test = corpus(500, classes, seed=3)
        options = {"notes": notes, "original": model, "train_texts": texts, "attacks": ["sgd2/mixed"]}
        return unswayed.audit(result.model, *test, **options, **protection).worst.standing.M_stable

    assert stable() < stable(frozen=chance) < stable(frozen=result.frozen) - 0.02
    assert stable(guard=result.guard) > stable(frozen=chance)


@pytest.mark.parametrize("freeze", [0, 1, 0.01, 10**9])
def test_any_budget_is_kept(model, freeze):
    frozen = unswayed.unlearn(model, *corpus(60), notes=grammar(), freeze=freeze, holdout=0).frozen
    assert (freeze > 0) <= frozen.sum() <= (freeze if freeze >= 1 else freeze * len(frozen))


def test_columns_of_any_library_and_one_seed_give_one_result(model):
    texts, labels = corpus(80)
    kinds = (list, np.array, pl.Series, pa.array, lambda values: pd.Series(values, index=range(80, 0, -1)))
    results = [unswayed.unlearn(model, k(texts), k(labels), notes=grammar(), holdout=0) for k in kinds]
    assert len({result.model[-1].coef_.tobytes() for result in results}) == 1


def test_notes_that_the_model_cannot_see_change_little(model):
    texts, labels = corpus(200)
    result = unswayed.unlearn(model, [*texts, ""], [*labels, 0], notes=["zzzz qqqq", "!"])
    assert result.after.scores.flips == 0
    assert result.after.scores.accuracy >= result.before.scores.accuracy - 0.05


def test_weight_scaling_is_off_unless_asked_for(model):
    plain, scaled = (
        unswayed.unlearn(model, *corpus(200), notes=grammar(), **o) for o in ({}, {"scale_weights": 100})
    )
    np.testing.assert_allclose(scaled.model[-1].coef_, 100 * plain.model[-1].coef_)
    assert scaled.after.scores.log_loss > 3 * plain.after.scores.log_loss


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"texts": "one text"}, DataError, "list or one column"),
        ({"texts": ["a", None] * 10}, DataError, "Text 2 is None"),
        ({"texts": ["a", "b"], "labels": [0, 1]}, DataError, "at least 8"),
        ({"labels": [0, 1]}, DataError, "20 texts and 2 labels"),
        ({"labels": [1] * 20}, DataError, "No text has the label 0"),
        ({"notes": "a note"}, DataError, "as a list"),
        ({"freeze": 1.5}, OptionError, "whole number"),
        ({"holdout": 1}, OptionError, "share"),
        ({"scale_weights": float("nan")}, OptionError, "positive"),
        ({"attacks": ["adam/mixed"]}, OptionError, "adam0.01/mixed"),
        ({"model": "model.skops"}, ModelError, "not a text pipeline"),
    ],
)
def test_mistakes_are_explained(model, change, error, message):
    texts, labels = corpus(20)
    with pytest.raises(error, match=message):
        unswayed.unlearn(**{"model": model, "texts": texts, "labels": labels, "notes": ["note"], **change})


def test_a_result_prints_its_audits(model):
    result = unswayed.unlearn(model, *corpus(120), notes=grammar())
    row = next(line for line in str(result).splitlines() if line.startswith("F1 under misleading notes"))
    assert row.split()[-3:-1] == [f"{result.before.scores.C:.3f}", f"{result.after.scores.C:.3f}"]
    assert "sgd1/mixed" in str(result.after)
    assert len(repr(result)) < 1000
    assert "no audit" in str(unswayed.unlearn(model, *corpus(120), notes=grammar(), holdout=0))
