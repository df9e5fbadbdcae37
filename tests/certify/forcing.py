"""Tables of routes that make a certifier take one route, whatever it would have chosen."""

from functools import partial

from unswayed.certify.routes import ROUTES
from unswayed.certify.routes.blocks import BlockTree
from unswayed.certify.routes.classes import ImplicationTree
from unswayed.certify.routes.corners import AllCorners
from unswayed.certify.routes.each_takeover import ExactTakeovers, OuterTakeovers
from unswayed.certify.routes.lagrangian import LagrangianBound
from unswayed.certify.routes.ratios import RatioBranching
from unswayed.certify.routes.ratios_then_corners import RatiosThenCorners
from unswayed.certify.routes.read_once import ReadOnceTree


def all_corners(question):
    return AllCorners(question.engine)


def ratios_then_corners(question):
    return RatiosThenCorners(RatioBranching.find(question), all_corners(question))


CORNERS = (all_corners,)
RATIOS = (LagrangianBound.if_requested, RatioBranching.find)
QUICK_RATIOS = (partial(RatioBranching.find, thorough=False),)  # as a large model gets them
RATIOS_THEN_CORNERS = (ratios_then_corners,)
LAGRANGIAN = (LagrangianBound.with_branching,)
RATIOS_FOR_EACH_SOURCE = (partial(OuterTakeovers.find, finders=(RatioBranching.find,)), *RATIOS)


def before_the_others(find):
    """For a route that a small model would not reach."""
    return (find, partial(ExactTakeovers.find, finders=(find,)), *ROUTES)


CLASS_TREE = before_the_others(ReadOnceTree.of_classes)
IMPLICATIONS = before_the_others(partial(ImplicationTree.find, fewest=2))
COUNTS = before_the_others(partial(BlockTree.with_counts, soft=True))
TABLES = {
    "default": ROUTES,
    "corners": CORNERS,
    "ratios": RATIOS,
    "quick ratios": QUICK_RATIOS,
    "ratios then corners": RATIOS_THEN_CORNERS,
    "lagrangian": LAGRANGIAN,
    "ratios for each source": RATIOS_FOR_EACH_SOURCE,
}
