"""A hunt for a wrong certificate, with no tolerance, against extended precision.

Set UNSWAYED_HUNT to the number of certificates to try.
"""

import itertools
import os
from dataclasses import replace

import numpy as np
import pytest

from tests.certify import families
from tests.certify.checking import random_sources, sensors_of
from tests.certify.forcing import CLASS_TREE, COUNTS, IMPLICATIONS, TABLES
from tests.enumeration import random_model
from unswayed.certify import Certifier, Purpose, Request, Verdict
from unswayed.certify.rounding import GAP_TOLERANCE
from unswayed.certify.routes import ROUTES, counts
from unswayed.engine import Engine
from unswayed.engine.trust import LARGEST_LOG_ODDS
from unswayed.engine.wide import WideEngine
from unswayed.model import Trust
from unswayed.model.formulas import truth
from unswayed.threats import LogitShift, Shift

LONG = np.longdouble
ROWS = 24
SPECIAL = [0.0, 1.0, 0.5, 0.5, 1e-300, 1e-150, 1e-17, 1 - 2**-53, 1 - 1e-9, np.nan]
CLASSES = [3, 4, 5]
EVERY_ROUTE = {
    "known signs",
    "cut vertices",
    "cut vertices with soft counts",
    "tree with a budget",
    "tree of classes",
    "one comparison with each rival",
    "intervals on a tree of implications",
    "all corners",
    "ratio bounds, then all corners",
    "ratio bounds with branching",
    "Lagrangian bound with branching",
    "known signs, for each choice of sources",
    "ratio bounds with branching, for each choice of sources",
}


def random_problem(rng, scale):
    """A model of Booleans, a table of routes, and the columns of a class if only its verdict is wanted."""
    match rng.integers(15):
        case 0:
            return families.sibling_blocks(rng, scale), ROUTES, None
        case 1:
            return families.pair_forest(rng, int(rng.integers(2, 7)), scale), ROUTES, None
        case 2:
            return families.taxonomy(rng, 3, 3, scale, many_valued=False), CLASS_TREE, None
        case 3:
            return families.attributes(rng, 3, 3, scale, nested=True, many_valued=False), CLASS_TREE, None
        case 4:
            return families.taxonomy(rng, 3, 3, scale, closed=False, many_valued=False), ROUTES, CLASSES
        case 5:
            return families.attributes(rng, 3, 3, scale, many_valued=False), ROUTES, CLASSES
        case 6 | 7:
            return families.counted(rng, int(rng.integers(2, 5)), scale), COUNTS, None
        case 8:
            return families.taxonomy(rng, 3, 3, scale, closed=False, many_valued=False), IMPLICATIONS, None
    model = random_model(rng, int(rng.integers(2, 7)), scale=scale, many_valued=False)
    return model, TABLES[rng.choice(list(TABLES))], None


def with_trust(rng, model):
    def trust():
        empty = rng.random() if rng.random() < 0.5 else None
        return Trust(rng.choice([0.0, 0.3, 1.0, 20.0]), rng.normal(), rng.choice([2.0, np.inf]), empty)

    return replace(model, trust=tuple((name, trust()) for name in model.columns if rng.random() < 0.5))


def worlds_of(model):
    worlds = np.array(list(itertools.product((0, 1), repeat=len(model.variables)))).T
    logs = np.zeros(worlds.shape[1], LONG)
    for rule in model.rules:
        holds = truth(rule.formula, lambda atom: worlds[atom.variable] == atom.state)
        logs += np.where(holds, 0.0, -np.inf) if rule.weight is None else holds * rule.weight
    for table in model.tables:
        logs += np.log(table.values.astype(LONG)[tuple(worlds[index] for index in table.scope)])
    return worlds[:, logs > -np.inf], logs[logs > -np.inf]


