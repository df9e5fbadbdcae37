import math

import pytest

from tests.model.answers import marginals
from tests.model.samples import RULES
from unswayed import Reasoner
from unswayed.errors import ModelError, TooLargeError
from unswayed.model import Role, Trust, parse_formula, parse_rules, rewrite_rules
from unswayed.model.formulas import And, Atom, Iff, Not, OneOf, Or

A, B, C, D = map(Atom, range(4))


@pytest.mark.parametrize(
    ("written", "formula"),
    [
        ("!a ^ b v c", Or((And((Not(A), B)), C))),
        ("a v b ^ c", Or((A, And((B, C))))),
        ("a v b => c <=> d", Iff(Or((Not(Or((A, B))), C)), D)),
        ("a => b => c", Or((Not(A), Not(B), C))),
        ("!(a v b)", Not(Or((A, B)))),
        ("v v vv v(v2)", Or((A, B, C))),
        ("latent v trust", Or((A, B))),
        ("exactly_one(a, !b,\n  c ^ d)", OneOf((A, Not(B), And((C, D))))),
        ("at_most_one (a, b)", OneOf((A, B), allow_none=True)),
        ('"a // b" ^ 3d ^ größe ^ self-harm', And((A, B, C, D))),
    ],
)
def test_formulas(written, formula):
    (rule,) = parse_rules(f"{written}.").rules
    assert (rule.formula, rule.weight) == (formula, None)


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
        ("-float('inf') a", 0),
        ("log(0) !a", 1),
    ],
)
def test_known_results(rules, expected):
    assert marginals(parse_rules(rules))["a"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("written", "weight"),
    [
        ("+2. ", 2),
        ("-.5e1", -5),
        ("log(0.9/0.1)", math.log(9)),
        ("-log(2) + 2**-1 * sqrt(4)", 1 - math.log(2)),
        ("(1 + 2)/4", 0.75),
        ("logx(0)", -100),
    ],
)
def test_weights_are_arithmetic(written, weight):
    (rule,) = parse_rules(f"{written} (a v b)").rules
    assert rule.weight == pytest.approx(weight)


def test_declarations_and_order():
    model = parse_rules(RULES)
    assert [(it.name, it.role) for it in model.variables] == [
        ("pet", Role.LATENT),
        ("species", Role.SENSOR),
        ("spare", Role.SENSOR),
        ("animal", Role.SENSOR),
        ("wild/feral", Role.SENSOR),
    ]
    assert model.columns["species=red fox"] == Atom(1, 2)
    assert model.trust == (("animal", Trust(0.8, -0.1, 5)),)
    assert parse_rules("a => b.\nlatent b").variables[1].role is Role.LATENT
    assert parse_rules(r'"say \"hi\"".').variables[0].name == 'say "hi"'


def test_a_softmax_head_alone_keeps_its_scores():
    scores = {"s=a": 0.5, "s=b": 0.3, "s=c": 0.2}
    assert marginals(parse_rules("sensor s = {a, b, c}"), **scores) == pytest.approx(scores)
    assert marginals(parse_rules("sensor s = {a, b, c}\ns != a."), **scores)["s=b"] == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("rules", "line", "column", "words"),
    [
        ("2 a => b.", 1, 9, "weight or a full stop, never both"),
        ("a.\n  a => b", 2, 9, "neither a weight nor"),
        ("/* one\ntwo */ 1 a -> b", 2, 12, "`=>`"),
        ("1 a & b", 1, 5, "`^`"),
        ("1 a V b", 1, 5, "lower-case `v`"),
        ("1 a =>", 1, 7, "ends too soon"),
        ("1 (a v b\n2 c", 1, 3, "never closed"),
        ("1 a)", 1, 4, "closes nothing"),
        ("1 a /* b", 1, 5, "never closed"),
        ("1 “a b”", 1, 3, "plain"),
        ("1,5 a", 1, 2, "decimal point"),
        ("a. b.", 1, 2, "own line"),
        ("# note\na.", 1, 1, "`//`"),
        ("1e999 a", 1, 1, "no value"),
        ("1e308*10 a", 1, 1, "no value"),
        ("9**9**9**9 a", 1, 1, "no value"),
        ("log(-1) a", 1, 1, "no value"),
        ("__import__('os').system('true') a", 1, 12, "not expected"),
        ("latent a.", 1, 9, "no full stop"),
        ("latent a b", 1, 10, "commas"),
        ("latent a\nsensor a", 2, 1, "line 1"),
        ("sensor s = {a, a}", 1, 16, "twice"),
        ("sensor s = {a, b}\n1 s=c", 2, 5, "'a', 'b'"),
        ("sensor s = {a, b}\n1 s", 2, 3, "'s=a'"),
        ("1 species=dog", 1, 3, "Declare states"),
        ("exactly_one(a, b)", 1, 18, "neither a weight nor"),
        ("exactlyone(a, b).", 1, 1, "'exactly_one'"),
        ("1 animal\ntrust animl scale=1", 2, 1, "Did you mean 'animal'"),
        ("1 a\ntrust a scale=-1", 2, 15, "not negative"),
        ("1 a\ntrust a gain=2", 2, 9, "scale="),
        ("1 a\ntrust a bias=1\ntrust a bias=2", 3, 1, "two trust lines"),
    ],
)
def test_errors_name_the_place_and_the_remedy(rules, line, column, words):
    with pytest.raises(ModelError) as caught:
        parse_rules(rules, file="pets.mln")
    assert str(caught.value).startswith(f"pets.mln, line {line}, column {column}: ")
    assert words in str(caught.value)


