"""Numeric columns, counts and closed-world facts, through the verbs."""

import numpy as np
import polars as pl
import pytest

from unswayed import Intervals, Reasoner, Shift, fit, parse_rules
from unswayed.errors import DataError

REASONER = Reasoner(
    parse_rules("""
latent danger
-1 danger
3 speed > 50 ^ person => danger
2 speed >= 80 => danger
-2 speed > 20 ^ speed < 30 ^ danger
""")
)
SPEEDS = [0, 20, 25, 30, 50, 60, 80, 100]  # every range has one


def danger(speed, person):
    return REASONER.marginals({"speed": speed, "person": person})["danger"]


def test_a_number_is_a_fact_and_an_empty_cell_is_unknown():
    assert danger(50, 1.0) == pytest.approx(1 / (1 + np.exp(1)))
    assert danger(50.001, 1.0) == pytest.approx(1 / (1 + np.exp(-2)))
    assert danger(25, 1.0) < danger(None, 1.0) < danger(100, 1.0)
    as_text = REASONER.marginals(pl.DataFrame({"Speed": ["50,5", None], "person": [1.0, 1.0]}))
    assert as_text["danger"].to_list() == pytest.approx([danger(60, 1.0), danger(None, 1.0)])
    assert REASONER.probability("speed >= 80", {"speed": 80, "person": 0.5}) == pytest.approx(1)
    assert "speed" in str(REASONER.explain({"speed": 90, "person": 0.9}, query="danger"))


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"sped": 3, "person": 1}, "no column for the sensor 'speed'"),
        ({"speed": "fast", "person": 1}, "number"),
    ],
)
def test_bad_numbers_are_refused(row, words):
    with pytest.raises(DataError, match=words):
        REASONER.marginals(row)


@pytest.mark.parametrize("budget", [None, 1])
def test_bounds_cover_every_number_of_an_interval(budget):
    rng = np.random.default_rng(0)
    speeds = np.sort(rng.choice(SPEEDS, (3, 40)), axis=0)
    persons = np.sort(rng.random((3, 40)), axis=0)
    lower, scores, upper = ({"speed": s, "person": p} for s, p in zip(speeds, persons, strict=True))
    found = REASONER.certify(scores, Intervals(lower, upper), query="danger", budget=budget)
    for row in range(40):
        (slowest, speed, fastest), (_, person, _) = speeds[:, row], persons[:, row]
        cases = [(s, p) for s in SPEEDS if slowest <= s <= fastest for p in persons[:, row]]
        reached = [danger(s, p) for s, p in cases if not budget or s == speed or p == person]
        assert found["danger:lower"][row] <= min(reached) <= found["danger:lower"][row] + 1e-6
        assert found["danger:upper"][row] >= max(reached) >= found["danger:upper"][row] - 1e-6
        holds = (min(reached) > 0.5) == (max(reached) > 0.5)
        assert found["danger:verdict"][row] == ("certified" if holds else "refuted")


def test_a_number_moves_only_where_it_has_an_interval():
    scores = {"speed": [45.0], "person": [0.9]}

    def verdict(lower, upper, **options):
        threat = Intervals({"person": [0.8]} | lower, {"person": [1.0]} | upper)
        return REASONER.certify(scores, threat, **options)["danger:verdict"][0]

    assert verdict({}, {}) == "certified"
    assert verdict({"speed:lower": [40]}, {"speed:upper": [55]}) == "refuted"
    assert verdict({"speed": [40]}, {"speed": [55]}, attacked="speed") == "refuted"
    assert verdict({"speed": [40]}, {"speed": [55]}, attacked="person") == "certified"
    with pytest.raises(DataError, match="no column for 'speed'"):
        verdict({"sped": [40]}, {"sped": [55]})
    with pytest.raises(DataError, match="not within its interval"):
        verdict({"speed": [46]}, {"speed": [55]})


@pytest.mark.parametrize(
    "threat", [Shift(0.1), Intervals({"speed": [40], "person": [0.8]}, {"speed": [90], "person": [1]})]
)
def test_witnesses_replay(threat):
    witnesses = REASONER.witnesses({"speed": [55], "person": [0.9]}, threat, query="danger", bounds=True)
    assert len(witnesses["witness:marginal"])
    assert REASONER.marginals(witnesses)["danger"] == pytest.approx(witnesses["witness:marginal"])


def test_closed_facts_are_results_but_count_only_when_asked_for():
    rules = "*Next(t, t)\nsensor On(t)\n2 Next(t, s) ^ On(t) => On(s)"
    reasoner = Reasoner(parse_rules(rules, evidence="Next(1, 2)"))
    scores = {"On(1)": 0.9, "On(2)": 0.9}
    assert reasoner.marginals(scores)["Next(2,1)"] == 0

    def decisions(**options):
        return sum(part.certified for part in reasoner.evaluate(scores, Shift(0.01), **options).verdicts)

    assert decisions() == 2
    assert decisions(query=["On", "Next"]) == 6


def test_a_false_atom_with_no_variable_can_be_asked_for():
    reasoner = Reasoner(parse_rules("t = {1, ..., 200}\n*Next(t, t)", evidence="Next(1, 2)"))
    assert reasoner.marginals(query=["Next(2, 1)", "Next"]) == {"Next(2,1)": 0, "Next(1,2)": 1}


def test_a_count_can_be_asked_for():
    reasoner = Reasoner(parse_rules("sensor a, b, c"))
    assert reasoner.probability("at_least(2, a, b, c)", dict.fromkeys("abc", 0.1)) == pytest.approx(0.028)


def test_a_fit_certifies_against_the_intervals_of_numbers():
    speeds = np.linspace(0, 100, 60)
    scores = {"speed": speeds, "person": np.full(60, 0.9), "label:danger": (speeds > 50).astype(int)}
    lower, upper = ({"speed": speeds + move, "person": scores["person"]} for move in (-20, 20))
    fitted = fit("latent danger\n1 speed > 50 ^ person <=> danger", scores, threat=Intervals(lower, upper))
    assert "100.00%" not in next(line for line in str(fitted).splitlines() if "certified accuracy" in line)
