"""Models that are too wide to compile, and small ones treated as if they were."""

import pickle

import numpy as np
import pytest
from scipy.special import expit

import unswayed
from tests.enumeration import Enumeration, booleans, implies, random_model
from unswayed.certify import Certifier, Request, Verdict
from unswayed.certify.perturbations import LogitMove
from unswayed.engine import Engine, Status
from unswayed.engine.wide import WideEngine
from unswayed.errors import TooLargeError
from unswayed.learn.wide import relaxed
from unswayed.model import Model, Rule

EDGES = [(i, i + 1) for i in range(1600) if i % 40 < 39] + [(i, i + 40) for i in range(1560)]
GRID = "".join(f"0.5 x{a} <=> x{b}\n" for a, b in EDGES)


@pytest.fixture(scope="module")
def grid():
    return unswayed.Reasoner(unswayed.parse_rules(GRID))


def ontology(rng, terms):
    links = {(term, int(parent)) for term in range(1, terms) for parent in rng.integers(term, size=2)}
    return Model(booleans(terms), tuple(Rule(implies(*link)) for link in sorted(links)))


@pytest.mark.parametrize("seed", range(40))
def test_marginals_and_bounds_hold_against_enumeration(seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng, int(rng.integers(3, 9)))
    given = np.arange(len(model.columns))
    scores = rng.random((len(given), 4))
    scores = np.where(rng.random(scores.shape) < 0.1, rng.choice([0, 1, np.nan], scores.shape), scores)
    scores[~Engine(model).trust.boolean] = rng.random()
    request = Request(work=rng.choice([0, 0.1]), weight_shift=rng.choice([0, 0, 0.1]))
    found = Certifier(WideEngine(model, "wide")).certify(scores, given, LogitMove(0.3), request)
    oracle = Enumeration(model)
    truth = oracle.answer(scores, given)[0]
    assert ((found.status == Status.IMPOSSIBLE) == np.isnan(truth[0])).all()
    assert not (np.abs(found.marginals - truth) > found.error + 1e-12).any()
    for _ in range(10):
        odds = np.exp(rng.choice([-0.3, 0.3], scores.shape))
        moved = oracle.answer(scores * odds / (scores * odds + (1 - scores)), given)[0]
        assert not ((moved < found.lower - 1e-12) | (moved > found.upper + 1e-12)).any()


@pytest.mark.parametrize("seed", range(6))
def test_an_ontology_agrees_with_its_exact_certificates(seed):
    rng = np.random.default_rng(seed)
    model = ontology(rng, 70)
    given = np.arange(70)
    scores = expit(rng.normal(1 - seed % 3, 3, (70, 4)))
    exact = Certifier(Engine(model)).certify(scores, given, LogitMove(0.25))
    found = Certifier(WideEngine(model, "wide")).certify(scores, given, LogitMove(0.25))
    assert (np.abs(found.marginals - exact.marginals) <= found.error + 1e-9).all()
    assert (found.lower <= exact.lower + 1e-9).all()
    assert (found.upper >= exact.upper - 1e-9).all()
    assert (np.maximum(exact.lower - found.lower, found.upper - exact.upper) <= found.gap + 1e-8).all()
    settled = found.verdicts != Verdict.UNDECIDED
    assert (found.verdicts == exact.verdicts)[settled].all()
    # With lower scores, "all false" and "mostly true" compete, and walks close in only slowly.
    assert settled.mean() > (0.95 if seed % 3 == 0 else 0.5)


def test_a_wide_model_is_certified_but_gives_no_exact_answer(grid):
    row = dict.fromkeys(grid.columns, 0.9) | {"x1": None}
    found = pickle.loads(pickle.dumps(grid)).certify(row, unswayed.Shift(0.05), query=["x0", "x0 ^ x1"])
    assert 0.5 < found["x0:lower"] < found["x0"] < found["x0:upper"]
    assert 0 < found["x0:error"] < 0.01
    assert found["x0:verdict"] == "certified"
    assert "too wide" in str(grid.evaluate(row, unswayed.Shift(0.05), query="x0"))
    assert "too wide" in repr(grid)
    for exact in (grid.marginals, grid.log_z, grid.most_probable):
        with pytest.raises(TooLargeError, match="estimate"):
            exact(row)


def test_a_witness_keeps_to_the_attacked_sensors(grid):
    row = dict.fromkeys(grid.columns, 0.5) | {"x0": 0.6}
    [witness] = grid.witnesses([row], unswayed.Shift(0.3), query="x0", attacked=["x0", "x1"], budget=1)
    assert {name for name in grid.columns if witness[name] != row[name]} == {"x0"}


def test_a_relaxed_model_is_narrow_and_keeps_most_rules(grid):
    narrow = relaxed(grid.model)
    assert Engine(narrow).width <= 8
    assert len(narrow.rules) > 1599  # which a spanning tree would have


def test_a_wide_model_is_fitted_and_keeps_its_rules(grid):
    rng = np.random.default_rng(0)
    truth = rng.random((40, 3)) < 0.5
    columns = {name: np.full(40, 0.02) for name in grid.columns}
    for at in range(3):  # these sensors always say yes, but less loudly where it is wrong
        columns[f"x{100 * at}"] = np.where(truth[:, at], 0.9999, 0.99)
        columns[f"label:x{100 * at}"] = truth[:, at].astype(int)
    result = unswayed.fit(grid, columns, penalty=1.0)
    assert len(result.reasoner.model.rules) >= len(EDGES)
    [comparison] = result.summary.comparisons
    assert comparison.after.log_loss < comparison.before.log_loss / 2
