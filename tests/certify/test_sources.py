"""Budgets over sources, and thresholds that differ by atom, against enumeration."""

import numpy as np
import pytest

from tests.certify.checking import check, random_case, random_request, random_sources
from tests.certify.families import pair_forest
from tests.certify.forcing import TABLES
from tests.enumeration import booleans, implies, random_model
from unswayed.certify import Certifier, Request
from unswayed.engine import Engine
from unswayed.errors import OptionError
from unswayed.model import Model, Rule
from unswayed.threats import LogitShift, Shift


@pytest.mark.parametrize("table", TABLES)
def test_a_source_counts_once_on_every_route(table):
    rng = np.random.default_rng([1, len(table)])
    for work in [0.0, 100.0] * (3 if table == "lagrangian" else 6):
        model = random_model(rng, int(rng.integers(4, 7)))
        request = Request(budget=int(rng.integers(1, 3)), sources=random_sources(rng, model), work=work)
        check(model, *random_case(rng, model), request, exact=work > 0, routes=TABLES[table])


def test_sources_on_a_tree_need_no_search():
    rng = np.random.default_rng(2)
    routes = set()
    for _ in range(30):
        model = pair_forest(rng, 6)
        request = Request(budget=int(rng.integers(1, 3)), sources=random_sources(rng, model), work=0)
        routes.add(check(model, *random_case(rng, model), request).route)
    assert "tree with a budget or known signs, for each choice of sources" in routes


def test_any_one_of_three_large_vendors_is_taken_over_exactly():
    model = Model(booleans(91), tuple(Rule(implies(sensor, 90), 0.1) for sensor in range(90)))
    engine, given = Engine(model), np.arange(90)
    scores = np.random.default_rng(3).random((90, 5))
    vendors = given.reshape(3, 30)
    request = Request(query=[90], budget=1, sources=vendors.tolist())
    result = Certifier(engine).certify(scores, given, Shift(1), request)
    for end, bound, worst in ((0.0, result.lower, np.min), (1.0, result.upper, np.max)):
        taken = [np.where(np.isin(given, own)[:, None], end, scores) for own in vendors]
        truth = worst([engine.run(each, given, np.array([90])).marginals for each in taken], axis=0)
        np.testing.assert_allclose(bound, truth, atol=1e-9)
    assert result.route == "known signs, for each choice of sources"
    assert result.gap.max() == 0


def test_a_sensor_in_two_sources_is_refused():
    certifier = Certifier(Engine(Model(booleans(3))))
    with pytest.raises(OptionError, match="two sources"):
        certifier.certify(np.full((3, 1), 0.5), np.arange(3), Shift(1), Request(sources=[[0, 1], [1, 2]]))


@pytest.mark.parametrize("table", TABLES)
def test_each_atom_is_decided_at_its_own_threshold(table):
    rng = np.random.default_rng([4, len(table)])
    for _ in range(5):
        model = random_model(rng, 5, many_valued=False, group=False)
        given, thresholds = np.arange(5), rng.uniform(0.05, 0.95, 5)
        request = Request(threshold=thresholds, budget=random_request(rng, given).budget, work=100.0)
        result = check(model, rng.random((5, 4)), given, LogitShift(0.5), request, routes=TABLES[table])
        for decision, choices in zip(result.decisions, result.choices, strict=True):
            if len(decision.columns) == 1:
                (column,) = decision.columns
                assert (choices == (result.marginals[column] > thresholds[column])).all()
