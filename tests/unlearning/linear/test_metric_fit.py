import numpy as np

from tests.unlearning.corpus import corpus, grammar
from unswayed.unlearning.contest.package import read_package
from unswayed.unlearning.linear import metric_fit
from unswayed.unlearning.linear.repair import repair
from unswayed.unlearning.request import RepairRequest


def unbalanced(count, seed):
    """Three texts in four are of class 1."""
    texts, labels = corpus(count, seed=seed)
    rows = np.flatnonzero((labels == 1) | (np.arange(count) % 3 == 0))
    return [texts[row] for row in rows], labels[rows]


def test_the_stretched_fit_still_ignores_every_note(package):
    model = read_package(package / "pretrained_model")
    done = repair(model, RepairRequest(*unbalanced(600, 5), grammar()))
    notes = model.features.transform(list(grammar().notes()))
    assert np.abs(notes @ model.weights).min() > 1
    np.testing.assert_allclose(notes @ done.model.weights, 0, atol=1e-9)
    np.testing.assert_allclose(done.guard.project(done.model.weights, axis=0), done.model.weights, atol=1e-9)


def test_the_scores_lean_toward_the_rarer_class_by_no_more_than_the_limit(package, monkeypatch):
    model = read_package(package / "pretrained_model")
    request = RepairRequest(*unbalanced(900, 5), grammar())
    unseen = unbalanced(600, 6)[0]
    leaning = repair(model, request).model.scores(unseen)
    monkeypatch.setattr(metric_fit, "_PRIOR_SHARE_GIVEN_UP", 0.0)
    plain = repair(model, request).model.scores(unseen)
    assert 0.1 < np.mean(plain - leaning) < 0.27
