import itertools
import math

import mpmath
import numpy as np
import pytest

from unswayed import ModelBuilder, Reasoner, Shift, load, parse_rules, save_model
from unswayed.errors import ModelError

FORMULAS = {
    "{} => {}": lambda a, b: b or not a,
    "{} ^ {}": lambda a, b: a and b,
    "{} <=> {}": lambda a, b: a == b,
    "{} v {}": lambda a, b: a or b,
}
ATOMS = "abcde"


def exact(rules, scores):
    """Marginals and log Z, with enough digits to hold a small weight beside 1e300."""
    with mpmath.workdps(330):
        logs = {}
        for world in itertools.product([False, True], repeat=len(ATOMS)):
            if likelihood := math.prod(p if holds else 1 - p for holds, p in zip(world, scores, strict=True)):
                gained = [weight for weight, form, i, j in rules if FORMULAS[form](world[i], world[j])]
                logs[world] = mpmath.fsum([*gained, math.log(likelihood)])
        top = max(logs.values())
        weights = np.array([math.exp(log - top) for log in logs.values()])
    return weights @ np.array(list(logs)) / weights.sum(), float(top) + math.log(weights.sum())


@pytest.mark.parametrize("large", [(1e10,), (1e17,), (1e30, 1e13), (1e300, 1e10)])
def test_an_answer_under_large_weights_is_right_or_withheld(large):
    rng = np.random.default_rng(0)
    answered = 0
    for _ in range(15):
        weights = [*(rng.choice(large, 3) * rng.choice([-1, 1], 3)).tolist(), *rng.normal(size=4).tolist()]
        rules = [(w, rng.choice(list(FORMULAS)), *rng.choice(5, 2, replace=False)) for w in weights]
        lines = [f"{weight!r} {form.format(ATOMS[i], ATOMS[j])}" for weight, form, i, j in rules]
        try:
            reasoner = Reasoner(parse_rules("\n".join([f"sensor {', '.join(ATOMS)}", *lines])))
        except ModelError:  # the large weights conflict
            continue
        for scores in (rng.random(5).tolist(), [1.0, 0.0, *rng.random(3).tolist()]):
            row = reasoner.marginals(dict(zip(ATOMS, scores, strict=True)), log_z=True)
            if row.get("row:reason"):
                assert scores[0] == 1
                continue
            marginals, log_z = exact(rules, scores)
            assert [row[atom] for atom in ATOMS] == pytest.approx(marginals, abs=1e-5)
            assert row["row:log_z"] == pytest.approx(log_z, rel=1e-12, abs=1e-5)
            answered += 1
    assert answered >= 15


def test_small_weights_and_certificates_survive_beside_a_large_weight(tmp_path):
    save_model(ModelBuilder().rule("a v b", weight=1e30).rule("a", weight=1).build(), tmp_path / "model.json")
    row = load(tmp_path / "model.json").certify({"a": 0.5, "b": 0.5}, Shift(0.1))
    assert row["a"] == pytest.approx(2 / (2 + math.exp(-1)), abs=1e-12)


def test_many_smaller_weights_can_still_outweigh_a_large_one():
    reasoner = Reasoner(parse_rules("2e11 a\n" + "1e11 !a\n" * 3))
    assert reasoner.marginals({"a": 0.5})["a"] == 0


def test_what_cannot_be_computed_is_refused():
    with pytest.raises(ModelError, match=r"(?s)conflict.*line 1.*line 2"):
        Reasoner(parse_rules("1e30 a\n1e30 !a"))
    with pytest.raises(ModelError, match="overflow"):
        parse_rules("1e308 a\n1e308 a v b")
