"""Tables of routes that make a certifier take one route, whatever it would have chosen."""

from functools import partial

from unswayed.certify.routes import ROUTES
from unswayed.certify.routes.corners import AllCorners
from unswayed.certify.routes.lagrangian import LagrangianBound
from unswayed.certify.routes.ratios import RatioBranching
from unswayed.certify.routes.ratios_then_corners import RatiosThenCorners


def all_corners(question):
    return AllCorners(question.engine)


def ratios_then_corners(question):
    return RatiosThenCorners(RatioBranching.find(question), all_corners(question))


CORNERS = (all_corners,)
RATIOS = (LagrangianBound.if_requested, RatioBranching.find)
QUICK_RATIOS = (partial(RatioBranching.find, thorough=False),)  # as a large model gets them
RATIOS_THEN_CORNERS = (ratios_then_corners,)
LAGRANGIAN = (LagrangianBound.with_branching,)
TABLES = {
    "default": ROUTES,
    "corners": CORNERS,
    "ratios": RATIOS,
    "quick ratios": QUICK_RATIOS,
    "ratios then corners": RATIOS_THEN_CORNERS,
    "lagrangian": LAGRANGIAN,
}
