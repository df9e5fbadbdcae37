import operator

import numpy as np
import pytest

from tests.model.answers import marginals
from unswayed import ModelBuilder, parse_rules, read_model, save_model
from unswayed.errors import ModelError
from unswayed.model import parse_formula
from unswayed.model.formulas import truth
from unswayed.model.ranges import range_intervals, range_of, range_scores

SIGNS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
COMPARISONS = [(sign, value) for value in (-1.5, 0, 50) for sign in SIGNS]
RULES = "".join(
    f"{at / 4} speed {sign} {value} => x{at % 2}\n" for at, (sign, value) in enumerate(COMPARISONS)
)
EDGES = np.array([-1.5, 0, 50])
NUMBERS = np.sort([*EDGES, *np.nextafter(EDGES, 99), *np.nextafter(EDGES, -99), -np.inf, 7, np.inf])


def test_every_comparison_means_what_it_says():
    model = parse_rules(RULES)
    states = range_of(model.variables[0], NUMBERS)
    for sign, value in COMPARISONS:
        holds = truth(parse_formula(f"speed{sign}{value}", model), lambda atom: states == atom.state)
        assert holds.tolist() == SIGNS[sign](NUMBERS, value).tolist()


def test_comparisons_of_one_column_agree_with_each_other():
    model = parse_rules("latent fast, moving\nspeed > 50 <=> fast.\nspeed > 0 <=> moving.\nfast.")
    assert list(model.columns)[2:] == ["speed=(-inf,0]", "speed=(0,50]", "speed=(50,inf)"]
    assert marginals(model)["moving"] == 1


def test_an_interval_covers_each_of_its_numbers_and_no_other_range():
    speed = parse_rules(RULES).variables[0]
    scores = range_scores(speed, NUMBERS)
    for first in range(len(NUMBERS)):
        for last in range(first, len(NUMBERS)):
            lower, upper = range_intervals(speed, NUMBERS[[first]], NUMBERS[[last]])
            assert lower[:, 0].tolist() == scores[:, first : last + 1].min(axis=1).tolist()
            assert upper[:, 0].tolist() == scores[:, first : last + 1].max(axis=1).tolist()
    assert np.isnan(range_scores(speed, np.array([np.nan]))).all()


def test_the_builder_and_a_saved_model_agree_with_the_rule_file(tmp_path):
    builder = ModelBuilder().optional("speed")
    for at, (sign, value) in enumerate(COMPARISONS):
        builder.rule(f"speed {sign} {value} => x{at % 2}", weight=at / 4)
    with pytest.raises(ModelError, match="is a number"):
        builder.rule("speed > 3 ^ speed")
    save_model(builder.build(), tmp_path / "model.json")
    saved = read_model(tmp_path / "model.json")
    assert saved.variables[0].cuts == parse_rules(RULES).variables[0].cuts
    assert marginals(saved) == pytest.approx(marginals(parse_rules(RULES)))


def test_a_table_keeps_its_meaning_when_a_range_is_split():
    builder = ModelBuilder().rule("speed > 50", weight=0).table("speed", [1, 3]).rule("speed > 80", weight=0)
    assert list(marginals(builder.build()).values()) == pytest.approx([1 / 7, 3 / 7, 3 / 7])


def test_numbers_in_evidence_and_in_sequences():
    rules = "Speed(t)\nBrake(t)\nSpeed(t) > 50 ^ limit <= 50.5 <=> Brake(t)."
    found = marginals(parse_rules(rules, evidence="Speed(1) = 63.5\nSpeed(2)=-4\nlimit=50"))
    assert [found["Brake(1)"], found["Brake(2)"]] == pytest.approx([1, 0])


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("1 speed > 5\n1 speed", "line 2.*is a number"),
        ("sensor s = {a, b}\n1 s > 5", "named states"),
        ("1 speed > limit", "number on the right"),
        ("1 speed > 1e999", "not finite"),
    ],
)
def test_refusals(rules, words):
    with pytest.raises(ModelError, match=words):
        parse_rules(rules)


def test_a_query_cannot_split_a_range():
    with pytest.raises(ModelError, match="weight of 0"):
        parse_formula("speed > 60", parse_rules(RULES))
