import itertools
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import unswayed
from unswayed import Intervals, LogitShift, Shift, Smoothing
from unswayed.binding.options import Options
from unswayed.errors import DataError, OptionError
from unswayed.jobs.certifying import CertifyJob


def reasoner_for(rules):
    return unswayed.Reasoner(unswayed.parse_rules(rules))


RULES = "exactly_one(dog, cat, fox).\n2 dog => barks\n1.5 cat => !barks\n-1 fox ^ barks"
PETS = reasoner_for(RULES)
NAMES = list(PETS.sensors)
SCORES = pd.DataFrame(np.random.default_rng(0).uniform(0.15, 0.85, (30, 4)), columns=NAMES)


def at_corners(amount, moving=NAMES, budget=4, reasoner=PETS, query=None):
    """Marginals of shape (corners, rows, queries)."""
    steps = itertools.product(*[(-amount, 0, amount) if name in moving else (0,) for name in NAMES])
    allowed = [step for step in steps if np.count_nonzero(step) <= budget]
    return np.array([reasoner.marginals(SCORES.to_numpy() + step, query=query) for step in allowed])


@pytest.mark.parametrize(
    ("options", "limits"),
    [({}, {}), ({"attacked": "barks"}, {"moving": ["barks"]}), ({"budget": 1}, {"budget": 1})],
)
def test_bounds_and_verdicts_match_the_corners(options, limits):
    result, corners = PETS.certify(SCORES, Shift(0.1), **options), at_corners(0.1, **limits)
    np.testing.assert_allclose(result[NAMES], PETS.marginals(SCORES))
    np.testing.assert_allclose(result[[f"{name}:lower" for name in NAMES]], corners.min(axis=0), atol=1e-9)
    np.testing.assert_allclose(result[[f"{name}:upper" for name in NAMES]], corners.max(axis=0), atol=1e-9)
    tops = corners[:, :, :3].argmax(axis=2)
    expected = np.where((tops == tops[0]).all(axis=0), "certified", "refuted").tolist()
    assert result["class:verdict"].tolist() == expected
    assert result["class:decision"].tolist() == result[NAMES[:3]].idxmax(axis=1).tolist()
    quick = PETS.certify(SCORES, Shift(0.1), query="class", verdicts_only=True, **options)
    assert quick.columns.tolist() == [*NAMES[:3], "class:decision", "class:verdict"]
    assert quick["class:verdict"].tolist() == expected


def test_a_formula_has_bounds_too():
    result = PETS.certify(SCORES, Shift(0.1), query="dog ^ !barks")
    corners = at_corners(0.1, query="dog ^ !barks")[:, :, 0]
    np.testing.assert_allclose(result["dog ^ !barks:upper"], corners.max(axis=0), atol=1e-9)


def test_weights_can_move():
    result = PETS.certify(SCORES, Shift(0), weight_shift=0.5, query="barks")
    template = RULES.replace("2 ", "{} ").replace("1.5 ", "{} ").replace("-1 ", "{} ")
    corners = itertools.product((1.5, 2.5), (1, 2), (-1.5, -0.5))
    values = [reasoner_for(template.format(*weights)).marginals(SCORES)["barks"] for weights in corners]
    np.testing.assert_allclose(result["barks:lower"], np.min(values, axis=0), atol=1e-9)
    assert "weight:1:line2" in PETS.witnesses(SCORES, Shift(0), weight_shift=0.5, bounds=True)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, dict, lambda c: pl.DataFrame(c).to_dicts()])
def test_each_kind_of_table_with_an_impossible_row(make):
    columns = {
        "id": ["a", "b"],
        "dog": [1.0, 0.5],
        "cat": [1.0, 0.45],
        "fox": [0.0, 0.1],
        "barks": [0.5, None],
    }
    for verb in (PETS.certify, PETS.witnesses):
        result, expected = verb(make(columns), LogitShift(1)), verb(pd.DataFrame(columns), LogitShift(1))
        assert type(result) is type(make(columns))
        result = result.to_pandas() if hasattr(result, "to_pandas") else pd.DataFrame(result)
        assert list(result) == list(expected)
        assert (
            result.astype(object).to_numpy(na_value=0).tolist()
            == expected.astype(object).to_numpy(na_value=0).tolist()
        )
    first = PETS.certify(pd.DataFrame(columns), LogitShift(1)).iloc[0]
    assert first.drop(["id", "row:reason"]).isna().all()


