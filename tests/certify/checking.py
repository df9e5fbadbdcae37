"""Certificates checked against enumeration of all worlds at all corners."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from tests.enumeration import Enumeration
from unswayed.certify import Box, Certifier, Purpose, Request, Verdict
from unswayed.certify.rounding import GAP_TOLERANCE
from unswayed.certify.routes import ROUTES
from unswayed.engine import Engine, Status
from unswayed.threats import LogitShift, Shift, Smoothing


def enumerated(model, scores, given, facts=()):
    """Marginals and log Z, with the trust of Boolean sensors worked out here from its definition."""
    everything = np.full((len(model.columns), scores.shape[1]), np.nan)
    everything[given] = scores
    for name, trust in model.trust:
        column = list(model.columns).index(name)
        if column in facts:
            continue
        if trust.empty is not None:
            everything[column, np.isnan(everything[column])] = trust.empty
        logs = (trust.scale * logit(everything[column])).clip(-trust.clip, trust.clip)
        everything[column] = expit(logs + trust.bias)
    return Enumeration(model).answer(everything, np.arange(len(everything)))


def sensors_of(model, sources):
    variable_of = np.array([atom.variable for atom in model.columns.values()])
    sensor = variable_of.copy()
    for number, columns in enumerate(sources):
        sensor[np.isin(variable_of, variable_of[list(columns)])] = -1 - number
    return sensor


def corner_marginals(model, given, rest, moved, budget, facts=(), sources=()):
    """(columns, corners) for one row. `rest` and `moved` are (2, lines)."""
    sensor = sensors_of(model, sources)[given]
    sensors = np.unique(sensor)
    points = []
    for chosen in itertools.combinations(
        sensors, len(sensors) if budget is None else min(budget, len(sensors))
    ):
        ends = np.where(np.isin(sensor, chosen), moved, rest)
        points += itertools.product(*(np.unique(pair) for pair in ends.T))
    marginals, log_z = enumerated(model, np.array(points).T, given, facts)
    return marginals[:, log_z > -np.inf]


def check(model, values, given, threat, request, *, exact=True, routes=ROUTES, classes=None):
    """With `classes`, only the verdict on those columns is asked for."""
    certifier = Certifier(Engine(model), routes)
    verdicts_only = replace(request, query=classes, verdicts_only=True, witnesses="refutations")
    result = quick = certifier.certify(values, given, threat, verdicts_only)
    if classes is None:
        result = certifier.certify(values, given, threat, replace(request, witnesses="all"))
    moved = np.array(threat.ends(values, np.array([float(threat.size)])))
    rest = np.array(threat.ends(values, np.zeros(1)) if threat.uncertain_at_rest else (values, values))
    if request.attacked is not None:
        moved = np.where(np.isin(given, request.attacked)[:, None], moved, rest)
    moved = np.where(np.isin(given, request.evidence)[:, None], values, moved)
    for row in np.flatnonzero(result.status == Status.OK):
        truth = corner_marginals(
            model, given, rest[..., row], moved[..., row], request.budget, request.evidence, request.sources
        )
        if classes is None:
            check_bounds(truth, result.lower[:, row], result.upper[:, row], result.gap[:, row], exact)
        for at, decision in enumerate(result.decisions):
            margins = margins_of(truth, decision, result.choices[at, row], request)
            for verdict in (result.verdicts[at, row], quick.verdicts[at, row]):
                assert verdict != Verdict.CERTIFIED or margins.min() >= 0
                assert verdict != Verdict.REFUTED or margins.min() < 0
                assert verdict != Verdict.UNDECIDED or not exact or abs(margins.min()) < 1e-7
    for answer in (result, quick):
        check_witnesses(model, given, answer, rest, moved, request)
    return result


def check_bounds(truth, lower, upper, gap, exact):
    lowest, highest = truth.min(axis=1), truth.max(axis=1)
    assert (lower <= lowest * (1 + 1e-11)).all()
    assert (upper >= highest * (1 - 1e-11)).all()
    assert (np.maximum(lowest - lower, upper - highest) <= gap + GAP_TOLERANCE).all()
    assert not exact or (gap <= 1e-7).all()


def margins_of(marginals, decision, choice, request):
    own = marginals[list(decision.columns)]
    if len(own) == 1:
        return (own[0] - np.broadcast_to(request.threshold, len(marginals))[decision.columns[0]]) * (
            1 if choice else -1
        )
    return own[choice] - np.delete(own, choice, axis=0).max(axis=0)


def check_witnesses(model, given, result, rest, moved, request):
    budget = request.budget
    found = result.witnesses
    assert (found.purpose == Purpose.REFUTATION).sum() == (result.verdicts == Verdict.REFUTED).sum()
    marginals = enumerated(model, found.scores, given, request.evidence)[0]
    np.testing.assert_allclose(marginals[found.column, np.arange(len(found.row))], found.marginal, atol=1e-9)
    assert not ((found.scores < moved[0][:, found.row]) | (found.scores > moved[1][:, found.row])).any()
    spent = (found.scores < rest[0][:, found.row]) | (found.scores > rest[1][:, found.row])
    sensor = sensors_of(model, request.sources)[given]
    for at, (row, column, purpose) in enumerate(zip(found.row, found.column, found.purpose, strict=True)):
        assert budget is None or len(set(sensor[spent[:, at]])) <= budget
        if purpose == Purpose.REFUTATION:
            (index,) = (
                index for index, decision in enumerate(result.decisions) if column in decision.columns
            )
            assert (
                margins_of(marginals[:, [at]], result.decisions[index], result.choices[index, row], request)
                < 0
            )
        else:
            bound = (result.lower, result.upper)[purpose][column, row]
            assert abs(bound - found.marginal[at]) <= result.gap[column, row] + GAP_TOLERANCE


def random_case(rng, model, rows=4, extreme=False):
    columns = np.arange(len(model.columns))
    given = np.sort(rng.permutation(columns)[: len(columns) - rng.integers(2)])
    scores = rng.random((len(given), rows))
    special = rng.choice([0.0, 1.0, np.nan, *([1e-300, 1e-80, 1 - 1e-15] * extreme)], scores.shape)
    scores = np.where(rng.random(scores.shape) < np.linspace(0, 0.4, rows), special, scores)
    kind = rng.integers(5)
    if kind == 4:
        return np.round(scores * 200), given, Smoothing(rng.random() / 2, 1.0, 200)
    box = Box(scores * rng.random(scores.shape), np.minimum(scores + rng.random(scores.shape) / 4, 1))
    return scores, given, [Shift(rng.choice([0.03, 0.2, 1.0])), LogitShift(0.5), LogitShift(2.0), box][kind]


def random_request(rng, given):
    attacked = rng.permutation(given)[: len(given) // 2 + 1] if rng.random() < 0.3 else None
    return Request(attacked=attacked, budget=int(rng.integers(4)) if rng.random() < 0.5 else None)


def random_sources(rng, model):
    """One or two sources, of two or three variables each. Each is named by one column of each variable."""
    firsts = np.unique([atom.variable for atom in model.columns.values()], return_index=True)[1]
    shuffled = rng.permutation(firsts).tolist()
    size = int(rng.integers(2, 4))
    return [shuffled[:size], shuffled[size : size + 2]][: rng.integers(1, 3)]
