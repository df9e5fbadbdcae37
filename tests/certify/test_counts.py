"""Wide counts: exact where their signs are known, and with an honest gap elsewhere."""

import numpy as np
import pytest
from scipy.special import expit

from tests.certify.checking import check, random_case, random_sources
from tests.certify.families import counted
from tests.certify.forcing import COUNTS
from tests.enumeration import booleans
from unswayed.certify import Certifier, Request
from unswayed.certify.routes import counts
from unswayed.engine import Engine
from unswayed.model import Model, Rule
from unswayed.model.formulas import Atom, Cardinality, Iff, Not, Or
from unswayed.threats import LogitShift, Shift

SEVENTY = Cardinality(tuple(map(Atom, range(200))), 70, 200)


@pytest.fixture
def narrow_counts(monkeypatch):
    """Take even a count that is small enough to enumerate as a block of its own."""
    monkeypatch.setattr(counts, "_FEWEST_MEMBERS", 2)


@pytest.mark.usefixtures("narrow_counts")
@pytest.mark.parametrize("scale", [2.0, 400.0])
@pytest.mark.parametrize("hard", [True, False])
def test_a_count_is_bounded_soundly_and_exactly_where_signs_are_known(hard, scale):
    rng = np.random.default_rng([hard, int(scale)])
    for _ in range(50):
        members = int(rng.integers(3, 6))
        model = counted(rng, members, scale, hard=hard)
        request = Request(budget=1, sources=random_sources(rng, model)) if rng.random() < 0.2 else Request()
        case = random_case(rng, model, rows=5, extreme=scale > 2)
        result = check(model, *case, request, exact=hard, routes=COUNTS)
        assert request.budget or result.route.startswith("cut vertices")
        assert not (result.gap[members] > 0).any()


@pytest.mark.parametrize("threat", [LogitShift(0.2), Shift(0.1)])
def test_at_least_70_of_200_is_exact(threat):
    scores = expit(np.random.default_rng(1).normal(-0.8, 1.5, (200, 3)))
    given = np.arange(200)
    low, high = threat.ends(scores, np.array([threat.size]))
    for formula, weight in (
        (Iff(Atom(200), SEVENTY), None),
        (Or((Not(SEVENTY), Atom(200))), 4.0),
        (SEVENTY, None),
    ):
        engine = Engine(Model(booleans(201), (Rule(formula, weight),)))
        result = Certifier(engine).certify(scores, given, threat)
        exact = [200] if weight else slice(None)
        assert result.gap[exact].max() == 0
        # The alarm rises with every sensor, and under the hard count a sensor falls as the others rise.
        column = 0 if formula is SEVENTY else 200
        raised = (given == 0)[:, None] if formula is SEVENTY else True
        for bound, corner in (
            (result.upper, np.where(raised, high, low)),
            (result.lower, np.where(raised, low, high)),
        ):
            truth = engine.run(corner, given, np.array([column])).marginals[0]
            np.testing.assert_allclose(bound[column], truth, atol=1e-8)