def test_witnesses_reproduce_their_values():
    scores = SCORES.assign(id=range(100, 130))
    bounds, found = PETS.certify(scores, Shift(0.1)), PETS.witnesses(scores, Shift(0.1), bounds=True)
    assert (found["id"] == found["witness:row"] + 99).all()
    assert (np.abs(found[NAMES].to_numpy() - SCORES.loc[found.index].to_numpy()) <= 0.1 + 1e-12).all()
    for index, row in PETS.marginals(found).iterrows():
        atom, kind = row["witness:atom"], row["witness:kind"]
        assert row[atom] == pytest.approx(row["witness:marginal"])
        if kind != "refutation":
            assert row[atom] == pytest.approx(bounds.loc[index, f"{atom}:{kind}"], abs=1e-9)
    refuted = (bounds[["class:verdict", "barks:verdict"]].astype(str) == "refuted").to_numpy().sum()
    assert (found["witness:kind"] == "refutation").sum() == refuted > 0


def test_a_witness_names_the_strongest_sensor_first():
    found = reasoner_for("latent c\n5 a <=> c\n0.5 b <=> c").witnesses(
        {"b": 0.5, "a": 0.55}, Shift(0.1), query="c"
    )
    assert [row["witness:sensors"] for row in found] == ["a 0.55 -> 0.45; b 0.5 -> 0.4"]


def test_intervals_from_tables():
    expected = PETS.certify(SCORES, Shift(0.1), attacked=["dog", "barks"]).select_dtypes("number")
    ends = pd.concat([(SCORES - 0.1).add_suffix(":lower"), (SCORES + 0.1).add_suffix(":upper")], axis=1)
    for threat in (Intervals(ends, ends), Intervals(SCORES[["barks", "dog"]] - 0.1, SCORES.to_numpy() + 0.1)):
        result = PETS.certify(SCORES, threat, attacked=["dog", "barks"])
        np.testing.assert_allclose(result.select_dtypes("number"), expected, atol=1e-9)
    with pytest.raises(DataError, match=r"row 1, column 'dog': .* not within its interval"):
        PETS.certify(SCORES, Intervals(SCORES + 0.01, SCORES + 0.1))
    with pytest.raises(DataError, match="has 29 rows"):
        PETS.certify(SCORES, Intervals(SCORES[1:], SCORES))


def test_observed_states_never_move():
    reasoner = reasoner_for("sensor sky = {sun, rain}\n3 sky=rain => wet")
    result = reasoner.certify({"sky": "rain", "wet": 0.5}, Shift(0.2))
    assert result["sky=rain:lower"] == pytest.approx(1)
    assert result["wet:lower"] == pytest.approx(reasoner.marginals({"sky": "rain", "wet": 0.3})["wet"])
    assert (result["sky:decision"], result["sky:verdict"]) == ("rain", "certified")
    with pytest.raises(OptionError, match="Only a sensor"):
        reasoner.certify({"sky": "rain", "wet": 0.5}, Shift(0.2), attacked="sky")


def test_ten_votes_abstain_and_say_how_many_are_needed(caplog):
    reasoner = reasoner_for("0 a")
    assert reasoner.certify({"a": 10}, Smoothing(0, 1, 10))["a:verdict"] == "abstained"
    assert "at least 11 votes" in caplog.text  # 2^-11 is the first power below 0.001 / 2
    assert reasoner.evaluate({"a": 10}, Smoothing(0, 1, 10)).votes_needed == 11
    assert reasoner.certify({"a": 11}, Smoothing(0, 1, 11))["a:verdict"] == "certified"


@pytest.mark.parametrize("votes", [0.9, 101, -1])
def test_votes_are_whole_counts(votes):
    with pytest.raises(DataError, match=r"row 2, column 'a': .* not a count of votes out of 100"):
        reasoner_for("0 a").certify({"a": [50, votes]}, Smoothing(0.5, 1, 100))


