import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.enumeration import Enumeration, booleans, implies, random_model
from unswayed.engine import Engine, Status
from unswayed.engine.sampling import CONVERGED_BELOW, UNSOLVED, Sampler, Sampling, kernels
from unswayed.errors import ModelError, OptionError
from unswayed.model import Model, Rule, Trust, parse_rules, read_model
from unswayed.model.formulas import Atom, Iff, OneOf, Or

T_95 = 2.131  # for the mean of 16 chains
FALSE_ALARM = 1e-4  # the chance that true standard errors fail a test of the largest distance


def grid(height, width, rng, strength=1.5):
    count = height * width
    edges = [(i, i + 1) for i in range(count) if (i + 1) % width] + [
        (i, i + width) for i in range(count - width)
    ]
    rules = (Rule(Iff(Atom(a), Atom(b)), rng.uniform(-strength, strength)) for a, b in edges)
    return Model(booleans(count), tuple(rules))


def compare(model, scores, **options):
    """The distance of each estimate from the exact marginal, and the estimate."""
    columns = np.arange(len(model.columns))
    found = Sampler(model, **options).run(scores, columns, columns)
    exact = Engine(model).run(scores, columns, columns)
    np.testing.assert_array_equal(found.status, exact.status)
    return np.abs(found.marginals - exact.marginals), found


def assert_no_outlier(distances, found):
    """Errors are estimated from 16 chains, so distances follow Student's t, and there are many of them."""
    most = stats.t.isf(FALSE_ALARM / (2 * distances.size), kernels.CHAINS - 1)
    assert (distances <= most * found.errors + 1e-9).all()


def assert_sampled_well(distances, found):
    assert found.errors.max() > 0
    assert (found.r_hat < CONVERGED_BELOW).all()
    assert_no_outlier(distances, found)
    assert (distances <= T_95 * found.errors + 1e-9).mean() > 0.9


def test_exp_and_log():
    for x in [0.0, -np.inf, -1e6, *-np.geomspace(1e-9, 100, 200)]:
        assert kernels.exp(x) == pytest.approx(np.exp(x), abs=1e-12)
    for most in (2, 3, 7, 1000):
        for x in np.linspace(1, most, 50):
            assert kernels.log(x, most) == pytest.approx(np.log(x), abs=1e-12)


@pytest.mark.parametrize("scale", [2.0, 1000.0])
def test_a_model_that_fits_one_block_is_exact(scale):
    rng = np.random.default_rng(0)
    for _ in range(25):
        model = random_model(rng, 7, scale=scale)
        model = replace(model, trust=(("x0", Trust(0.5, 0.3, 2.0)),))
        shape = len(model.columns), 4
        scores = np.where(
            rng.random(shape) < 0.15, rng.choice([0, 1, np.nan, 1e-300], shape), rng.random(shape)
        )
        columns = np.arange(shape[0])
        found = Sampler(model, table_size=1024).run(scores, columns, columns)
        exact = Engine(model).run(scores, columns, columns)
        np.testing.assert_allclose(found.marginals, exact.marginals, atol=1e-9)
        assert not np.nan_to_num(found.errors).any()


def test_standard_errors_cover_on_random_models_with_hard_rules():
    rng, inside, widths = np.random.default_rng(11), [], []
    for _ in range(60):
        model = random_model(rng, 11, rules=18, hard=0.15, scale=1.5)
        columns, scores = np.arange(len(model.columns)), rng.random((len(model.columns), 2))
        found = Sampler(model, table_size=2).run(scores, columns, columns)
        distances = np.abs(found.marginals - Enumeration(model).answer(scores, columns)[0])
        sampled = (found.errors > 0) & (found.r_hat < CONVERGED_BELOW)
        inside += list((distances <= T_95 * found.errors)[sampled])
        widths += list(found.errors[sampled])
    assert len(inside) > 800
    assert np.mean(inside) > 0.93
    assert max(widths) <= 0.01


def test_errors_on_a_grid_are_neither_too_small_nor_too_large():
    rng = np.random.default_rng(1)
    distances, found = compare(grid(20, 8, rng), rng.random((160, 10)), table_size=2)
    assert_sampled_well(distances, found)
    assert 0.8 < np.sqrt(np.mean((distances / found.errors) ** 2)) < 1.15


def test_equivalences_groups_and_wide_clauses_across_a_grid():
    """No move of one atom obeys these rules."""
    rng = np.random.default_rng(2)
    model = grid(8, 8, rng, 1.0)
    atoms = [Atom(int(index)) for index in rng.permutation(64)]
    hard = [
        *(Iff(a, b) for a, b in itertools.pairwise(atoms[:5])),
        OneOf(tuple(atoms[5:9])),
        OneOf(tuple(atoms[8:12])),
        Iff(atoms[12], Iff(atoms[13], atoms[14])),
        Iff(atoms[15], Or(tuple(map(Atom, range(12))))),
    ]
    model = replace(model, rules=(*model.rules, *map(Rule, hard)))
    assert_sampled_well(*compare(model, rng.uniform(0.2, 0.8, (64, 24)), table_size=4))


