import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numba
import numpy as np
import pytest
from scipy.special import expit, logit

from tests.enumeration import Enumeration, booleans, implies, random_model
from unswayed.engine import Engine, Limits, Status
from unswayed.engine.ordering import reusing_orders
from unswayed.errors import ModelError, TooLargeError
from unswayed.jit import kernel
from unswayed.model import Model, Rule, Source, Table, Trust, Variable
from unswayed.model.formulas import And, Atom, Iff, Not, OneOf, Or


def awkward_scores(rng, lines, rows):
    scores = rng.random((lines, rows))
    special = rng.choice([0.0, 1.0, np.nan, 1e-300, 1e-40, 1 - 1e-16], scores.shape)
    return np.where(rng.random(scores.shape) < np.linspace(0, 0.6, rows), special, scores)


def check(model, rng, rows=40, **options):
    engine, columns = Engine(model, **options), np.arange(len(model.columns))
    given = rng.permutation(columns)[: len(columns) - rng.integers(2)]
    scores = awkward_scores(rng, len(given), rows)
    oracle = Enumeration(model)
    marginals, log_z = oracle.answer(scores, given)
    answer = engine.run(scores, given, columns, log_z=True)
    np.testing.assert_allclose(answer.marginals, marginals, rtol=1e-9, atol=1e-140)
    np.testing.assert_allclose(answer.log_z, log_z, rtol=1e-12, atol=1e-10)
    np.testing.assert_array_equal(answer.status == Status.IMPOSSIBLE, log_z == -np.inf)
    worlds, status = engine.most_probable(scores, given)
    np.testing.assert_array_equal(status, answer.status)
    for row, logs in enumerate(oracle.logs(scores, given)):
        if status[row] == Status.OK:
            (found,) = logs[(worlds[:, row] == oracle.holds.T).all(axis=1)]
            assert found == pytest.approx(logs.max(), abs=1e-8)
    return engine


def grid(side, rng):
    edges = [(i, i + 1) for i in range(side**2) if (i + 1) % side] + [
        (i, i + side) for i in range(side**2 - side)
    ]
    return Model(booleans(side**2), tuple(Rule(Iff(Atom(a), Atom(b)), rng.uniform(-2, 2)) for a, b in edges))


@pytest.mark.parametrize("scale", [2.0, 400.0, 1e4])
def test_random_models_match_enumeration(scale):
    rng = np.random.default_rng(int(scale))
    for _ in range(60):
        check(random_model(rng, int(rng.integers(1, 10)), scale=scale, depth=int(rng.integers(1, 3))), rng)


def test_wide_formulas_match_enumeration(monkeypatch):
    monkeypatch.setattr("unswayed.engine.factors.LARGEST_RULE_TABLE", 8)
    rng = np.random.default_rng(1)
    for _ in range(40):
        check(random_model(rng, 9, rules=3, depth=2, most=5, hard=0.3), rng, rows=8)


def test_pairwise_exclusions_match_enumeration_and_compile_small():
    def exclusions(count):
        return tuple(Rule(Not(And((Atom(a), Atom(b))))) for a in range(count) for b in range(a))

    check(Model(booleans(7), (*exclusions(5), Rule(implies(1, 6), 2.0))), np.random.default_rng(3))
    assert Engine(Model(booleans(120), exclusions(120))).cost < 3000


@pytest.mark.parametrize("weight", [None, 3.0])
@pytest.mark.parametrize("connective", [Or, OneOf])
def test_wide_clauses_and_groups_compile_small(connective, weight):
    count = 500
    engine = Engine(Model(booleans(count), (Rule(connective(tuple(map(Atom, range(count)))), weight),)))
    scores, columns = np.random.default_rng(4).random((count, 1)) / count, np.arange(count)
    none, odds = np.prod(1 - scores), scores / (1 - scores)
    holds, with_atom = (1 - none, scores) if connective is Or else (none * odds.sum(), none * odds)
    loss = 0.0 if weight is None else np.exp(-weight)
    expected = (with_atom + loss * (scores - with_atom)) / (holds + loss * (1 - holds))
    np.testing.assert_allclose(engine.run(scores, columns, columns).marginals, expected, rtol=1e-9)
    assert engine.cost < 100 * count


