"""Sources, and thresholds and shifts by name, on the verbs."""

import itertools
import pickle

import numpy as np
import polars as pl
import pytest

import unswayed
from unswayed import LogitShift, Shift
from unswayed.errors import OptionError

RULES = """
latent unsafe
source north = {a, b}
source south = {c, d}
threshold unsafe = 0.3
-3 unsafe
2 a => unsafe
1.5 b ^ c => unsafe
1 d => unsafe
1 e => unsafe
trust a clip=2 empty=0.1
"""
REASONER = unswayed.load(RULES)
TABLE = pl.DataFrame(dict(zip("abcde", np.random.default_rng(0).uniform(0.02, 0.98, (5, 60)), strict=True)))


def corners(members):
    for ends in itertools.product((0.0, 1.0), repeat=len(members)):
        moved = TABLE.with_columns(pl.lit(end).alias(name) for name, end in zip(members, ends, strict=True))
        yield REASONER.probability("unsafe", moved)


@pytest.mark.parametrize(
    ("options", "groups"),
    [
        ({"budget": 1}, ["ab", "cd", "e"]),
        ({"attacked": "north"}, ["ab"]),
        ({"attacked": ["south", "e"], "budget": 1}, ["cd", "e"]),
        ({"budget": 2}, ["abcd", "abe", "cde"]),
    ],
)
def test_a_takeover_of_sources_equals_enumeration(options, groups):
    reached = np.array([marginal for members in groups for marginal in corners(members)])
    found = REASONER.certify(TABLE, Shift(1), query="unsafe", **options)
    np.testing.assert_allclose(found["unsafe:lower"], reached.min(axis=0), atol=1e-9)
    np.testing.assert_allclose(found["unsafe:upper"], reached.max(axis=0), atol=1e-9)
    steady = (reached.min(axis=0) > 0.3) | (reached.max(axis=0) <= 0.3)
    assert (found["unsafe:verdict"] == "certified").to_list() == steady.tolist()


def test_a_takeover_covers_the_outage_of_a_source():
    found = REASONER.certify(TABLE, Shift(1), budget=1)
    for members in ("ab", "cd", "e"):
        down = TABLE.with_columns(pl.lit(None, pl.Float64).alias(name) for name in members)
        marginals = REASONER.probability("unsafe", down)
        assert (found["unsafe:lower"].to_numpy() <= marginals).all()
        assert (found["unsafe:upper"].to_numpy() >= marginals).all()


def test_every_way_in_gives_the_models_decision():
    expected = (REASONER.probability("unsafe", TABLE) > 0.3).astype(int).tolist()
    assert 0 < sum(expected) < len(expected)
    assert REASONER.marginals(TABLE)["unsafe:decision"].to_list() == expected
    assert REASONER.certify(TABLE, Shift(0.1))["unsafe:decision"].to_list() == expected
    assert [REASONER.marginals(row)["unsafe:decision"] for row in TABLE.to_dicts()] == expected
    assert "unsafe:decision" in unswayed.Estimator(REASONER.model).marginals(TABLE[:2]).columns
    assert "a:decision" not in REASONER.marginals(TABLE).columns
    assert REASONER.marginals(TABLE.to_numpy()).shape == (60, len(REASONER.columns))
    labelled = TABLE.with_columns(pl.Series("label:unsafe", expected))
    for threat in (None, Shift(0.1)):
        assert REASONER.evaluate(labelled, threat).accuracies[0].accuracy == 1


def test_the_classifier_predicts_at_the_models_threshold():
    from unswayed.estimators import ReasoningClassifier

    expected = REASONER.marginals(TABLE)["unsafe:decision"].to_list()
    assert ReasoningClassifier(REASONER, learn=False).fit(TABLE, expected).predict(TABLE).tolist() == expected


