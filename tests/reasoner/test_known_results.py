"""Small inputs of the kinds that break other tools, through the public interface."""

import math

import numpy as np
import pandas as pd
import pytest

import unswayed
from unswayed.errors import DataError, ModelError, TooLargeError


@pytest.fixture
def load(tmp_path):
    def load(text, name="model.mln"):
        (tmp_path / name).write_text(text)
        return unswayed.load(tmp_path / name)

    return load


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("a ^ b.", 1),
        ("10000 a ^ b", 1),
        ("a v b.", 2 / 3),
        ("1000 a v b", 2 / 3),
        ("1 a", 0.731059),
        ("-1 a", 0.268941),
        ("10 a => b", 0.333343),
    ],
)
def test_one_rule(load, rules, expected):
    reasoner = load(rules)
    assert reasoner.marginals(dict.fromkeys(reasoner.sensors, 0.5))["a"] == pytest.approx(expected, abs=5e-7)


def test_bad_rules_are_refused_at_load(load):
    with pytest.raises(ModelError, match=r"(?s)line 1: a\..*line 3: !a\."):
        load("a.\n1 a => b\n!a.")
    with pytest.raises(ModelError, match=r"line 2, column \d"):
        load("1 a\n2 a => b.")


def test_a_misspelt_or_missing_sensor_is_never_latent(load):
    reasoner = load("2 dog => animal")
    with pytest.raises(DataError, match=r"no column for the sensor 'animal'\. Is 'anmal' meant"):
        reasoner.marginals({"dog": 0.5, "anmal": 0.5})
    for scores in ({"dog": 0.5}, {}):
        with pytest.raises(DataError, match="no column for the sensor"):
            reasoner.marginals(scores)


def test_an_impossible_row_is_empty_and_gives_its_reason(load):
    result = load("a => b.").marginals(pd.DataFrame({"a": [0.5, 1, 1], "b": [0.5, 0, 0.5]}))
    np.testing.assert_allclose(result[["a", "b"]], [[1 / 3, 2 / 3], [np.nan, np.nan], [1, 1]])
    assert result["row:reason"].isna().tolist() == [True, False, True]
    assert result["row:reason"][1].endswith("line 1: a => b.")


def test_certain_scores_under_soft_rules(load):
    corners = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    np.testing.assert_array_equal(load("900 a => b").marginals(corners), corners)


@pytest.mark.parametrize("score", [1.2, -0.1, math.inf, "high"])
def test_a_score_that_is_no_probability_names_its_cell(load, score):
    with pytest.raises(DataError, match="row 2, column 'b'"):
        load("1 a => b").marginals(pd.DataFrame({"a": [0.5, 0.5], "b": [0.5, score]}))
    with pytest.raises(DataError, match="row 1, column 'b'"):
        load("1 a => b").marginals({"a": 0.5, "b": score})


def test_rows_do_not_affect_each_other(load):
    reasoner = load("2 a => b\n1 b v c\nat_most_one(a, c).")
    first, second = [0.9, 0.2, 0.4], [1, 0, 0.3]
    together = reasoner.marginals(np.array([first, second, first] * 20))
    one_by_one = [reasoner.marginals(np.array(row)) for row in [first, second, first] * 20]
    np.testing.assert_allclose(together, one_by_one, rtol=1e-14)
    np.testing.assert_array_equal(together[0], together[2])


def test_components_are_as_if_alone(load):
    row = {"a": 0.9, "b": 0.2, "c": 0.4, "d": 0.7, "e": 0.3}
    parts = ["2 a => b", "c v d.", "0 e"]
    alone = {name: load(part).marginals(row)[name] for part in parts for name in load(part).columns}
    assert load("\n".join(parts)).marginals(row) == pytest.approx(alone, rel=1e-12)
    assert alone["e"] == pytest.approx(0.3)


def bif_variable(name):
    return f"variable {name} {{ type discrete [ 2 ] {{ yes, no }}; }}\n"


ROOT = "network n { }\n" + bif_variable("root") + "probability ( root ) { table 0.2, 0.8; }\n"


def test_a_sensor_is_a_likelihood(load):
    result = load(ROOT, "root.bif").marginals({"root=yes": 0.8, "root=no": 0.2})
    assert result == pytest.approx({"root=yes": 0.5, "root=no": 0.5})


def test_naive_bayes_with_2000_observations(load):
    children = [
        bif_variable(f"x{i}") + f"probability ( x{i} | root ) {{ (yes) 0.1, 0.9; (no) 0.9, 0.1; }}\n"
        for i in range(2000)
    ]
    row = {f"x{i}": "yes" if i % 2 else "no" for i in range(2000)}
    result = load(ROOT + "".join(children), "bayes.bif").marginals(row, query="root", log_z=True)
    assert result == pytest.approx({"root=yes": 0.2, "root=no": 0.8, "row:log_z": 1000 * math.log(0.09)})


def test_a_z_beyond_floats(data):
    reasoner = unswayed.load(data / "networks/uai/uai2014/Alchemy_11.uai")
    assert reasoner.log_z() / math.log(10) == pytest.approx(606.279, abs=1e-3)


def test_impossible_evidence_in_a_network(data):
    result = unswayed.load(data / "networks/bif/asia.bif").marginals(
        {"either": "yes", "lung": "no", "tub": "no"}
    )
    assert math.isnan(result["dysp=yes"])
    assert "either" in result["row:reason"]


def test_a_state_keeps_its_name(data):
    result = unswayed.load(data / "networks/bif/child.bif").marginals({"ChestXray": "Asy/Patch"})
    assert result["ChestXray=Asy/Patch"] == 1


def test_a_wide_grid_is_refused_with_a_way_on(load):
    edges = [(i, i + 1) for i in range(1600) if i % 40 < 39] + [(i, i + 40) for i in range(1560)]
    with pytest.raises(TooLargeError, match=r"(?s)width .*estimate"):
        load("".join(f"1 x{a} <=> x{b}\n" for a, b in edges)).marginals()


def test_shuffled_rows_are_read_by_label(load, data):
    lines = (data / "networks/bif/cancer.bif").read_text().splitlines()
    rows = [at for at, line in enumerate(lines) if line.lstrip().startswith("(") and line.count(",") == 2]
    shuffled = lines.copy()
    for at, source in zip(rows, np.roll(rows, 1), strict=True):
        shuffled[at] = lines[source]
    assert len(rows) == 4
    for text in (lines, shuffled):
        assert load("\n".join(text), "cancer.bif").marginals()["Cancer=True"] == pytest.approx(0.01163)
