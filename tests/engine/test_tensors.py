import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from tests.engine.test_engine import awkward_scores, check, grid
from tests.enumeration import booleans, implies, random_model
from unswayed.engine import Engine, Limits, Status, choosing
from unswayed.engine.tensors import TensorRunner
from unswayed.errors import ModelError, TooLargeError
from unswayed.model import Model, Rule, Source, Table, Trust, Variable
from unswayed.model.formulas import Atom, Iff, Not

NO_CIRCUIT = Limits(circuit_entries=0)


def pairwise_tables(sizes, pairs, rng):
    variables = tuple(Variable(f"v{at}", tuple(map(str, range(size)))) for at, size in enumerate(sizes))
    return Model(variables, tables=tuple(Table((a, b), rng.random((sizes[a], sizes[b]))) for a, b in pairs))


def band(count, width):
    return [(a, b) for a in range(count) for b in range(a + 1, min(a + width + 1, count))]


def slicings(engine):
    return [part.slicing for part in engine._runners.tensors._parts]


@pytest.mark.parametrize("scale", [2.0, 400.0, 1e4])
def test_tensors_match_enumeration(scale):
    rng = np.random.default_rng(int(scale))
    for _ in range(40):
        model = random_model(rng, int(rng.integers(1, 10)), scale=scale, depth=int(rng.integers(1, 3)))
        engine = check(model, rng, rows=11, limits=NO_CIRCUIT)
        assert not engine.has_circuit


def test_extreme_table_entries_match_enumeration():
    rng = np.random.default_rng(1)
    entries = [5e-324, 1e-300, 1e-150, 1e-100, 1.0, 3.0, 1e150, 1.7e308]
    for trial in range(20):
        scopes = [tuple(map(int, rng.choice(6, 2, replace=False))) for _ in range(12)]
        tables = tuple(
            Table(scope, rng.choice(entries[3:6] if trial % 2 else entries, (2, 2))) for scope in scopes
        )
        check(Model(booleans(6), tables=tables), rng, rows=8, limits=NO_CIRCUIT)


@pytest.mark.parametrize("scale", [2.0, 900.0])
def test_checkpoints_and_slices_match_enumeration(monkeypatch, scale):
    monkeypatch.setattr("unswayed.engine.tensors.schedule.LARGE", 4)
    rng = np.random.default_rng(2)
    found = []
    for entries in (60, 100, 200, 400, 800) * 2:
        model = random_model(rng, 11, rules=24, hard=0.05, scale=scale)
        found += slicings(check(model, rng, rows=3, limits=Limits(0, tensor_bytes=8 * entries)))
    assert any(slicing.cases > 1 for slicing in found)
    assert any(len(slicing.sweeps) > 2 for slicing in found)


def test_unconnected_wide_parts_are_sliced_apart(monkeypatch):
    monkeypatch.setattr("unswayed.engine.tensors.schedule.LARGE", 4)
    rng = np.random.default_rng(3)
    pairs = [(first + a, first + b) for first in (0, 6) for a, b in itertools.combinations(range(6), 2)]
    engine = check(pairwise_tables([2] * 13, pairs, rng), rng, rows=3, limits=Limits(0, tensor_bytes=8 * 30))
    assert sorted(slicing.cases > 1 for slicing in slicings(engine)) == [False, True, True]


@pytest.mark.parametrize(("sizes", "width"), [((5, 7, 6, 9, 4, 8), 4), ((40, 1100, 3), 2), ((3,) * 10, 8)])
def test_matrix_products_match_einsum_and_the_lanes(sizes, width):
    rng = np.random.default_rng(4)
    model = pairwise_tables(sizes, band(len(sizes), width), rng)
    engine, columns = Engine(model, limits=NO_CIRCUIT), np.arange(sum(sizes))
    scores = rng.random((len(columns), 8))
    operands = [item for table in model.tables for item in (table.values, table.scope)]
    for axis, likelihood in enumerate(np.split(scores[:, 0], np.cumsum(sizes)[:-1])):
        operands += [likelihood, [axis]]
    joint = np.einsum(*operands, range(len(sizes)))
    expected = [np.einsum(joint, range(len(sizes)), [axis]) / joint.sum() for axis in range(len(sizes))]
    alone = engine.run(scores[:, :1], columns, columns).marginals[:, 0]
    np.testing.assert_allclose(alone, np.concatenate(expected), rtol=1e-11)
    np.testing.assert_array_equal(engine.run(scores, columns, columns).marginals[:, 0], alone)


