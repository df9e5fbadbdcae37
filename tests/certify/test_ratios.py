"""The worked examples of the manual's page on ratio bounds, and where those bounds are exact."""

import math

import numpy as np
import pytest

from tests.certify.forcing import CORNERS, QUICK_RATIOS, RATIOS
from tests.enumeration import booleans, implies
from unswayed.certify import Certifier, Request
from unswayed.engine import Engine
from unswayed.model import Model, Rule, parse_rules
from unswayed.threats import LogitShift


def bounds_on_q(formulas, routes, work):
    model = parse_rules("\n".join(f"{math.log(4)} {formula}" for formula in formulas))
    a, b, q = (list(model.columns).index(name) for name in "abq")
    request = Request(query=[q], attacked=[a, b], work=work)
    certifier = Certifier(Engine(model), routes)
    found = certifier.certify(np.full((3, 1), 0.5), np.arange(3), LogitShift(math.log(2)), request)
    return found.lower[0, 0], found.upper[0, 0]


def test_what_two_weights_share_cancels():
    assert bounds_on_q(["a => q", "b => q"], RATIOS, work=0) == pytest.approx((0.64, 0.8))


def test_opposed_paths_leave_a_gap_that_branching_closes():
    triangle = ["a => q", "b => !q", "a => b"]
    assert bounds_on_q(triangle, RATIOS, work=0) == pytest.approx((0.358, 0.510), abs=5e-4)
    assert bounds_on_q(triangle, RATIOS, work=1) == pytest.approx((4 / 11, 0.5))


@pytest.mark.parametrize("routes", [RATIOS, QUICK_RATIOS])
def test_trees_need_no_branching(routes):
    rng = np.random.default_rng(0)
    for _ in range(10):
        rules = [Rule(implies(child, int(rng.integers(child))), 2 * rng.normal()) for child in range(1, 8)]
        engine = Engine(Model(booleans(8), tuple(rules)))
        question = rng.random((8, 3)), np.arange(8), LogitShift(1.0), Request(work=0)
        found = Certifier(engine, routes).certify(*question)
        truth = Certifier(engine, CORNERS).certify(*question)
        np.testing.assert_allclose([found.lower, found.upper], [truth.lower, truth.upper], atol=1e-9)