def log_odds(model, scores, threat):
    """(moves down, still or up; sensors; rows), after trust."""
    true, moves = scores.astype(LONG), np.array([-1, 0, 1], LONG)[:, None, None] * threat.size
    if isinstance(threat, LogitShift):
        logs = np.log(true) - np.log(1 - true) + moves
    else:
        logs = np.log((true + moves).clip(0, 1)) - np.log(((1 - true) - moves).clip(0, 1))
    for name, trust in model.trust:
        column = list(model.columns).index(name)
        own = logs[:, column]
        if trust.empty is not None:
            own[np.isnan(own)] = np.log(LONG(trust.empty)) - np.log(1 - LONG(trust.empty))
        own = np.where(np.isinf(own) & (trust.scale == 0), 0, trust.scale * own)
        own = own.clip(-trust.clip, trust.clip) + trust.bias
        logs[:, column] = np.where(np.isinf(own), own, own.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
    return np.where(np.isnan(logs), 0, logs)


def corners_of(model, request):
    """(corners, sensors): 0 for down, 1 for still and 2 for up."""
    sensor = sensors_of(model, request.sources)
    sensors = np.unique(sensor)
    corners = []
    for chosen in itertools.combinations(sensors, min(len(sensors), request.budget or len(sensors))):
        corners += itertools.product(*((0, 2) if own in chosen else (1,) for own in sensor))
    return np.array(corners)


def true_marginals(model, scores, threat, moves):
    """(atoms, corners, rows), with NaN at impossible corners."""
    with np.errstate(all="ignore"):
        worlds, logs = worlds_of(model)
        odds = log_odds(model, scores, threat)
        likelihoods, logs = np.minimum(np.stack([-odds, odds], axis=1), 0), logs[:, None, None]
        for sensor, states in enumerate(worlds):
            logs = logs + likelihoods[moves[:, sensor], states[:, None], sensor]
        weights = np.exp(logs - logs.max(axis=0))
        true, false = (
            np.array([weights[states == state].sum(axis=0) for states in worlds]) for state in (1, 0)
        )
        return true / (true + false)


def changes(marginals, decision, choices, request):
    """Where a decision is not the one that was made. A tie between classes is neither."""
    own = marginals[list(decision.columns)]
    if len(own) > 1:
        return own.max(axis=0) > np.take_along_axis(own, np.broadcast_to(choices, own[:1].shape), 0)[0]
    return ((own[0] > request.threshold[decision.columns[0]]) != choices) & ~np.isnan(own[0])


def check_witnesses(model, scores, request, result):
    """Witnesses keep to the budget, refute what they claim to, and lie within the gap of their bounds."""
    found = result.witnesses
    moved = (found.scores != scores[:, found.row]) & ~np.isnan(found.scores)
    sensor = sensors_of(model, request.sources)
    assert not request.budget or all(len(set(sensor[own])) <= request.budget for own in moved.T)
    marginals = true_marginals(model, found.scores, Shift(0), np.ones((1, len(scores)), int))[:, 0]
    for decision, choices in zip(result.decisions, result.choices, strict=True):
        own = (found.purpose == Purpose.REFUTATION) & np.isin(found.column, decision.columns)
        assert changes(marginals[:, own], decision, choices[found.row[own]], request).all()
    bounding = np.flatnonzero(found.purpose != Purpose.REFUTATION)
    at = found.column[bounding], found.row[bounding]
    bounds = np.where(found.purpose[bounding] == Purpose.UPPER_BOUND, result.upper[at], result.lower[at])
    allowed = np.where(result.gap[at] == 0, GAP_TOLERANCE, result.gap[at])
    assert (np.abs(bounds - marginals[found.column[bounding], bounding]) <= allowed).all()
    assert (np.abs(bounds - found.marginal[bounding]) <= allowed).all()


def hunt_once(rng, compile_model=Engine):
    """Returns the number of certificates that were checked, and the route."""
    model, routes, classes = random_problem(rng, rng.choice([1.0, 1.0, 30.0, 700.0, 1e4, 1e6, 1e9]))
    model = with_trust(rng, model) if rng.random() < 0.3 else model
    count = len(model.variables)
    scores = rng.random((count, ROWS)) ** rng.choice([1, 40])
    special = rng.random(scores.shape) < rng.random(ROWS)
    scores = np.where(special, rng.choice(SPECIAL, scores.shape), scores)
    threat = [Shift(rng.choice([0, 1e-9, 0.1, 1])), LogitShift(rng.choice([1e-6, 0.5, 30]))][rng.integers(2)]
    request = Request(
        query=classes,
        verdicts_only=classes is not None,
        budget=[None, None, 1, 2][rng.integers(4)],
        sources=random_sources(rng, model) if rng.random() < 0.5 else (),
        threshold=rng.choice([0.5, 0.5, 0.01, 0.9], count),
        work=rng.choice([0, 0.01]),
        witnesses="all",
    )
    result = Certifier(compile_model(model), routes).certify(scores, np.arange(count), threat, request)
    marginals = true_marginals(model, scores, threat, corners_of(model, request))
    if classes is None:
        assert not (marginals < result.lower[:, None]).any()
        assert not (marginals > result.upper[:, None]).any()
    for decision, choices, verdicts in zip(result.decisions, result.choices, result.verdicts, strict=True):
        assert not (changes(marginals, decision, choices, request) & (verdicts == Verdict.CERTIFIED)).any()
    check_witnesses(model, scores, request, result)
    return int((result.status == 0).sum()) * (1 if classes else count), result.route


@pytest.mark.skipif(np.finfo(LONG).eps > 1e-18, reason="this processor has no extended precision")
def test_no_certificate_is_wrong(monkeypatch):
    monkeypatch.setattr(counts, "_FEWEST_MEMBERS", 2)  # so that counts small enough to enumerate are blocks
    tried, routes = 0, set()
    for trial in itertools.count():
        certificates, route = hunt_once(np.random.default_rng([2027, trial]))
        tried += certificates
        routes.add(route)
        if tried >= int(os.environ.get("UNSWAYED_HUNT", 25_000)):
            break
    assert routes >= EVERY_ROUTE


@pytest.mark.skipif(np.finfo(LONG).eps > 1e-18, reason="this processor has no extended precision")
def test_no_certificate_of_a_wide_model_is_wrong():
    tried = 0
    for trial in itertools.count():
        certificates, route = hunt_once(np.random.default_rng([2028, trial]), lambda m: WideEngine(m, "wide"))
        assert route == "self-avoiding walks"
        tried += certificates
        if tried >= int(os.environ.get("UNSWAYED_HUNT", 25_000)) / 4:
            break