def test_a_deep_hierarchy_that_no_block_holds(monkeypatch):
    """Under this seed the chains of the fourth row miss a state of probability 0.0007."""
    monkeypatch.setattr("unswayed.engine.sampling.blocks._CLUSTER_TABLE", 4)
    rng = np.random.default_rng(3)
    arcs = {(child, int(rng.integers(max(child - 12, 0), child))) for child in [*range(1, 150)] * 2}
    model = Model(booleans(150), tuple(Rule(implies(*arc)) for arc in sorted(arcs)))
    scores = rng.uniform(0.3, 0.8, (150, 12))
    scores[60, 0], scores[70, 1] = 1, 0
    assert_sampled_well(*compare(model, scores, table_size=2, sampling=Sampling(seed=8)))


@pytest.mark.parametrize(("name", "rows"), [("insurance", 32), ("win95pts", 16), ("water", 6)])
def test_networks_with_zeros(data, name, rows):
    """Errors within a row move together: one row's coverage on insurance has a standard deviation of 0.07."""
    model = read_model(data / f"networks/bif/{name}.bif")
    scores = np.random.default_rng(4).uniform(0.3, 1, (len(model.columns), rows))
    assert_sampled_well(*compare(model, scores))


def test_chains_that_cannot_meet_are_reported():
    rules = tuple(Rule(Iff(Atom(a), Atom(b)), 3.0) for a, b in itertools.combinations(range(30), 2))
    nothing = np.empty(0, np.int64)
    found = Sampler(Model(booleans(30), rules), Sampling(max_sweeps=64)).run(
        np.empty((0, 1)), nothing, nothing
    )
    assert found.r_hat[0] > 2


def test_rows_with_no_answer():
    model = parse_rules("a => b.\nc => (x <=> y).\nc => (y <=> z).\nc => (z <=> !x).")
    scores = np.array([[0.5, 1, 1.2, 0.5], [0.5, 0, 0.5, 0.5], [0.5, 0.5, 0.5, 1]])
    found = Sampler(model).run(scores, np.arange(3), np.arange(3))
    assert found.status.tolist() == [Status.OK, Status.IMPOSSIBLE, Status.INVALID, UNSOLVED]
    assert np.isnan(found.marginals[:, 1:]).all()
    with pytest.raises(ModelError, match="line 2"):
        Sampler(parse_rules("a.\n!a."))
    with pytest.raises(OptionError, match="tolerance"):
        Sampling(tolerance=0)


def test_a_row_depends_on_the_seed_and_on_no_other_row():
    rng = np.random.default_rng(5)
    model, columns, scores = grid(8, 8, rng), np.arange(64), rng.random((64, 2))[:, [0, 1, 0]]
    sampler = pickle.loads(pickle.dumps(Sampler(model)))
    together = sampler.run(scores, columns, columns, threads=2).marginals
    alone = sampler.run(scores[::-1, :1], columns[::-1], columns).marginals
    assert together[:, 0].tolist() == together[:, 2].tolist() == alone[:, 0].tolist()
    assert (Sampler(model, Sampling(seed=1)).run(scores, columns, columns).marginals != together).any()


def test_the_draws_do_not_depend_on_how_a_processor_rounds_logarithms(monkeypatch):
    rng = np.random.default_rng(6)
    sampler = Sampler(grid(8, 8, rng), table_size=2)
    scores = rng.random((64, 3))
    columns = np.arange(64)
    before = sampler.run(scores, columns, columns).marginals
    log = np.log
    monkeypatch.setattr(np, "log", lambda values: np.nextafter(log(values), 0))
    np.testing.assert_allclose(sampler.run(scores, columns, columns).marginals, before, atol=1e-12)


@pytest.mark.parametrize("seed", [0, 7])
def test_a_region_that_every_chain_misses_is_found(data, seed):
    """In this spin glass a cluster is flipped in 2% of the weight, and no ordinary block can flip it."""
    model = read_model(data / "networks/uai/uai2014/Grids_12.uai")
    distances, found = compare(model, np.ones((len(model.columns), 1)), sampling=Sampling(seed=seed))
    assert found.r_hat[0] < CONVERGED_BELOW
    assert (distances <= 5 * found.errors).all()


def test_facts_and_empty_cells_count_as_they_do_in_exact_answers():
    trust = (("x0", Trust(clip=1.0)), ("x1", Trust(empty=0.2)), ("x2", Trust(empty=0.9)))
    model = replace(grid(2, 2, np.random.default_rng(7)), trust=trust)
    scores = np.array([[1.0, 0.0], [np.nan, 0.6]])
    given = np.arange(2)
    found = Sampler(model).run(scores, given, np.arange(4), facts=given[:1])
    exact = Engine(model).observing(given[:1]).run(scores, given, np.arange(4))
    np.testing.assert_allclose(found.marginals, exact.marginals, atol=1e-9)
    assert found.marginals[0] == pytest.approx([1, 0])