def test_a_row_has_the_same_bits_in_any_batch_thread_or_copy():
    rng = np.random.default_rng(5)
    engine, columns = Engine(grid(6, rng), limits=NO_CIRCUIT), np.arange(36)
    scores = awkward_scores(rng, 36, 301)
    together = engine.run(scores, columns, columns, log_z=True, threads=2)
    copy = pickle.loads(pickle.dumps(engine))
    with ThreadPoolExecutor(3) as pool:
        alone = list(
            pool.map(lambda row: copy.run(scores[:, [row]], columns, columns, log_z=True), range(301))
        )
    np.testing.assert_array_equal(np.hstack([one.marginals for one in alone]), together.marginals)
    np.testing.assert_array_equal(np.hstack([one.log_z for one in alone]), together.log_z)


def test_a_few_queries_and_none_give_the_same_answers_as_all():
    rng = np.random.default_rng(6)
    engine, columns = Engine(grid(5, rng), limits=NO_CIRCUIT), np.arange(25)
    scores = rng.random((25, 3))
    everything = engine.run(scores, columns, columns, log_z=True)
    for query in (columns[:0], np.array([7]), np.array([24, 0, 24])):
        answer = engine.run(scores, columns, query, log_z=True)
        np.testing.assert_array_equal(answer.marginals, everything.marginals[query])
        np.testing.assert_array_equal(answer.log_z, everything.log_z)


def test_thousands_of_children_neither_underflow_nor_overflow():
    count, weight = 2000, 3.0
    rules = tuple(Rule(Iff(Atom(0), Atom(child + 1)), weight) for child in range(count))
    engine = Engine(Model(booleans(count + 1), rules), limits=NO_CIRCUIT)
    scores = np.random.default_rng(7).choice([1e-9, 1 - 1e-9], (count, 9))
    scores[:, 0].sort()  # so that the evidence leaves the range of floats, and comes back
    true, false = (np.log(p * np.exp(weight) + 1 - p).sum(axis=0) for p in (scores, 1 - scores))
    answer = engine.run(scores, np.arange(1, count + 1), np.array([0]), log_z=True)
    np.testing.assert_allclose(answer.marginals[0], expit(true - false), rtol=1e-9)
    np.testing.assert_allclose(answer.log_z, np.logaddexp(true, false), rtol=1e-12)


def test_scores_out_of_range_mark_their_rows_only():
    engine, columns = Engine(Model(booleans(2), (Rule(implies(0, 1)),)), limits=NO_CIRCUIT), np.arange(2)
    scores = np.array([[1.2, -0.1, np.inf, 1, 1], [0.5, 0.5, 0.5, 0, 0.3]])
    answer = engine.run(scores, columns, columns)
    assert answer.status.tolist() == [Status.INVALID] * 3 + [Status.IMPOSSIBLE, Status.OK]
    assert engine.most_probable(scores, columns)[1].tolist() == answer.status.tolist()
    assert np.isnan(answer.marginals[:, :4]).all()
    assert answer.marginals[:, 4].tolist() == [1.0, 1.0]


def test_a_contradiction_is_found_without_a_circuit():
    formulas = [implies(3, 4), Iff(Atom(0), Atom(1)), Iff(Atom(1), Atom(2)), Iff(Atom(2), Not(Atom(0)))]
    rules = tuple(Rule(f, None, Source("m.mln", line, "rule")) for line, f in enumerate(formulas, 1))
    with pytest.raises(ModelError) as refusal:
        Engine(Model(booleans(5), rules), limits=NO_CIRCUIT)
    assert [line for line in range(1, 5) if f"line {line}" in str(refusal.value)] == [2, 3, 4]