def test_an_empty_file_is_refused():
    with pytest.raises(ModelError, match="no rules"):
        parse_rules("// nothing\n")


def test_nesting_is_limited_and_width_is_not():
    assert parse_rules("!" * 99 + "a.").rules
    assert parse_rules("(" * 5000 + "a" + ")" * 5000 + ".").rules[0].formula == A
    assert len(parse_rules(" v ".join(f"x{i}" for i in range(5000)) + ".").variables) == 5000
    for deep in ("!" * 100 + "a.", "!" * 20_000 + "a.", "a" + " <=> a" * 5000 + "."):
        with pytest.raises(TooLargeError, match="more than 100 deep"):
            parse_rules(deep)


def test_formulas_as_queries():
    model = parse_rules(RULES)
    assert parse_formula('pet ^ species="red fox"', model) == And((A, Atom(1, 2)))
    assert parse_formula("wild/feral", model) == Atom(4)
    with pytest.raises(ModelError, match=r"column 7: .* Did you mean 'animal'"):
        parse_formula("pet ^ animl", model)


def test_rewriting_keeps_comments_and_layout():
    text = '// top\n  /* w */ log(2)(a v b) // why\na => c.\ntrust a scale=2 // old\nsensor s = {x, "y z"}\n'
    (soft, _) = parse_rules(text).rules
    trust = {"a": Trust(0.5, 1e-7), "s=x": Trust(clip=3), "s=y z": Trust(bias=1)}
    new = rewrite_rules(text, weights={soft.source: -0.25}, trust=trust)
    assert new.startswith(
        "// top\n  /* w */ -0.25 (a v b) // why\na => c.\ntrust a scale=0.5 bias=1e-07 // old"
    )
    assert "trust s=x " in new
    assert dict(parse_rules(new).trust) == trust
    assert rewrite_rules(text) == text


@pytest.mark.parametrize("broken", ["a ^\n  b v // or\n c =>\n d", "a\n  ^ b\n  v c\n  => d"])
def test_a_rule_runs_on_over_a_connective(broken):
    rules = parse_rules(f"2 {broken}\nv v a.\n1 d").rules
    assert [rule.formula for rule in rules] == [
        rule.formula for rule in parse_rules("2 a ^ b v c => d\nv v a.\n1 d").rules
    ]
    assert [rule.source.line for rule in rules] == [1, 5, 6]


def test_an_atom_called_v_ends_its_line():
    assert [rule.weight for rule in parse_rules("latent v\n1 u => v\n2 v\n3 u v v\nv => u.").rules] == [
        1,
        2,
        3,
        None,
    ]


def test_small_weights_survive_beside_a_large_one():
    reasoner = Reasoner(parse_rules("1e9 a v b\n1 a"))
    assert reasoner.marginals({"a": 0.5, "b": 0.5})["a"] == pytest.approx(2 / (2 + math.exp(-1)), abs=1e-6)
