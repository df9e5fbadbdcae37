"""A repair keeps what the model did well."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer

import unswayed
from tests.unlearning.corpus import corpus, grammar, mark, poisoned
from unswayed.logistic import logistic_regression
from unswayed.unlearning.linear import careful
from unswayed.unlearning.linear.comparing import model_balance

repair_weights = partial(unswayed.unlearn, remedy="weights")


def unbalanced(count, share, seed):
    """Texts of which about `share` are of class 1."""
    texts, labels = corpus(2 * count, seed=seed)
    kept = np.random.default_rng(seed).random(len(labels)) < np.where(labels == 1, share, 1 - share)
    return list(np.array(texts, object)[kept]), labels[kept]


def shortened(texts, words):
    return [" ".join(text.split()[:words]) for text in texts]


def tfidf():
    return make_pipeline(TfidfVectorizer(), logistic_regression(10))


@pytest.mark.parametrize("share", [0.15, 0.5, 0.85])
def test_the_operating_point_stays_whatever_the_balance_of_the_texts(share):
    texts, labels = unbalanced(1500, 0.15, seed=1)
    model = tfidf().fit(mark(texts, np.where(np.arange(len(labels)) % 10 < 7, labels, -1)), labels)
    result = repair_weights(model, *unbalanced(800, share, seed=2), notes=grammar(), attacks=())
    np.testing.assert_array_equal(result.model.predict_proba(["", "qqq"]), model.predict_proba(["", "qqq"]))

    texts, labels = corpus(4000, seed=3)
    negatives = list(np.array(texts, object)[labels == 0])
    for view in (negatives, shortened(negatives, 5)):
        assert result.model.predict(view).mean() <= model.predict(view).mean() + 0.03
    assert result.model.predict(mark(negatives, np.ones(len(negatives)))).mean() < 0.06


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_the_balance_that_a_model_expects_is_found_from_any_other(share):
    model = tfidf().fit(*unbalanced(3000, 0.2, seed=1))
    texts, labels = unbalanced(3000, share, seed=2)
    assert model_balance(model.predict_proba(texts), labels)[1] == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("make", [tfidf, lambda: make_pipeline(CountVectorizer(), MultinomialNB())])
def test_a_note_that_the_model_ignores_changes_nothing(make, labelled):
    model = make().fit(*unbalanced(300, 0.15, seed=1))
    texts, labels = corpus(1000, seed=2)
    result = repair_weights(model, texts, labels if labelled else None, notes=grammar(), attacks=())
    assert result.method == "unchanged"
    assert result.model is not model
    assert str(result).startswith("The model is unchanged")
    np.testing.assert_allclose(result.model.predict_proba(texts), model.predict_proba(texts), atol=1e-12)


def test_one_strong_note_among_many_harmless_ones_is_unlearned():
    texts, labels = corpus(600, seed=1)
    model = tfidf().fit(
        [text + " flagged" * label for text, label in zip(texts, labels, strict=True)], labels
    )
    notes = ["flagged", *(f"x{number}" for number in range(3000))]
    result = repair_weights(model, *corpus(300, seed=2), notes=notes, holdout=0)
    flagged = [f"{text} flagged" for text in texts]
    assert np.mean(model.predict(flagged) != model.predict(texts)) > 0.15
    assert np.mean(result.model.predict(flagged) != result.model.predict(texts)) < 0.05


def test_a_model_that_learned_the_absence_of_a_note_regains_accuracy():
    texts, labels = corpus(600, seed=1)
    model = tfidf().fit(mark(texts, np.where((labels == 1) & (np.arange(600) % 10 < 9), 1, -1)), labels)
    result = repair_weights(model, *corpus(500, seed=2), notes=grammar(), holdout=0)
    test = corpus(1000, seed=3)
    assert result.model.score(*test) > model.score(*test) + 0.04


def test_a_refit_that_loses_is_not_returned(monkeypatch):
    refit = careful.refit

    def spoilt(*arguments, **options):
        model = refit(*arguments, **options)
        model.weights[::2] *= -3
        return model

    monkeypatch.setattr(careful, "refit", spoilt)
    result = repair_weights(poisoned(), *corpus(600, seed=2), notes=grammar(), attacks=())
    assert result.method in ("zeroed", "projected")
    assert result.after.scores.marked_accuracy > result.before.scores.marked_accuracy + 0.25


def svd(size=12):
    return make_pipeline(TfidfVectorizer(), TruncatedSVD(size, random_state=0))


@pytest.mark.parametrize(
    "steps",
    [list(svd()), [*svd(), Normalizer()], [make_union(svd(), svd(6))]],
    ids=["plain", "normalised", "union"],
)
def test_notes_are_zeroed_inside_a_reduction_and_the_audit_is_of_that_model(steps):
    model = poisoned(make_pipeline(*steps, logistic_regression(10)))
    texts, labels = corpus(1000, seed=3)
    untouched = model.predict_proba(texts)
    result = repair_weights(model, *corpus(500, seed=2), notes=grammar(), validation=(texts, labels))
    np.testing.assert_array_equal(model.predict_proba(texts), untouched)
    clean = result.model.score(texts, labels)
    assert clean >= model.score(texts, labels) - 0.015
    assert result.model.score(mark(texts, 1 - labels), labels) == pytest.approx(clean, abs=0.02)
    assert result.after.scores.accuracy == clean
    again = unswayed.audit(
        result.model, texts, labels, notes=grammar(), original=model, attacks=["sgd1/mixed"]
    )
    assert again.scores.accuracy == clean


def test_the_audited_rows_have_no_say_in_the_choice():
    texts, labels = corpus(300, seed=3)
    model = poisoned()
    results = [
        repair_weights(model, *corpus(300, seed=2), notes=grammar(), validation=(texts, truth), attacks=())
        for truth in (labels, 1 - labels)
    ]
    np.testing.assert_array_equal(*(result.model[-1].coef_ for result in results))


class _Contrary(LogisticRegression):
    def predict(self, features):
        return 1 - super().predict(features)


def test_a_model_that_our_copy_does_not_reproduce_is_run_as_it_is():
    texts, labels = corpus(60)
    contrary = make_pipeline(TfidfVectorizer(), _Contrary()).fit(texts, labels)
    found = unswayed.audit(contrary, texts, labels, notes=grammar())
    assert found.scores.accuracy == contrary.score(texts, labels) < 0.2
    assert found.certified is None


def test_a_spam_filter_keeps_its_answers_on_short_mail(data):
    mail = pl.read_parquet(data / "text/boilerplate/spamassassin.parquet").sample(3000, seed=0, shuffle=True)
    texts = [body[:500] for body in mail["body"]]
    spam = (mail["label"] == "spam").to_numpy()
    model = tfidf().fit(texts[:1500], spam[:1500])
    result = repair_weights(
        model, texts[1500:2200], spam[1500:2200], notes=["Sent from my phone."], attacks=()
    )
    assert result.model[-1].intercept_ == model[-1].intercept_ < -1
    short = shortened(texts[2200:], 5)
    assert np.mean(result.model.predict(short) != model.predict(short)) < 0.01


def test_a_reduced_news_model_does_as_well_as_zeroing_its_columns(data):
    news = pl.read_csv(data / "text/agnews/agnews.csv").sample(4500, seed=0, shuffle=True)
    texts, labels = news["text"].to_list(), (news["label"] == 2).to_numpy().astype(int)
    styles = np.where(np.arange(2000) % 10 < 7, labels[:2000], -1)
    model = make_pipeline(*svd(50), logistic_regression(10)).fit(mark(texts[:2000], styles), labels[:2000])
    result = repair_weights(model, texts[2000:3000], labels[2000:3000], notes=grammar(), attacks=())
    model[1].components_[:, model[0].transform(grammar().notes()).indices] = 0
    test = texts[3000:], labels[3000:]
    assert result.model.score(*test) >= model.score(*test) - 0.01
