"""A hunt for a wrong certificate, with no tolerance, against extended precision.

Set UNSWAYED_HUNT to the number of certificates to try.
"""

import itertools
import os

import numpy as np
import pytest

from tests.certify.forcing import TABLES
from tests.enumeration import random_model
from unswayed.certify import Certifier, Purpose, Request, Verdict
from unswayed.certify.rounding import GAP_TOLERANCE
from unswayed.engine import Engine
from unswayed.model.formulas import truth
from unswayed.threats import LogitShift, Shift

LONG = np.longdouble
ROWS = 24
FORCED = ["default", "default", "ratios", "quick ratios", "ratios then corners", "lagrangian"]
SPECIAL = [0.0, 1.0, 0.5, 0.5, 1e-300, 1e-150, 1e-17, 1 - 2**-53, 1 - 1e-9]


def worlds_of(model):
    worlds = np.array(list(itertools.product((0, 1), repeat=len(model.variables)))).T
    logs = np.zeros(worlds.shape[1], LONG)
    for rule in model.rules:
        holds = truth(rule.formula, lambda atom: worlds[atom.variable] == atom.state)
        logs += np.where(holds, 0.0, -np.inf) if rule.weight is None else holds * rule.weight
    for table in model.tables:
        logs += np.log(table.values.astype(LONG)[tuple(worlds[index] for index in table.scope)])
    return worlds, logs


def log_likelihoods(scores, threat):
    """(moves down, still or up; false or true; sensors; rows)"""
    true, moves = scores.astype(LONG), np.array([-1, 0, 1], LONG)[:, None, None] * threat.size
    if isinstance(threat, LogitShift):
        return np.stack([np.log(1 - true) + 0 * moves, np.log(true) + moves], axis=1)
    return np.log(np.stack([((1 - true) - moves).clip(0, 1), (true + moves).clip(0, 1)], axis=1))


def true_marginals(model, scores, threat, budget):
    """(atoms, corners, rows), with NaN at impossible corners."""
    worlds, logs = worlds_of(model)
    moves = np.array(list(itertools.product((0, 1, 2), repeat=len(worlds))))
    moves = moves[(moves != 1).sum(axis=1) == min(len(worlds), budget or len(worlds))]
    likelihoods, logs = log_likelihoods(scores, threat), logs[:, None, None]
    for sensor, states in enumerate(worlds):
        logs = logs + likelihoods[moves[:, sensor], states[:, None], sensor]
    weights = np.exp(logs - logs.max(axis=0))
    true, false = (np.array([weights[states == state].sum(axis=0) for states in worlds]) for state in (1, 0))
    return true / (true + false)


def check_gaps(model, result):
    """Each bound is within its gap of what its witness truly reaches, and of what is printed for it."""
    found = result.witnesses
    bounding = np.flatnonzero(found.purpose != Purpose.REFUTATION)
    at = found.column[bounding], found.row[bounding]
    bounds = np.where(found.purpose[bounding] == Purpose.UPPER_BOUND, result.upper[at], result.lower[at])
    with np.errstate(all="ignore"):
        reached = true_marginals(model, found.scores, Shift(0), 1)[found.column, 0, np.arange(len(found.row))]
    allowed = np.where(result.gap[at] == 0, GAP_TOLERANCE, result.gap[at])
    assert (np.abs(bounds - reached[bounding]) <= allowed).all()
    assert (np.abs(bounds - found.marginal[bounding]) <= allowed).all()


@pytest.mark.skipif(np.finfo(LONG).eps > 1e-18, reason="this processor has no extended precision")
def test_no_certificate_is_wrong():
    rng, tried, routes = np.random.default_rng(2027), 0, set()
    while tried < int(os.environ.get("UNSWAYED_HUNT", 10_000)):
        count = int(rng.integers(2, 7))
        model = random_model(
            rng, count, scale=rng.choice([1.0, 30.0, 700.0, 1e4, 1e6, 1e9]), many_valued=False
        )
        scores = rng.random((count, ROWS)) ** rng.choice([1, 40])
        special = rng.random(scores.shape) < rng.random(ROWS)
        scores = np.where(special, rng.choice(SPECIAL, scores.shape), scores)
        threat = [Shift(rng.choice([0, 1e-9, 0.1, 1])), LogitShift(rng.choice([1e-6, 0.5, 30]))][
            rng.integers(2)
        ]
        budget = [None, None, 1, 2][rng.integers(4)]
        request = Request(budget=budget, work=rng.choice([0, 0.01]), witnesses="all")
        certifier = Certifier(Engine(model), TABLES[rng.choice(FORCED)])
        result = certifier.certify(scores, np.arange(count), threat, request)
        with np.errstate(all="ignore"):
            marginals = true_marginals(model, scores, threat, request.budget)
        assert not (marginals < result.lower[:, None]).any()
        assert not (marginals > result.upper[:, None]).any()
        check_gaps(model, result)
        for decision, choices, verdicts in zip(
            result.decisions, result.choices, result.verdicts, strict=True
        ):
            own = marginals[list(decision.columns)]
            changed = (own[0] > 0.5) != choices if len(own) == 1 else own.argmax(axis=0) != choices
            assert not (changed & ~np.isnan(own[0]) & (verdicts == Verdict.CERTIFIED)).any()
        tried += int(np.isfinite(result.lower).sum())
        routes.add(result.route)
    assert len(routes) == 6
