"""The loss and its gradient against enumeration, and the attacker's corners against the certifier."""

from dataclasses import replace

import numpy as np
import pytest

from tests.enumeration import Enumeration, random_model
from unswayed import Reasoner, Shift, parse_rules
from unswayed.certify import Request
from unswayed.certify.adversary import Adversary
from unswayed.certify.perturbations import Move
from unswayed.engine.trust import TrustTable
from unswayed.learn import parameters as parameters_module
from unswayed.learn.attacks import views
from unswayed.learn.drafts import Draft
from unswayed.learn.objective import Cases, Objective
from unswayed.learn.parameters import Parameters
from unswayed.learn.sample import read_sample
from unswayed.model import Source


def problem(seed):
    """Rules share three weights. Some cells are empty, 0 or 1, and some labels are missing."""
    rng = np.random.default_rng(seed)
    model = random_model(rng, 6)
    sources = [Source("test", line, "") for line in range(3)]
    rules = tuple(replace(rule, source=sources[at % 3]) for at, rule in enumerate(model.rules))
    model, given = replace(model, rules=rules), np.arange(1, len(model.columns))
    parameters = Parameters(model, given, sources, rng.normal(size=len(given)), given[:0])
    scores = rng.random((len(given), 40))
    scores[:4] = np.where(rng.random((4, 40)) < 0.2, rng.choice([0, 1, np.nan], (4, 40)), scores[:4])
    truth = rng.integers(-1, 2, (3, 40))
    cases = Cases(parameters.logs(scores), 1.0 * (truth == 1), 1.0 * (truth == 0), np.full(40, 0.01))
    vector = rng.normal(size=len(parameters.start())) / 2
    return model, parameters, scores, truth, Objective(parameters, np.arange(3), cases), vector


@pytest.mark.parametrize("seed", range(8))
def test_the_loss_is_that_of_the_model_that_would_be_written(seed, monkeypatch):
    monkeypatch.setattr(parameters_module, "readable", float)
    model, parameters, scores, truth, objective, vector = problem(seed)
    fitted = Draft([], parameters.weights(vector), parameters.trust(vector)).applied(model)
    trust, given = TrustTable.of(fitted), np.arange(1, len(model.columns))
    odds = trust.apply(trust.raw_odds(scores, given), given)
    marginals = Enumeration(fitted).answer(
        np.where(trust.boolean[given, None], odds / (1 + odds), odds), given
    )[0]
    chances = 0.01 + 0.98 * np.where(truth == 1, marginals[:3], 1 - marginals[:3])
    assert objective(vector)[0] == pytest.approx(-np.log(chances[truth >= 0]).sum(), rel=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_the_gradient_is_exact(seed):
    *_, objective, vector = problem(seed)
    steps = 1e-6 * np.eye(len(vector))
    differences = [(objective.losses(vector + s) - objective.losses(vector - s)).sum() / 2e-6 for s in steps]
    np.testing.assert_allclose(objective(vector)[1], differences, atol=1e-5)


@pytest.mark.parametrize("budget", [None, 1])
def test_corners_reach_the_certified_bounds_of_a_monotone_model(budget):
    reasoner = Reasoner(parse_rules("2 dog => animal\n1 cat => animal\n1.5 puppy => dog"))
    rng = np.random.default_rng(0)
    table = {name: rng.uniform(0.25, 0.75, 200) for name in reasoner.sensors} | {"label:animal": np.ones(200)}
    batch = reasoner.read(table)
    attack = Adversary.of(Move(0.1), batch.given, reasoner.engine.variable_of, Request(budget=budget))
    sample, _ = read_sample(reasoner, batch, None, attack)
    parameters = Parameters(reasoner.model, sample.given, [], np.zeros(4), sample.facts)
    (worst,) = [view for view in views(parameters, parameters.start(), sample) if view.yes.min() == 1]
    reached = reasoner.engine.run_odds(np.exp(worst.logs), sample.given, sample.columns).marginals[0]
    lower = reasoner.certify(table, Shift(0.1), budget=budget)["animal:lower"]
    np.testing.assert_allclose(reached, lower, atol=1e-9)