def test_the_largest_shift_and_the_curve():
    scores = {"a": [0.91, 0.29, 0.56], "label:a": [1, 0, 0]}
    reasoner = reasoner_for("0 a")
    largest = reasoner.certify(scores, Shift(0.2), largest=True)["row:largest"]
    np.testing.assert_allclose(largest, [0.41, 0.21, 0.06], rtol=2e-3)
    curve = reasoner.evaluate(scores, Shift(0.2), largest=True).curve
    assert curve.sizes[::4] == pytest.approx((0, 0.1, 0.2, 0.3, 0.4, 0.5))
    assert curve.certified[::4] == curve.sensors_certified[::4] == (3, 2, 2, 1, 1, 0)
    assert curve.right[::4] == curve.sensors_right[::4] == (2, 2, 2, 1, 1, 0)


@pytest.mark.parametrize("budget", [None, 0, 1, 2])
def test_the_sensors_alone_are_the_model_without_its_rules(budget):
    scores = SCORES.assign(label=(["dog", "cat", "fox"] * 10), **{"label:barks": [0, 1] * 15})
    ours = PETS.evaluate(scores, Shift(0.1), budget=budget)
    bare = reasoner_for("exactly_one(dog, cat, fox).\n0 barks").evaluate(scores, Shift(0.1), budget=budget)
    assert [part.sensors_certified for part in ours.verdicts] == [part.certified for part in bare.verdicts]
    assert [(part.sensors_right, part.sensors_certified) for part in ours.accuracies] == [
        (part.right, part.certified) for part in bare.accuracies
    ]
    assert len(ours.accuracies) == 2


def test_summaries_of_parts_add_up_to_the_whole():
    scores = SCORES.assign(label="dog")
    job = pickle.loads(pickle.dumps(CertifyJob(PETS, Options(largest=True), Shift(0.1))))
    assert job(scores[:7]).summary + job(scores[7:7]).summary + job(scores[7:]).summary == job(scores).summary


@pytest.mark.parametrize(
    ("threat", "options", "message"),
    [
        (0.1, {}, "not a threat"),
        (Shift(0.1), {"attacked": "bark"}, "Did you mean 'barks'"),
        (Shift(0.1), {"threshold": 1}, "strictly between"),
        (Intervals(SCORES, SCORES), {"largest": True}, "no size"),
    ],
)
def test_bad_options(threat, options, message):
    with pytest.raises(OptionError, match=message):
        PETS.certify(SCORES, threat, **options)


def test_older_pandas_builds_the_same_table(monkeypatch):
    expected = PETS.certify(SCORES.assign(id=1), Shift(0.1), reasons=True)
    monkeypatch.setattr("unswayed.frames.of_pandas.create_dataframe_from_blocks", None)
    pd.testing.assert_frame_equal(PETS.certify(SCORES.assign(id=1), Shift(0.1), reasons=True), expected)


def test_more_work_is_suggested_only_where_it_helps():
    reasoner = unswayed.Reasoner(unswayed.parse_rules("1 a => b"))
    summary = reasoner.evaluate({"a": 0.9, "b": 0.4}, Shift(0.1))
    assert "`work`" not in str(replace(summary, exact_bounds=0, largest_gap=1e-6))
    assert "`work`" in str(replace(summary, route="branching", exact_bounds=0, largest_gap=1e-6))


@pytest.mark.parametrize("name", ["id", "Image_ID"])
def test_intervals_of_other_rows_are_refused(name):
    reasoner = unswayed.Reasoner(unswayed.parse_rules("1 a"))
    scores = pl.DataFrame({name: ["001", "002"], "a": 0.5, "run_id": "x"})
    lower, upper = (pl.DataFrame({name: [1, 2], "a": a, "run_id": "y"}) for a in ([0.1, 0.4], [0.9, 0.6]))
    assert reasoner.certify(scores, Intervals(lower, upper))["a:verdict"].to_list() == [
        "refuted",
        "certified",
    ]
    with pytest.raises(DataError, match=f"the lower table, row 1, column '{name}' is '2'"):
        reasoner.certify(scores, Intervals(lower.reverse(), upper.reverse()))
