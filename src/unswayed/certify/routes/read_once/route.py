"""Exact bounds on a forest, with or without a budget."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Ints
from unswayed.certify.region import NOMINAL, Region
from unswayed.certify.rounding import rounding_of
from unswayed.certify.routes.classes.conditioning import on_largest_site
from unswayed.certify.routes.classes.weights import class_weights
from unswayed.certify.routes.corners import AllCorners
from unswayed.certify.routes.each_takeover import ExactTakeovers
from unswayed.certify.routes.partition import blocks_of
from unswayed.certify.routes.protocols import ExactRoute, Extremes, RouteQuestion
from unswayed.certify.routes.read_once.forests import ForestNode, block_forest, class_forest
from unswayed.certify.routes.read_once.messages import program_for
from unswayed.certify.routes.read_once.program import ReadOnceProgram, bound_rows, trace_corners
from unswayed.certify.routes.read_once.tables import corners_tried
from unswayed.certify.routes.two_state import TwoStateGraph, two_state_graph
from unswayed.certify.search.boxes import Space
from unswayed.certify.sources import spanning_sensors, takeovers
from unswayed.engine import Engine
from unswayed.engine.factors import ROUNDOFF

_MOST_VALUES = 1 << 26  # steps times the levels of the budget, each of which takes 16 bytes
_MOST_TAKEOVERS = 64
_LARGEST_BLOCK = 10  # each of its variables gets a copy of its table
_FEW_CORNERS_COST = 3e4  # multiply-adds within which the engine beats a sweep of each table
_MOST_CORNERS = 10_000_000  # in all tables, for one row
# An error in the log-weights moves both sides of a ratio, is doubled to cover higher orders, and once more
# for the steps that add a table's entries.
_ALLOWANCES_FOR_WEIGHTS = 8


@dataclass(frozen=True, eq=False)
class ReadOnceTree(ExactRoute):
    """The route that runs one `program` on each row, in time that is linear in the size of the model."""

    name: str
    engine: Engine
    program: ReadOnceProgram
    rounding: float

    @staticmethod
    def of_blocks(question: RouteQuestion) -> ExactRoute | None:
        """Take this route if there is a budget, and the model is a tree of small blocks.

        Args:
            question: The model and the options.
        """
        if not question.region.budget or not (model := question.prepared(two_state_graph)):
            return None
        region = question.region
        if not (route := question.prepared(_block_tree, model)):
            return None
        tables = np.bincount(np.diff(route.program.starts[:, 0])).tolist()  # by their number of operands
        if tables and region.budget == 1 and AllCorners(question.engine).cost(region) <= _FEW_CORNERS_COST:
            return None
        loose = bool(region.loose.any())
        corners = sum(
            count * corners_tried(width, region.budget, loose=loose) for width, count in enumerate(tables)
        )
        return _within_budget(route, region) if corners <= _MOST_CORNERS else None

    @staticmethod
    def of_classes(question: RouteQuestion) -> ExactRoute | None:
        """Take this route if each atom hangs on a set of one site's classes, and no two such sets cross.

        Args:
            question: The model and the options.
        """
        return _within_budget(question.prepared(_class_tree), question.region)

    def extremes(self, region: Region, query: Ints) -> Extremes:
        ends = Space.of(self.engine, region).ends
        extremes = np.empty((2, len(query), region.row_count))
        roundings = np.empty(region.row_count)
        bound_rows(self.program, ends, region.budget, query, extremes, roundings)

        def corners(rows: Ints, columns: Ints, raising: Bools) -> Ints:
            codes = np.full((len(rows), ends.shape[1]), NOMINAL, np.int8)
            if len(rows):
                wanted = np.stack([rows, columns, raising], axis=1)
                trace_corners(self.program, ends, region.budget, wanted, codes)
            return codes[:, region.given]

        return Extremes(extremes[0], extremes[1], self.rounding + 2 * ROUNDOFF * roundings, corners)


def _within_budget(route: ReadOnceTree | None, region: Region) -> ExactRoute | None:
    """The program charges the budget for each column, so sensors that have several are chosen beforehand."""
    if route is None or not region.budget:
        return route
    if len(route.program.code) * (region.budget + 1) > _MOST_VALUES:
        return None
    if len(spanning_sensors(region, route.engine.variable_of)):
        return None  # the route for sources will ask again
    if not len(many_valued := spanning_sensors(region, np.arange(len(route.program.outputs)))):
        return route
    parts = takeovers(region, many_valued, _MOST_TAKEOVERS)
    return ExactTakeovers(route.name, parts, [route] * len(parts)) if parts else None


def _block_tree(engine: Engine, model: TwoStateGraph) -> ReadOnceTree | None:
    blocks = blocks_of(model)
    if blocks is None or any(len(block.members) > _LARGEST_BLOCK for block in blocks):
        return None
    rounding = model.graph.rounding + sum(block.rounding for block in blocks)
    return _route("tree with a budget", engine, block_forest(model, blocks), rounding)


def _class_tree(engine: Engine) -> ReadOnceTree | None:
    if not (model := on_largest_site(engine.plan.graph)):
        return None
    weights = class_weights(model, len(engine.model.columns))
    return _route("tree of classes", engine, class_forest(weights), weights.rounding) if weights else None


def _route(name: str, engine: Engine, roots: list[ForestNode] | None, rounding: float) -> ReadOnceTree | None:
    if roots is None:
        return None
    program = program_for(roots, len(engine.model.columns))
    return ReadOnceTree(name, engine, program, _ALLOWANCES_FOR_WEIGHTS * rounding + rounding_of(engine))
