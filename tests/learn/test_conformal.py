import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, ndtr

from unswayed import LogitShift, Reasoner, Smoothing, parse_rules
from unswayed.errors import DataError, OptionError
from unswayed.learn.conformal import conformal_sets

CLASSES, NAMES = ["cat", "dog", "fish"], ["cat", "dog", "fish", "furry"]
REASONER = Reasoner(parse_rules("exactly_one(cat, dog, fish).\n2 cat v dog <=> furry"))


def simulated(rng, rows, shares=None):
    truth = rng.choice(3, rows, p=shares)
    signs = 2 * np.column_stack([truth[:, None] == np.arange(3), truth < 2]) - 1
    return signs + rng.normal(size=signs.shape), truth


def table(scores, truth):
    return {**dict(zip(NAMES, scores.T, strict=True)), "label": np.array(CLASSES)[truth]}


def worst_corner(margins, truth, shift, link=expit, budget=4):
    """By enumeration, the scores that leave the true class least likely."""
    steps = np.array([s for s in itertools.product((-1, 0, 1), repeat=4) if np.count_nonzero(s) == budget])
    corners, rows = link(margins + shift * steps[:, None]), np.arange(len(truth))
    marginals = REASONER.marginals(corners.reshape(-1, 4)).reshape(corners.shape)
    return corners[marginals[:, rows, truth].argmin(axis=0), rows]


@pytest.mark.parametrize("budget", [None, 1])
def test_coverage_holds_under_the_worst_shift_and_plain_sets_lose_it(budget):
    rng, robust, plain = np.random.default_rng(0), [], []
    for _ in range(100):
        margins, truth = simulated(rng, 99 + 200)
        clean = table(expit(margins[:99]), truth[:99])
        attacked = table(worst_corner(margins[99:], truth[99:], 0.7, budget=budget or 4), truth[99:])
        robust.append(conformal_sets(REASONER, clean, LogitShift(0.7), budget=budget).evaluate(attacked))
        plain.append(conformal_sets(REASONER, clean).evaluate(attacked))
    # The bounds are exact and 0.1 * (99 + 1) is whole, so the rate is 0.9 itself. Three errors are 0.011.
    assert np.mean([result.coverage for result in robust]) == pytest.approx(0.9, abs=0.011)
    assert np.mean([result.coverage for result in plain]) < 0.86
    assert np.mean([result.size for result in robust]) < 2.5


def test_coverage_holds_from_few_votes():
    rng, threat = np.random.default_rng(1), Smoothing(0.5, 1.0, 200, 0.005)
    margins, truth = simulated(rng, 4000)
    sets = conformal_sets(REASONER, table(rng.binomial(200, ndtr(margins[:2000])), truth[:2000]), threat)
    votes = rng.binomial(200, worst_corner(margins[2000:], truth[2000:], 0.5, ndtr))
    result = sets.evaluate(table(votes, truth[2000:]))
    assert result.coverage >= 0.9
    assert result.size < 2.8


def test_each_class_can_have_its_own_rate():
    rng = np.random.default_rng(2)
    margins, truth = simulated(rng, 20_000, [0.7, 0.2, 0.1])
    margins[truth == 2] *= 0.3
    clean, hard = table(expit(margins[:10_000]), truth[:10_000]), 10_000 + np.flatnonzero(truth[10_000:] == 2)
    attacked = table(worst_corner(margins[hard], truth[hard], 0.3), truth[hard])
    assert conformal_sets(REASONER, clean, LogitShift(0.3), per_class=True).evaluate(attacked).coverage > 0.87
    assert conformal_sets(REASONER, clean, LogitShift(0.3)).evaluate(attacked).coverage < 0.8


def test_tables_come_back_in_kind_and_impossible_rows_get_every_class():
    margins, truth = simulated(np.random.default_rng(3), 50)
    sets = pickle.loads(pickle.dumps(conformal_sets(REASONER, table(expit(margins), truth))))
    marked = {f"label:{name}": (truth == at).astype(int) for at, name in enumerate(CLASSES)}
    by_atoms = conformal_sets(REASONER, {**dict(zip(NAMES, expit(margins).T, strict=True)), **marked})
    np.testing.assert_array_equal(by_atoms.thresholds, sets.thresholds)
    rows = pd.DataFrame([[0.99, 0.01, 0.01, 0.9], [1, 1, 0, 0.5]], columns=NAMES).assign(id=["a", "b"])
    expected = {"id": ["a", "b"], "cat:in_set": [1, 1], "dog:in_set": [0, 1], "fish:in_set": [0, 1]}
    assert sets.predict(rows).to_dict("list") == expected


