from dataclasses import replace

import numpy as np
import pytest

import unswayed
from unswayed.errors import DataError, OptionError


def reasoner_for(*rules):
    return unswayed.Reasoner(unswayed.parse_rules("\n".join(rules)))


def written(findings):
    return [[rule.split(": ", 1)[1] for rule in finding.rules] for finding in findings]


def test_rules_that_conflict_or_do_nothing():
    found = reasoner_for(
        *("a => b.", "b => c.", "a => c.", "2 a => b", "0 d", "1 d v !d"),
        *("3 a ^ !b", "1 d ^ e", "1 !d ^ e", "1 c => e"),
    ).describe()
    assert written(found.idle_rules) == [["a => c."], ["2 a => b"], ["0 d"], ["1 d v !d"]]
    assert written(found.conflicts) == [["3 a ^ !b"], ["1 d ^ e", "1 !d ^ e"]]
    assert (found.variables, found.hard_rules, found.soft_rules) == (5, 3, 7)
    assert "a => c." in str(found)


@pytest.mark.parametrize("seed", range(8))
def test_all_idle_rules_can_go_at_once(seed):
    draw = np.random.default_rng(seed)
    pairs = [draw.choice(6, 2, replace=False) for _ in range(16)]
    reasoner = reasoner_for(
        *(f"x{a} => x{b}." if i % 4 else f"1 x{a} => x{b}" for i, (a, b) in enumerate(pairs))
    )
    idle = {finding.rules[0] for finding in reasoner.describe().idle_rules}
    kept = tuple(rule for rule in reasoner.model.rules if str(rule.source) not in idle)
    assert len(kept) < 16
    scores = draw.random((5, len(reasoner.sensors)))
    lean = unswayed.Reasoner(replace(reasoner.model, rules=kept))
    np.testing.assert_allclose(lean.marginals(scores), reasoner.marginals(scores))


def test_atoms_that_never_cross_the_threshold():
    rules = (
        "latent unsafe",
        "latent rare",
        "4 hate => unsafe",
        "4 spam => unsafe",
        "-5 rare",
        "1 hate => rare",
    )
    found = reasoner_for(*rules).describe()
    assert (found.always_above, found.never_above, found.unchecked) == (("unsafe",), ("rare",), ())
    assert reasoner_for(*rules).describe(threshold=0.8).always_above == ()
    assert reasoner_for(*rules, "-2 unsafe").describe().always_above == ()


def test_effects_are_what_removal_gives():
    rules = ("3 dog => animal", "1 cat => animal", "1 rain")
    row = {"dog": 0.9, "animal": 0.2, "cat": 0.4, "rain": 0.5}
    reasoner = reasoner_for(*rules)
    (animal,) = reasoner.explain(row, query="animal").atoms
    assert (animal.marginal, animal.score) == (pytest.approx(reasoner.marginals(row)["animal"]), 0.2)
    assert {effect.cause for effect in animal.sensors} == {"dog", "animal", "cat"}
    for effect in animal.sensors:
        assert effect.without == pytest.approx(reasoner.marginals({**row, effect.cause: None})["animal"])
    assert [effect.cause.split(": ")[1] for effect in animal.rules] == list(rules[:2])
    without = reasoner_for(*rules[1:]).marginals(row)["animal"]
    assert animal.rules[0].change == pytest.approx(animal.marginal - without)
    assert reasoner.explain(row).atoms[0].atom == "animal"
    assert len(reasoner.explain(row, query="dog ^ animal").atoms[0].rules) == 2


def test_only_one_possible_row_can_be_explained():
    with pytest.raises(DataError, match=r"row 1 is impossible: .* a => b"):
        reasoner_for("a => b.").explain({"a": 1, "b": 0})
    with pytest.raises(OptionError, match="one row"):
        reasoner_for("a => b.").explain({"a": [1, 1], "b": [1, 1]})