def test_thousands_of_children_neither_underflow_nor_overflow():
    count, weight = 2000, 3.0
    engine = Engine(
        Model(booleans(count + 1), tuple(Rule(Iff(Atom(0), Atom(c + 1)), weight) for c in range(count)))
    )
    scores = np.random.default_rng(5).choice([1e-9, 1 - 1e-9], (count, 33))
    true, false = (np.log(p * np.exp(weight) + 1 - p).sum(axis=0) for p in (scores, 1 - scores))
    answer = engine.run(scores, np.arange(1, count + 1), np.array([0]), log_z=True)
    np.testing.assert_allclose(answer.marginals[0], expit(true - false), rtol=1e-9)
    np.testing.assert_allclose(answer.log_z, np.logaddexp(true, false), rtol=1e-12)


def test_evidence_that_underflows_on_both_sides_is_weighed():
    engine = Engine(Model(booleans(80), tuple(Rule(Iff(Atom(i), Atom(i + 1))) for i in range(79))))
    odds = np.repeat([1e-30, 1e30], 40)[:, None] * np.ones(33)
    odds[0] *= 3
    columns = np.arange(80)
    np.testing.assert_allclose(engine.run_odds(odds, columns, columns).marginals, 0.75, rtol=1e-12)


@pytest.mark.parametrize("limits", [Limits(), Limits(circuit_entries=0)])
def test_a_state_that_underflows_from_both_ends_of_a_chain_can_still_win(limits):
    odds = np.repeat([1e-5, 1e5, 1e-5], [120, 241, 120])[:, None] * np.ones(33)
    odds[0, 1] = 0.0
    odds[[0, -1], 2] = 0.0, np.inf
    columns = np.arange(len(odds))
    rules = tuple(Rule(Iff(Atom(i), Atom(i + 1))) for i in range(len(odds) - 1))
    answer = Engine(Model(booleans(len(odds)), rules), limits=limits).run_odds(odds, columns, columns)
    np.testing.assert_allclose(answer.marginals[:, [0, 32]], 1e5 / (1 + 1e5), rtol=1e-10)
    assert not answer.marginals[:, 1].any()
    assert answer.status[:3].tolist() == [Status.OK, Status.OK, Status.IMPOSSIBLE]


def test_rescaling_at_every_step_matches_enumeration_with_exact_zeros(monkeypatch):
    monkeypatch.setattr("unswayed.engine.elimination._SCORES_BETWEEN_RESCALINGS", 2)
    rng = np.random.default_rng(12)
    for _ in range(30):
        model = random_model(rng, 9, hard=0.5)
        engine, columns = check(model, rng), np.arange(len(model.columns))
        scores = rng.choice([0.0, 1.0, 0.3, 0.5, 0.9, np.nan], (len(columns), 40))
        expected = Enumeration(model).answer(scores, columns)[0]
        np.testing.assert_array_equal(engine.run(scores, columns, columns).marginals == 0, expected == 0)


@pytest.mark.parametrize("block_slots", [0, 1 << 15])
def test_a_row_has_the_same_bits_in_any_batch_thread_or_copy(monkeypatch, block_slots):
    monkeypatch.setattr("unswayed.engine.execution._MOST_BLOCK_SLOTS", block_slots)
    rng = np.random.default_rng(6)
    engine, columns = Engine(grid(5, rng)), np.arange(25)
    scores = awkward_scores(rng, 25, 9001)
    together = engine.run(scores, columns, columns, threads=2).marginals
    copy = pickle.loads(pickle.dumps(engine))
    with ThreadPoolExecutor(3) as pool:
        alone = pool.map(
            lambda row: copy.run(scores[:, [row]], columns, columns).marginals, range(0, 9001, 90)
        )
    np.testing.assert_array_equal(np.hstack(list(alone)), together[:, ::90])