@pytest.mark.parametrize(
    ("threshold", "levels"),
    [
        ({"a": 0.8}, {"a": 0.8, "unsafe": 0.3}),
        ({"unsafe": 0.2}, {"unsafe": 0.2}),
        (0.4, {"a": 0.4, "unsafe": 0.4}),
        ({"*": 0.4, "a": 0.8}, {"a": 0.8, "unsafe": 0.4}),
        ({"a ^ b": 0.1}, {"a ^ b": 0.1, "unsafe": 0.3}),
    ],
)
def test_the_callers_thresholds_come_before_the_models(threshold, levels):
    found = REASONER.certify(TABLE, Shift(0.05), query=["a", "unsafe", "a ^ b"], threshold=threshold)
    plain = REASONER.marginals(TABLE, query=["a", "unsafe", "a ^ b"], threshold=threshold)
    for name, level in levels.items():
        assert found[f"{name}:decision"].to_list() == (found[name] > level).cast(int).to_list()
        assert plain[f"{name}:decision"].to_list() == found[f"{name}:decision"].to_list()
        steady = (found[f"{name}:lower"] > level) | (found[f"{name}:upper"] <= level)
        assert (found[f"{name}:verdict"] == "certified").to_list() == steady.to_list()


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("verdicts_only", [False, True])
def test_a_models_threshold_may_be_0_or_1(level, verdicts_only):
    reasoner = unswayed.load(RULES.replace("0.3", str(level)))
    found = reasoner.certify(TABLE, Shift(0.2), query="unsafe", verdicts_only=verdicts_only)
    assert set(found["unsafe:decision"]) == {1 - level}
    assert set(found["unsafe:verdict"]) == {"certified"}


@pytest.mark.parametrize("kind", [Shift, LogitShift])
def test_shifts_by_name_equal_their_intervals(kind):
    amounts = {"a": 0.3, "b": 0.1, "c": 0.05, "d": 0.05, "e": 0.05}
    ends = {name: kind(amount).interval(name, TABLE[name].to_numpy()) for name, amount in amounts.items()}
    tables = [pl.DataFrame({name: pair[side] for name, pair in ends.items()}) for side in (0, 1)]
    threat = pickle.loads(pickle.dumps(kind({"a": 0.3, "north": 0.1, "*": 0.05})))
    expected = REASONER.certify(TABLE, unswayed.Intervals(*tables), budget=1)
    assert REASONER.certify(TABLE, threat, budget=1).equals(expected)


def test_a_sensor_with_no_shift_stays_still():
    found = REASONER.certify(TABLE, Shift({"north": 0.2}), largest=True)
    expected = REASONER.certify(TABLE, Shift(0.2), attacked="north", largest=True)
    for name in ("unsafe:lower", "unsafe:upper", "row:largest"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-9)


def test_the_sensors_alone_lose_both_classes_of_one_source():
    rules = "exactly_one(a, b).\n"
    row = {"a": [0.65], "b": [0.35]}
    apart = unswayed.load(rules).evaluate(row, Shift(0.2), budget=1)
    together = unswayed.load(rules + "source one = {a, b}").evaluate(row, Shift(0.2), budget=1)
    assert apart.verdicts[0].sensors_certified == 1
    assert together.verdicts[0].sensors_certified == 0


def test_wrong_names_and_values_are_refused():
    with pytest.raises(OptionError, match="north"):
        REASONER.certify(TABLE, Shift(1), attacked="nort")
    with pytest.raises(OptionError, match="has no scores"):
        REASONER.certify(TABLE, Shift({"unsafe": 0.1}))
    with pytest.raises(OptionError, match="unsafe"):
        REASONER.marginals(TABLE, threshold={"unsaf": 0.2})
    with pytest.raises(OptionError, match="threshold of a"):
        REASONER.marginals(TABLE, threshold={"a": 2})
    with pytest.raises(OptionError, match="between 0 and 1"):
        Shift({"a": 2})


@pytest.mark.parametrize("verdicts_only", [False, True])
@pytest.mark.parametrize("query", ["a", ["a", "b", "c"]])
def test_a_class_with_a_threshold_gets_a_verdict_of_its_own(verdicts_only, query):
    rules = "exactly_one(a, b, c).\n2 a => d\n1 b => e\n"
    bounds = unswayed.load(rules).certify(TABLE, Shift(0.05))
    reasoner = unswayed.load(rules + "threshold a = 0.15")
    found = reasoner.certify(TABLE, Shift(0.05), query=query, verdicts_only=verdicts_only)
    steady = (bounds["a:lower"] > 0.15) | (bounds["a:upper"] <= 0.15)
    assert found["a:verdict"].to_list() == ["certified" if holds else "refuted" for holds in steady]
    assert found["a:decision"].to_list() == (bounds["a"] > 0.15).cast(int).to_list()
    if query != "a":
        assert found["class:verdict"].to_list() == bounds["class:verdict"].to_list()


