import pytest

from tests.model.answers import marginals
from unswayed import ModelBuilder, parse_rules, read_model, save_model
from unswayed.diagnostics.rule_checks import check_rules
from unswayed.errors import ModelError
from unswayed.model.formulas import Atom, Cardinality, Not, OneOf

A, B, C = map(Atom, range(3))


@pytest.mark.parametrize(
    ("written", "formula"),
    [
        ("at_least(2, a, b, !c)", Cardinality((A, B, Not(C)), 2, 3)),
        ("at_most (2, a, b, c)", Cardinality((A, B, C), 0, 2)),
        ("exactly(2, a, at_least(1, b, c))", Cardinality((A, Cardinality((B, C), 1, 2)), 2, 2)),
        ("exactly(1, a, b)", OneOf((A, B))),
        ("at_least(5, a, b)", Cardinality((A, B), 5, 2)),
    ],
)
def test_a_count_stays_a_count(written, formula, tmp_path):
    save_model(ModelBuilder().rule(written, weight=1).build(), tmp_path / "model.json")
    for model in (parse_rules(f"{written}."), read_model(tmp_path / "model.json")):
        assert [rule.formula for rule in model.rules] == [formula]


def test_a_predicate_alone_stands_for_all_its_atoms():
    head = "frame = {1, ..., 4}\nP(frame)\n"
    assert marginals(parse_rules(head + "at_least(3, P).", evidence="P(1)"))["P(2)"] == pytest.approx(3 / 4)
    built = ModelBuilder(parse_rules(head)).rule("at_least(4, P)").build()
    assert marginals(built) == pytest.approx(dict.fromkeys(built.columns, 1))
    with pytest.raises(ModelError, match="write 'P' alone"):
        parse_rules(head + "at_least(3, P(t)).")
    with pytest.raises(ModelError, match="whole number"):
        parse_rules("at_least(a, b).")


def test_atoms_and_predicates_may_have_the_names_of_counts():
    assert list(parse_rules("at_least v exactly.").columns) == ["at_least", "exactly"]
    model = parse_rules("n = {2}\nwho = {A}\nexactly(n, who)\nexactly(2, ?x).")
    assert marginals(model) == {"exactly(2,A)": 1}


def test_rule_checks_see_through_counts():
    conflicts, idle = check_rules(parse_rules("1 at_least(4, a, b, c)\nat_most(2, a, b)."))
    assert [len(conflicts), len(idle)] == [1, 1]