@pytest.mark.parametrize("trust", [(), (("x0", Trust(2.0)),)])
def test_scores_out_of_range_mark_their_rows_only(trust):
    engine, columns = Engine(Model(booleans(2), (Rule(implies(0, 1)),), trust=trust)), np.arange(2)
    answer = engine.run(np.array([[1.2, -0.1, np.inf, 1, 1], [0.5, 0.5, 0.5, 0, 0.3]]), columns, columns)
    assert answer.status.tolist() == [Status.INVALID] * 3 + [Status.IMPOSSIBLE, Status.OK]
    assert np.isnan(answer.marginals[:, :4]).all()
    assert answer.marginals[:, 4].tolist() == [1.0, 1.0]


def test_trust_rescales_shifts_and_clips_log_odds():
    trust = (("x0", Trust(2.0, -1.0, 3.0)), ("x1", Trust(0.0, 0.5)))
    engine, columns = Engine(Model(booleans(2), trust=trust)), np.arange(2)
    scores = np.tile([0.0, 0.3, 1.0, np.nan], (2, 1))
    expected = expit([[-4, 2 * logit(0.3) - 1, 2, 0], [0.5, 0.5, 0.5, 0]])
    np.testing.assert_allclose(engine.run(scores, columns, columns).marginals, expected)


@pytest.mark.parametrize("scale", [2.0, 900.0])
def test_gradients_match_finite_differences(scale):
    rng = np.random.default_rng(7)
    for trial in range(15):
        model = random_model(rng, 7, scale=scale)
        model = replace(model, trust=(("x1", Trust(0.7, 0.2, 1.5)),)) if trial % 2 else model
        engine, columns = Engine(model), np.arange(len(model.columns))
        given, query = rng.permutation(columns)[1:], rng.choice(columns, 4)
        scores, weights = rng.uniform(0.05, 0.95, (len(given), 33)), rng.normal(size=(4, 33))
        gradient = engine.gradient(scores, given, query, weights)
        for line, step in enumerate(1e-6 * np.eye(len(given))[:, :, None]):
            above, below = (engine.run(scores + sign * step, given, query).marginals for sign in (1, -1))
            np.testing.assert_allclose(gradient[line], (weights * (above - below)).sum(0) / 2e-6, atol=2e-6)


def test_gradients_do_not_depend_on_the_batch(monkeypatch):
    rng = np.random.default_rng(9)
    engine, columns = Engine(grid(3, rng)), np.arange(9)
    scores, weights = rng.random((9, 700)), rng.normal(size=(9, 700))
    together = engine.gradient(scores, columns, columns, weights)
    monkeypatch.setattr("unswayed.engine.gradients._VALUES_AT_ONCE", 1)
    np.testing.assert_array_equal(engine.gradient(scores, columns, columns, weights), together)


def test_gradients_at_scores_of_0_and_1_are_the_one_sided_ones():
    engine, columns = Engine(Model(booleans(2), (Rule(implies(0, 1), 2.0),))), np.arange(2)
    scores, weights = np.array([[0.0, 1, 1, 0], [0, 0, 1, 1]]), np.array([[1.0], [2.0]]) * np.ones(4)
    nearby = engine.gradient(scores.clip(1e-9, 1 - 1e-9), columns, columns, weights)
    np.testing.assert_allclose(engine.gradient(scores, columns, columns, weights), nearby, atol=1e-5)