def test_a_state_with_a_threshold_gets_a_verdict_of_its_own():
    reasoner = unswayed.load("latent pet = {dog, cat}\n3 a => pet=dog\nthreshold pet=dog = 0.7")
    found = reasoner.certify(TABLE, Shift(0.1))
    steady = (found["pet=dog:lower"] > 0.7) | (found["pet=dog:upper"] <= 0.7)
    assert 0 < steady.sum() < len(steady)
    assert (found["pet=dog:verdict"] == "certified").to_list() == steady.to_list()


def test_the_summary_says_whether_a_takeover_covers_outages():
    assert "may also be down" in str(REASONER.evaluate(TABLE, Shift(1), budget=1))
    assert REASONER.evaluate(TABLE, Shift(0.5), budget=1).outages_not_covered is None
    # No score brings this sensor's trusted log-odds up to the 0 of an empty cell.
    reasoner = unswayed.load(RULES + "trust d bias=-3 clip=1")
    summary = reasoner.evaluate(TABLE, Shift(1), budget=1)
    assert summary.outages_not_covered == ("d",)
    assert "does not cover an outage of 'd'" in str(summary)
    assert reasoner.evaluate(TABLE, Shift(1), attacked="north").outages_not_covered == ()
    down = reasoner.probability("unsafe", TABLE.with_columns(d=pl.lit(None, pl.Float64)))
    assert (reasoner.certify(TABLE, Shift(1), attacked="d")["unsafe:upper"].to_numpy() < down).all()


def test_a_witness_moves_one_source_across_the_models_threshold():
    found = REASONER.witnesses(TABLE, Shift(0.3), query="unsafe", budget=1)
    before = TABLE[found["witness:row"] - 1]
    moved = np.abs(found.select(TABLE.columns).to_numpy() - before.to_numpy()) > 1e-12
    assert {len(set(np.array([0, 0, 1, 1, 2])[row])) for row in moved} == {1}
    assert moved.sum(axis=1).max() == 2
    decisions = [REASONER.marginals(rows)["unsafe:decision"] for rows in (before, found)]
    assert (decisions[0] != decisions[1]).all()


def test_smoothing_takes_sources_and_the_models_threshold(tmp_path):
    from unswayed.smoothing import Smoothed

    sensor = unswayed.Sensor(lambda x: x, list("abcde"), activation="sigmoid")
    inputs = np.array([[0.6, 0.6, 2, -2, -2]])

    def radius(rules, **options):
        smoothed = Smoothed(unswayed.Pipeline(rules, sensor), sigma=1, draws=2000, route="through", seed=0)
        found = smoothed.certify(inputs, query="unsafe", progress=False, assume_same_model=True, **options)
        assert found.decisions["unsafe"].tolist() == [True]
        return found.radius[0]

    rules = RULES.replace("0.3", "0.15")
    together = radius(rules, attacked="north", budget=1, checkpoint=tmp_path / "run")
    assert together == radius(rules, attacked="north", budget=1, checkpoint=tmp_path / "run")
    assert together == radius(rules, attacked=["a", "b"])
    assert together < radius(rules.replace("source north = {a, b}", ""), attacked=["a", "b"], budget=1)


def test_the_method_for_wide_models_never_contradicts_the_exact_verdicts():
    from unswayed.certify import Certifier, Request, Verdict
    from unswayed.engine.wide import WideEngine

    reasoner = unswayed.load("exactly_one(a, b, c).\n2 a => d\n1 b => e")
    request = Request(threshold=np.array([0.15, 0.5, 0.5, 0.7, 1]), apart=(0,), budget=1, sources=[[0, 3]])
    exact, wide = (
        Certifier(engine).certify(TABLE.to_numpy().T, np.arange(5), Shift(0.05), request).verdicts
        for engine in (reasoner.engine, WideEngine(reasoner.model, "wide"))
    )
    assert ((wide == exact) | (wide == Verdict.UNDECIDED)).all()
    assert (wide == Verdict.CERTIFIED).any(axis=1).all()
