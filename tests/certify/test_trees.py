"""Budgets on trees, taxonomies and class verdicts, against enumeration."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from tests.certify.checking import check, random_case, random_request, random_sources
from tests.certify.families import attributes, pair_forest, sibling_blocks, taxonomy
from tests.certify.forcing import CLASS_TREE, IMPLICATIONS
from tests.enumeration import booleans, implies
from unswayed.certify import Certifier, Request, Verdict
from unswayed.engine import Engine
from unswayed.model import Model, Role, Rule, Table, Variable
from unswayed.model.formulas import Atom, OneOf
from unswayed.threats import LogitShift, Shift

RIVALS = "one comparison with each rival"


def any_request(rng, model, given):
    sources = random_sources(rng, model) if rng.random() < 0.3 else ()
    return replace(random_request(rng, given), sources=sources, work=0)


@pytest.mark.parametrize("scale", [2.0, 400.0])
def test_a_budget_on_a_forest_is_exact(scale):
    rng = np.random.default_rng(int(scale))
    for _ in range(40):
        model = pair_forest(rng, int(rng.integers(5, 8)), scale)
        request = Request(budget=int(rng.integers(1, 4)), work=0)
        result = check(model, *random_case(rng, model, extreme=scale > 2), request)
        assert result.route == "tree with a budget"


@pytest.mark.parametrize("scale", [2.0, 400.0])
def test_a_budget_on_a_tree_of_blocks_is_exact(scale):
    rng = np.random.default_rng(int(scale) + 5)
    for _ in range(30):
        model = sibling_blocks(rng, scale)
        request = Request(budget=int(rng.integers(2, 4)), work=0)
        result = check(model, *random_case(rng, model, extreme=scale > 2), request)
        assert result.route == "tree with a budget"


def test_a_two_state_variable_counts_once_on_a_tree():
    rng = np.random.default_rng(1)
    variables = tuple(Variable(f"v{index}", ("no", "yes"), Role.OPTIONAL) for index in range(4))
    for _ in range(10):
        model = Model(
            variables, (), tuple(Table(scope, rng.random((2, 2))) for scope in [(0, 1), (1, 2), (1, 3)])
        )
        assert check(model, *random_case(rng, model), Request(budget=2)).route == "tree with a budget"


@pytest.mark.parametrize("scale", [2.0, 400.0])
def test_all_bounds_on_a_tree_of_classes_are_exact(scale):
    rng = np.random.default_rng(int(scale) + 1)
    for trial in range(60):
        if trial % 2:
            model = taxonomy(rng, 4, 3, scale, allow_none=rng.random() < 0.3)
        else:
            model = attributes(rng, 4, 3, scale, nested=True)
        values, given, threat = random_case(rng, model, extreme=scale > 2)
        result = check(model, values, given, threat, any_request(rng, model, given), routes=CLASS_TREE)
        assert result.route.startswith("tree of classes")


@pytest.mark.parametrize("scale", [2.0, 400.0])
@pytest.mark.parametrize("family", [taxonomy, attributes])
def test_one_comparison_with_each_rival_settles_a_class(family, scale):
    rng = np.random.default_rng(int(scale) + 2)
    for _ in range(40):
        model = family(rng, 4, 3, scale)
        values, given, threat = random_case(rng, model, extreme=scale > 2)
        result = check(model, values, given, threat, any_request(rng, model, given), classes=[3, 4, 5, 6])
        assert result.route == RIVALS


@pytest.mark.parametrize("scale", [2.0, 400.0])
def test_a_class_is_settled_when_children_only_imply_their_parents(scale):
    rng = np.random.default_rng(int(scale) + 3)
    for _ in range(60):
        model = taxonomy(rng, 3, 5, scale, closed=False)
        case = random_case(rng, model, rows=6, extreme=scale > 2)
        assert check(model, *case, Request(work=0), classes=[5, 6, 7]).route == RIVALS


@pytest.mark.parametrize("scale", [2.0, 400.0])
def test_intervals_on_a_tree_of_implications_are_sound(scale):
    rng = np.random.default_rng(int(scale) + 4)
    gaps = widths = 0.0
    for _ in range(50):
        model = taxonomy(rng, 4, 4, scale, closed=False, allow_none=rng.random() < 0.3)
        if rng.random() < 0.2:
            model = replace(model, rules=(*model.rules, Rule(Atom(0))))
        case = random_case(rng, model, rows=6, extreme=scale > 2)
        result = check(model, *case, Request(), exact=False, routes=IMPLICATIONS)
        assert result.route == "intervals on a tree of implications"
        gaps += np.nansum(result.gap)
        widths += np.nansum(result.upper - result.lower)
    assert gaps < widths / 5


def test_the_classes_and_their_ancestors_can_be_two_sources():
    rng = np.random.default_rng(6)
    request = Request(budget=1, sources=[[0, 1, 2, 3], [4, 5, 6]], work=0)
    routes = set()
    for _ in range(20):
        model = taxonomy(rng, 3, 4, closed=False)
        routes.add(check(model, *random_case(rng, model), request, classes=[4, 5, 6]).route)
    assert routes - {RIVALS} == {f"{RIVALS}, for each choice of sources"}


def test_a_class_under_two_unrelated_atoms_that_share_a_parent_takes_another_route():
    links = [(3, 1), (3, 2), (1, 0), (2, 0), (4, 1)]
    group = Rule(OneOf((Atom(3), Atom(4), Atom(5))))
    model = Model(booleans(6), (group, *(Rule(implies(*link)) for link in links)))
    scores = np.random.default_rng(4).random((6, 8))
    assert check(model, scores, np.arange(6), Shift(0.1), Request(), classes=[3, 4, 5]).route != RIVALS


def test_thousands_of_classes_match_the_closed_form():
    count = 3000
    rng = np.random.default_rng(5)
    logits = rng.normal(0, 4, (count, 8))
    certifier = Certifier(Engine(Model(booleans(count), (Rule(OneOf(tuple(map(Atom, range(count))))),))))
    scores = 1 / (1 + np.exp(-logits))
    result = certifier.certify(scores, np.arange(count), LogitShift(0.3))
    shares = softmax(logits, axis=0)
    np.testing.assert_allclose(result.upper, 1 / (1 + (1 / shares - 1) * np.exp(-0.6)), rtol=1e-7)
    second, first = np.sort(logits, axis=0)[-2:]
    expected = np.where(first - second > 0.6, Verdict.CERTIFIED, Verdict.REFUTED)
    assert len(set(expected)) == 2
    assert (result.verdicts == expected).all()
    assert (result.route, result.gap.max()) == ("tree of classes", 0)