def test_gradients_without_a_circuit_are_refused():
    engine, columns = Engine(grid(2, np.random.default_rng(8)), limits=NO_CIRCUIT), np.arange(4)
    with pytest.raises(TooLargeError, match="Gradients"):
        engine.gradient(np.full((4, 1), 0.5), columns, columns, np.ones((4, 1)))


def test_the_circuit_of_a_middling_model_is_built_once_and_only_for_batches(monkeypatch):
    monkeypatch.setattr(choosing, "_CHEAP_TABLES", 0)
    built = []
    circuit_runner = choosing.CircuitRunner
    monkeypatch.setattr(choosing, "CircuitRunner", lambda *parts: built.append(1) or circuit_runner(*parts))
    rng = np.random.default_rng(9)
    engine, columns = Engine(grid(5, rng)), np.arange(25)
    scores = rng.random((25, 2000))
    alone = engine.run(scores[:, :1], columns, columns).marginals
    assert isinstance(engine._runner(1), TensorRunner)
    assert not built
    with ThreadPoolExecutor(3) as pool:
        batches = list(pool.map(lambda _: engine.run(scores, columns, columns).marginals, range(3)))
    assert len(built) == 1
    np.testing.assert_allclose(batches[0][:, :1], alone, rtol=engine.rounding)
    assert engine.rounding < 1e-11
    # Neither the circuit nor a copy changes what a call gives, and the steady engine ignores the batch.
    copy = pickle.loads(pickle.dumps(engine))
    np.testing.assert_array_equal(copy.run(scores[:, :1], columns, columns).marginals, alone)
    steady = copy.steady().run(scores[:, :1], columns, columns).marginals
    np.testing.assert_array_equal(steady, batches[0][:, :1])


@pytest.mark.parametrize("scale", [2.0, 30.0])
def test_silencing_each_sensor_by_derivatives_matches_silencing_it_in_a_row(scale):
    rng = np.random.default_rng(10)
    for trial in range(30):
        model = random_model(rng, 10, scale=scale, group=trial % 5 == 0)
        model = replace(model, trust=(("x1", Trust(0.7, 0.2, 1.5, empty=0.1)),)) if trial % 2 else model
        engine, columns = Engine(model, limits=NO_CIRCUIT), np.arange(len(model.columns))
        world = engine.most_probable(np.empty((0, 1)), columns[:0])[0]
        scores = np.where(rng.random(world.shape) < 0.5, world, rng.random(world.shape))
        query, variables = rng.choice(columns, 3), np.arange(10)
        silenced = np.where(engine.variable_of[:, None] == variables, np.nan, scores)
        expected = Engine(model).run(silenced, columns, query).marginals
        found = engine.without_each(scores, columns, query, variables)
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-125)
        assert not found[expected == 0].any()


def test_a_long_model_keeps_its_small_tensors_within_memory(monkeypatch):
    monkeypatch.setattr("unswayed.engine.tensors.schedule._MOST_SMALL_ENTRIES", 10_000)
    rng = np.random.default_rng(11)
    model = pairwise_tables([2] * 300, band(300, 8), rng)
    engine, columns = Engine(model, limits=Limits(0, tensor_bytes=8 * 20_000)), np.arange(600)
    (slicing,) = slicings(engine)
    assert slicing.peak < slicing.scheduler.entries.sum() / 4
    scores = rng.random((600, 1))
    expected = Engine(model).run(scores, columns, columns).marginals
    np.testing.assert_allclose(engine.run(scores, columns, columns).marginals, expected, rtol=1e-11)


def test_unconnected_parts_each_have_a_share_of_the_limit_on_a_circuit():
    rng = np.random.default_rng(12)
    cliques = [
        (first + a, first + b) for first in (0, 12, 24) for a, b in itertools.combinations(range(12), 2)
    ]
    limits = Limits(circuit_entries=10_000)
    assert Engine(pairwise_tables([2] * 36, cliques, rng), limits=limits).has_circuit
    assert not Engine(
        pairwise_tables([2] * 36, [*cliques, (0, 12), (12, 24)], rng), limits=limits
    ).has_circuit