def test_mistakes_are_named():
    margins, truth = simulated(np.random.default_rng(4), 8)
    rows = table(expit(margins), truth)
    with pytest.raises(DataError, match="at least 9"):
        conformal_sets(REASONER, rows)
    with pytest.raises(DataError, match="no labelled classes"):
        conformal_sets(REASONER, expit(margins))
    with pytest.raises(DataError, match="row 2"):
        conformal_sets(REASONER, rows | {"label": ["cat", "bird"] * 4}, alpha=0.5)
    with pytest.raises(OptionError, match="twice"):
        conformal_sets(REASONER, rows, Smoothing(0.5, 1.0, 100, 0.05))
    with pytest.raises(DataError, match="between 0 and 1"):
        conformal_sets(REASONER, rows, alpha=0.5).predict(logit(expit(margins)))


def test_trust_does_not_soften_a_fact():
    rules = "sensor kind = {dog, cat}\ntrust kind=dog clip=1\ntrust kind=cat clip=1\n2 kind=cat"
    rows = {"kind": ["dog", "cat"] * 10, "label:kind": ["dog", "cat"] * 10}
    result = conformal_sets(Reasoner(parse_rules(rules)), rows).evaluate(rows)
    assert (result.coverage, result.size) == (1, 1)


GUARD = Reasoner(parse_rules("latent spam\n2 links <=> spam\n3 known => !spam\n1 spam"))


def mail(rng, rows, shift=0.0):
    """Scores that the shift has moved against each row's truth."""
    spam = rng.random(rows) < 0.3
    margin = (1 - shift) * (2 * spam - 1)
    links = expit(margin + rng.normal(size=rows))
    return {"links": links, "known": expit(rng.normal(size=rows) - margin), "label:spam": spam}


@pytest.mark.parametrize("shift", [0.0, 0.6])
def test_an_atom_is_covered_at_the_stated_rate(shift):
    rng = np.random.default_rng(5)
    threat = LogitShift(shift) if shift else None
    results = [
        conformal_sets(GUARD, mail(rng, 99), threat).evaluate(mail(rng, 200, shift)) for _ in range(100)
    ]
    assert np.mean([result.coverage for result in results]) == pytest.approx(0.9, abs=0.011)
    assert np.mean([result.size for result in results]) < 1.7


def test_each_value_of_an_atom_can_have_its_own_rate():
    rng = np.random.default_rng(6)
    clean = mail(rng, 10_000)
    attacked = mail(rng, 10_000, 0.6)
    spam = attacked["label:spam"]
    sets = conformal_sets(GUARD, clean, LogitShift(0.6), per_class=True).predict(attacked)
    assert np.mean(sets["spam=true:in_set"][spam]) == pytest.approx(0.9, abs=0.03)
    assert np.mean(sets["spam=false:in_set"][~spam]) == pytest.approx(0.9, abs=0.03)
    assert conformal_sets(GUARD, clean).evaluate(attacked).coverage < 0.8


def test_tied_scores_and_votes_of_an_atom_are_covered():
    reasoner = Reasoner(parse_rules("sensor spam"))
    rows = {"spam": [0.7, 0.3, 1.0, 1e-20] * 10, "label:spam": [1, 0] * 20}
    result = conformal_sets(reasoner, rows).evaluate(rows)
    assert (result.coverage, result.size) == (1, 1)
    votes = {"spam": [90, 10] * 20, "truth": ["yes", "no"] * 20}
    result = conformal_sets(reasoner, votes, Smoothing(0.1, 1.0, 100), label="truth").evaluate(votes)
    assert (result.coverage, result.size) == (1, 1)


def test_a_query_chooses_among_labelled_atoms():
    rows = mail(np.random.default_rng(7), 50)
    rows["label:links"] = rows["links"] > 0.5
    with pytest.raises(OptionError, match="Choose one with `query`"):
        conformal_sets(GUARD, rows)
    assert conformal_sets(GUARD, rows, query="links").evaluate(rows).coverage >= 0.9
    with pytest.raises(DataError, match="row 2"):
        conformal_sets(GUARD, rows | {"label:spam": [1, 2] * 25}, query="spam")
