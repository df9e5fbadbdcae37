import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from tests.enumeration import Enumeration, random_model
from unswayed import parse_rules
from unswayed.certify import Verdict, count_by_robustness, decide_robustness
from unswayed.errors import DataError, OptionError, TooLargeError


def enumerated(model, scores, changes=None, column=0):
    if changes is not None:
        steps = iter(changes)
        rules = [r if r.weight is None else replace(r, weight=r.weight + next(steps)) for r in model.rules]
        model = replace(model, rules=tuple(rules))
    given = [list(model.columns).index(name) for name in scores]
    return Enumeration(model).answer(np.array([*scores.values()]).reshape(len(scores), -1), given)[0][column]


@pytest.mark.parametrize("seed", range(12))
def test_the_verdict_turns_at_the_largest_move_over_all_corners(seed):
    rng = np.random.default_rng(seed)
    model, epsilon = random_model(rng, 5, rules=4, hard=0.1), rng.uniform(0.05, 1.5)
    names = list(model.columns)
    scores = dict(zip(names, rng.uniform(0.05, 0.95, len(names)), strict=True))
    steps = np.array([*itertools.product((-epsilon, epsilon), repeat=len(names))]).T
    corners = {name: expit(logit(scores[name]) + step) for name, step in zip(names, steps, strict=True)}
    soft, marginal = sum(rule.weight is not None for rule in model.rules), enumerated(model, scores)[0]
    largest = max(
        np.abs(enumerated(model, corners, changes) - marginal).max()
        for changes in itertools.product((-epsilon, epsilon), repeat=soft)
    )
    assert decide_robustness(model, names[0], scores, epsilon=epsilon, delta=largest + 1e-6)
    if largest > 1e-6:
        result = decide_robustness(model, names[0], scores, epsilon=epsilon, delta=largest - 1e-6)
        witness = result.witness
        assert not result
        assert all(abs(logit(witness.scores[name]) - logit(scores[name])) < epsilon for name in names)
        assert all(abs(change) < epsilon for change in witness.weight_changes)
        assert enumerated(model, witness.scores, witness.weight_changes)[0] == pytest.approx(witness.marginal)
        assert abs(witness.marginal - marginal) >= largest - 1e-6


def test_a_tie_is_undecided_and_has_no_truth_value():
    result = decide_robustness(
        parse_rules("0 a"), "a", {"a": 0.5}, epsilon=1, delta=expit(1) - 0.5, rules=False
    )
    assert result.verdict is Verdict.UNDECIDED
    with pytest.raises(OptionError, match="undecided"):
        bool(result)


def test_formulas_chosen_sensors_and_hard_evidence():
    model, scores = parse_rules("0 a ^ b ^ c"), {"a": 0.5, "b": 0.5, "c": 1.0}
    result = decide_robustness(model, "a ^ b ^ c", scores, epsilon=1, delta=0.1, attacked="a", rules=False)
    assert (result.lower, result.upper) == pytest.approx((expit(-1) / 2, expit(1) / 2))
    assert (result.witness.scores["b"], result.witness.scores["c"]) == (0.5, 1.0)


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ({"dog": 0.5}, "'animal' has 0"),
        ({"dgo": 0.5, "animal": 0.5}, "Did you mean 'dog'"),
        ({"dog": 1.2, "animal": 0.5}, "between 0 and 1"),
        ({"dog": 1, "animal": 0}, "no world"),
    ],
)
def test_bad_scores_are_named(scores, words):
    with pytest.raises(DataError, match=words):
        decide_robustness(parse_rules("dog => animal."), "dog", scores, epsilon=0.1, delta=0.1)


@pytest.mark.parametrize("error", [0.2, 0.05, 0.01])
@pytest.mark.parametrize("ratio", [1e-6, 1e-3, 0.3, 1, 40, 1e6, 1e60])
def test_counting_lands_within_its_error(ratio, error):
    count, truth = (
        count_by_robustness(parse_rules(f"latent q\n{-math.log(ratio)} q"), "q", error=error),
        1 / (1 + ratio),
    )
    assert abs(count.estimate / truth - 1) <= error
    assert count.lower <= truth <= count.upper
    assert count.queries <= math.log2(1 / error) + 9


@pytest.mark.parametrize("seed", range(5))
def test_counting_needs_only_an_oracles_verdicts(seed):
    rng, asked = np.random.default_rng(seed), []
    model = random_model(rng, 6, hard=0)
    scores = {name: rng.uniform(0.1, 0.9) for name in model.columns}

    def by_enumeration(model, sensor, scores, epsilon, delta):
        asked.append(delta)
        moved = expit(logit(scores[sensor]) + np.array([0, -epsilon, epsilon]))
        rows = {name: np.full(3, score) for name, score in scores.items()} | {sensor: moved}
        rest, *ends = enumerated(model, rows, column=-1)
        return Verdict.CERTIFIED if np.abs(ends - rest).max() < delta else Verdict.REFUTED

    query = next(iter(model.columns))
    count = count_by_robustness(model, query, scores, error=0.02, oracle=by_enumeration)
    assert count.estimate == pytest.approx(enumerated(model, scores)[0], rel=0.02)
    assert count.queries == len(asked)
    assert count == count_by_robustness(model, query, scores, error=0.02)


def test_counting_what_is_certain_impossible_or_on_a_split():
    model = parse_rules("latent a, b\na => b.")
    assert count_by_robustness(model, "a ^ !b", error=0.1).estimate == 0
    assert count_by_robustness(model, "!a v b", error=0.1).estimate >= 0.9
    on_a_split = 2 * expit(-2.0)
    count = count_by_robustness(parse_rules("0 a"), "a", {"a": on_a_split}, error=0.01)
    assert count.estimate == pytest.approx(on_a_split, rel=0.01)
    with pytest.raises(TooLargeError, match="undecided"):
        count_by_robustness(model, "a", error=0.1, oracle=lambda *question: Verdict.UNDECIDED)
