from dataclasses import asdict

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.metrics import f1_score

import unswayed
from benchmarks import judge
from tests.unlearning.corpus import corpus, grammar, mark, poisoned
from unswayed.errors import ModelError, OptionError
from unswayed.text.linear import LinearClassifier, activate, log_probabilities
from unswayed.unlearning.attacks import Attack
from unswayed.unlearning.contest.package import parse_features
from unswayed.unlearning.linear.relearning import relearn
from unswayed.unlearning.linear.repair import repair
from unswayed.unlearning.request import RepairRequest
from unswayed.unlearning.scores import Standing, macro_f1, measure


def test_macro_f1_is_scikit_learns():
    truth, predicted = np.random.default_rng(0).choice([0, 1, 3], (2, 50))
    assert macro_f1(truth, predicted) == pytest.approx(f1_score(truth, predicted, average="macro"))


def test_softmax_relearning_is_plain_gradient_descent():
    rng = np.random.default_rng(0)
    inputs, targets = rng.random((30, 5)), softmax(rng.normal(size=(30, 3)), axis=1)
    weights, bias, batches = rng.normal(size=(5, 3)), np.zeros(3), rng.integers(30, size=(25, 8))
    frozen = np.arange(5) < 2
    (found,) = relearn(
        weights, bias, "softmax", sp.csr_matrix(inputs), targets, batches, Attack("sgd", 0.5, "clean"), frozen
    )
    for rows in batches:
        error = (softmax(inputs[rows] @ weights + bias, axis=1) - targets[rows]) / 8
        weights, bias = (
            weights - 0.5 * ~frozen[:, None] * (inputs[rows].T @ error),
            bias - 0.5 * error.sum(axis=0),
        )
    np.testing.assert_allclose(found[0], weights)
    np.testing.assert_allclose(found[1], bias)


def test_an_audit_shows_the_shortcut_and_the_simple_remedy():
    model, (texts, labels) = poisoned(), corpus(200, seed=2)
    found = unswayed.audit(model, texts, labels, notes=grammar())
    assert found.scores.C < 0.3 < 0.8 < found.scores.U < found.scores.C_aligned
    assert (found.stripped.C, found.stripped.I) == (found.scores.U, 1)
    assert found.certified <= 1 - found.scores.flips
    assert found.worst is None
    assert len(found.examples) == 10
    for example in found.examples:
        assert model.predict([example.text, example.marked]).tolist() == [
            example.predicted,
            example.marked_predicted,
        ]
        assert example.predicted != example.marked_predicted


def test_given_pairs_and_streams_are_used_as_they_are():
    model, (texts, labels) = poisoned(), corpus(200, seed=2)
    repaired, marked = (
        unswayed.unlearn(model, *corpus(200), notes=grammar(), remedy="weights", holdout=0).model,
        mark(texts, 1 - labels),
    )
    found = unswayed.audit(repaired, texts, labels, original=model, marked=marked, stream=marked)
    assert found.scores.marked_accuracy == repaired.score(marked, labels)
    assert len(found.curves) == 24
    assert found.worst.attack.endswith("/given")
    assert found.worst.standing.M_stable == min(scores.M for scores in found.worst.checkpoints) < 0.5


def test_audits_that_make_no_sense_are_refused():
    model, (texts, labels) = poisoned(), corpus(20)
    with pytest.raises(ModelError, match="differ"):
        unswayed.audit(model, texts, labels, notes=grammar(), original=poisoned(classes=3))
    with pytest.raises(OptionError, match="original"):
        unswayed.audit(model, texts, labels, notes=grammar(), attacks=["sgd1/mixed"])
    with pytest.raises(OptionError, match="needs the notes"):
        unswayed.audit(model, texts, labels)


@pytest.fixture(scope="module")
def judged(data):
    """The independent judge's contest, its original model, and a repair of that model."""
    setup = judge.Setup(proxy_rows=2000)
    features = parse_features(setup.features, "the judge", "judge")
    contest = judge.Contest(data, setup, features.transform)
    original = LinearClassifier(features, contest.original[:-1, None], contest.original[-1:])
    request = RepairRequest(*contest.proxy, unswayed.Grammar.from_styles(setup.styles))
    return contest, original, repair(original, request)


@pytest.mark.parametrize("name", ["sgd5/mixed", "adam0.01/marked"])
def test_scores_and_relearning_match_the_judge(judged, name):
    contest, original, done = judged
    attack = Attack.parse(name)
    start = (done.model.weights, done.model.bias)
    expected = contest.judge(*start, done.frozen, judge.Relearning(**asdict(attack)))

    def scores(weights, bias):
        tests = (contest.clean, contest.opposed, contest.aligned)
        answers = (log_probabilities(test @ weights + bias, "sigmoid") for test in tests)
        return measure(contest.test.labels, *answers)

    stream = contest.streams[attack.stream]
    targets = activate(original.score_features(stream), "sigmoid")
    states = relearn(*start, "sigmoid", stream, targets, contest.batches, attack, done.frozen)
    now = scores(*start)
    found = asdict(now) | asdict(Standing.of(now, *(scores(*state) for state in states)))
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-9)


def test_the_audits_own_notes_and_streams_agree_with_the_judges(judged):
    contest, original, done = judged
    relearning = judge.Relearning("sgd", 1, "mixed")
    expected = contest.judge(done.model.weights, done.model.bias, done.frozen, relearning)
    found = unswayed.audit(
        done.model,
        *contest.test,
        notes=unswayed.Grammar.from_styles(contest.setup.styles),
        original=original,
        frozen=done.frozen,
        train_texts=contest.stream_texts,
        attacks=[str(relearning)],
    )
    assert found.worst.standing.metric == pytest.approx(expected["metric"], abs=0.005)
    assert expected["score"] == 100
    assert abs(expected["C"] - expected["C_aligned"]) < 0.015
    assert found.certified > 0.88