def test_a_contradiction_names_only_the_rules_in_conflict():
    formulas = [
        implies(3, 4),
        Iff(Atom(0), Atom(1)),
        Iff(Atom(1), Atom(2)),
        Atom(4),
        Iff(Atom(2), Not(Atom(0))),
    ]
    rules = tuple(Rule(f, None, Source("m.mln", line, "rule")) for line, f in enumerate(formulas, 1))
    with pytest.raises(ModelError) as refusal:
        Engine(Model(booleans(5), rules))
    assert [line for line in range(1, 6) if f"line {line}" in str(refusal.value)] == [2, 3, 5]


def test_a_wide_model_is_refused_with_its_width():
    with pytest.raises(TooLargeError, match=r"width \d\d"):
        Engine(grid(40, np.random.default_rng(8)))


def test_a_table_with_more_states_than_its_codes_can_number_needs_no_circuit():
    values = np.zeros((300, 300))
    values[:2, :2] = [[1, 2], [3, 4]]
    variables = tuple(Variable(f"v{index}", tuple(map(str, range(300)))) for index in range(8))
    tables = tuple(Table(pair, values) for pair in itertools.combinations(range(8), 2))
    engine = Engine(Model(variables, tables=tables))
    small = tuple(Variable(f"v{index}", ("0", "1")) for index in range(8))
    oracle = Enumeration(Model(small, tables=tuple(Table(table.scope, values[:2, :2]) for table in tables)))
    nothing = np.empty((0, 1)), np.empty(0, np.int64)
    np.testing.assert_allclose(engine.run(*nothing, np.arange(2)).marginals, oracle.answer(*nothing)[0][:2])
    assert not engine.has_circuit


def test_extreme_table_entries_match_enumeration():
    rng = np.random.default_rng(11)
    entries = [5e-324, 1e-300, 1e-150, 1.0, 3.0, 1e150, 1.7e308]
    for _ in range(20):
        scopes = [tuple(map(int, rng.choice(6, 2, replace=False))) for _ in range(12)]
        tables = tuple(Table(scope, rng.choice(entries, (2, 2))) for scope in scopes)
        check(Model(booleans(6), tables=tables), rng, rows=8)


@pytest.mark.parametrize(("weight", "copies"), [(1e9, 2000), (1e17, 1), (1e300, 3)])
def test_huge_sums_of_weights_leave_small_weights_their_say(weight, copies):
    """A saved model may hold weights beyond the limit on rules."""
    both = (Atom(0), Atom(1))
    engine = Engine(Model(booleans(2), (*[Rule(Or(both), weight)] * copies, Rule(And(both), 0.1))))
    answer = engine.run(np.empty((0, 1)), np.empty(0, np.int64), np.arange(2), log_z=True)
    np.testing.assert_allclose(answer.marginals, (1 + np.exp(0.1)) / (2 + np.exp(0.1)), rtol=1e-12)
    assert answer.log_z[0] == pytest.approx(weight * copies)


def test_a_cache_index_that_names_a_lost_class_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    def doubled(number):
        return 2 * number

    assert kernel(doubled)(2) == 4
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(pickle.dumps(numba.__version__) + b"cunswayed.engine.lanes\n_Gone\n.")
    assert kernel(doubled)(3) == 6
    assert b"_Gone" not in index.read_bytes()


def test_models_of_one_shape_share_an_order_only_while_orders_are_reused():
    def order(weight, links=((0, 1), (1, 2), (2, 3), (3, 0))):
        return Engine(Model(booleans(4), tuple(Rule(implies(*link), weight) for link in links))).plan.order

    with reusing_orders():
        first = order(1.0)
        assert order(2.0) is first
        assert order(1.0, ((0, 2), (2, 1), (1, 3), (3, 0))).separators != first.separators
    afresh = order(2.0)
    assert afresh is not first
    assert list(afresh.separators.items()) == list(first.separators.items())


def test_reused_orders_give_the_answers_of_enumeration():
    rng = np.random.default_rng(7)
    with reusing_orders():
        for weight in (0.5, -2.0):
            ring = tuple(Rule(implies(atom, (atom + 1) % 5), weight) for atom in range(5))
            check(Model(booleans(5), ring), rng)
