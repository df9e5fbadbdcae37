"""All bounds for many classes under rules `child => parent`, in linear time and with a gap."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.region import NOMINAL, REST_HIGH, REST_LOW, Region
from unswayed.certify.rounding import rounding_of
from unswayed.certify.routes.classes.conditioning import on_largest_site
from unswayed.certify.routes.classes.hierarchy import open_hierarchy
from unswayed.certify.routes.classes.passes import FAMILIES, ClassHierarchy, bound_odds, reach_odds
from unswayed.certify.routes.protocols import ExactRoute, Extremes, RouteQuestion
from unswayed.engine import Engine
from unswayed.engine.factors import ROUNDOFF

_FEWEST_CLASSES = 100  # with fewer, branching on the ratios of all pairs is affordable, and closes gaps
_ROUNDINGS_OF_NODE = 8
_NO_COLUMN = -1
_UNMOVED = -1  # in place of a family of corners


@dataclass(frozen=True, eq=False)
class ImplicationTree(ExactRoute):
    """The route for a `tree` whose nodes have these `columns`. `roundings` counts those in one result."""

    name = "intervals on a tree of implications"

    engine: Engine
    tree: ClassHierarchy
    columns: Ints
    rounding: float
    roundings: float

    @staticmethod
    def find(question: RouteQuestion, fewest: int = _FEWEST_CLASSES) -> "ImplicationTree | None":
        """Take this route if there is no budget, and the model is such a tree.

        Args:
            question: The model and the options.
            fewest: The fewest classes for which the route is worth its gaps.
        """
        return None if question.region.budget else question.prepared(_implication_tree, fewest)

    def extremes(self, region: Region, query: Ints) -> Extremes:
        logs = np.stack([self._logs(region, REST_LOW), self._logs(region, REST_HIGH)], axis=2)
        bounds = np.empty(logs.shape)
        bound_odds(self.tree, logs, bounds)
        reached = np.broadcast_to([np.inf, -np.inf], logs.shape).copy()
        families = np.full(logs.shape, _UNMOVED, np.int8)
        reach_odds(self.tree, logs, reached, families)
        # Scores that are pushed to certainties may rule out every world, so corners are tried without those.
        risky = np.where(self.tree.is_class[:, None], logs == np.inf, np.isinf(logs))
        resting = self._logs(region, NOMINAL)[..., None]
        risky &= logs != resting
        rows = np.flatnonzero(risky.any(axis=(1, 2)))
        improved = reached[rows]
        cautious = np.full(improved.shape, _UNMOVED, np.int8)
        reach_odds(self.tree, np.where(risky, resting, logs)[rows], improved, cautious)
        reached[rows] = improved
        families[rows] = np.where(cautious == _UNMOVED, families[rows], cautious + FAMILIES)

        node_of = np.empty(len(self.engine.variable_of) + 1, np.int64)  # the last entry is for no column
        node_of[self.columns] = np.arange(len(self.columns))
        with np.errstate(over="ignore"):
            outer, inner = (
                1 / (1 + np.exp(-odds[:, node_of[query]].T, order="C")) for odds in (bounds, reached)
            )
        nominal = self.engine.run(region.ends[NOMINAL], region.given, query, threads=1).marginals
        unmoved = np.array([inner[0] >= nominal, inner[1] <= nominal])
        families[:, node_of[query]] = np.where(unmoved.T, _UNMOVED, families[:, node_of[query]])
        least, greatest = np.where(unmoved, nominal, inner)

        def corners(rows: Ints, columns: Ints, raising: Bools) -> Ints:
            goal = node_of[columns, None]
            given = node_of[region.given]
            side = raising.astype(np.int8)[:, None]
            family = families[rows[:, None], goal, side]
            related = np.maximum(goal, given) < self.tree.ends[np.minimum(goal, given)]
            sides = np.where(related, side, np.where(self.tree.is_class[given], family, family >> 1) & 1)
            spared = (family >= FAMILIES) & risky[rows[:, None], given, sides]
            return np.where(spared | (family == _UNMOVED), NOMINAL, sides)

        sizes = np.abs(np.nan_to_num(np.append(logs, resting, axis=2), posinf=0.0, neginf=0.0)).max(axis=2)
        biases = np.abs(self.tree.biases).sum(where=np.isfinite(self.tree.biases))
        rounding = self.rounding + ROUNDOFF * self.roundings * ((sizes + 1).sum(axis=1) + biases)
        return Extremes(outer[0], outer[1], rounding, corners, (least, greatest))

    def _logs(self, region: Region, code: int) -> Floats:
        """One end of each node's score, in log-odds, as (rows, nodes)."""
        odds, columns = region.odds(self.engine.trust, code)
        logs = np.zeros((len(self.engine.variable_of) + 1, region.row_count))
        with np.errstate(divide="ignore"):
            logs[columns] = np.log(odds)
        return np.ascontiguousarray(logs[self.columns].T)


def _implication_tree(engine: Engine, fewest: int) -> ImplicationTree | None:
    model = on_largest_site(engine.plan.graph, fewest)
    if not model or not (hierarchy := open_hierarchy(model, len(engine.model.columns))):
        return None
    weights, ancestors = hierarchy
    named = model.graph.sites[model.site].columns
    unnamed = [_NO_COLUMN] * (len(weights.priors) - len(named))
    columns = np.array([_NO_COLUMN, *ancestors.columns, *named, *unnamed])
    biases = np.array([np.inf, *ancestors.biases, *weights.priors])
    parents = np.array([-1, *ancestors.parents + 1, *ancestors.above_classes + 1])
    paths: list[tuple[int, ...]] = [(0,)]
    for node, parent in enumerate(parents[1:].tolist(), 1):
        paths.append((*paths[parent], node))
    order = np.array(sorted(range(len(paths)), key=paths.__getitem__))
    parents = order.argsort()[parents[order][1:]]  # of all but the root, by their new places
    sizes = np.bincount([node for path in paths for node in path])
    tree = ClassHierarchy(
        biases=biases[order],
        is_class=order > len(ancestors.columns),
        ends=np.arange(len(order)) + sizes[order],
        starts=np.sort(parents).searchsorted(np.arange(len(order) + 1)),
        children=parents.argsort(kind="stable") + 1,
    )
    # An error in G passes into the h of each ancestor, and from there into each level of the pass down.
    roundings = _ROUNDINGS_OF_NODE * len(order) * max(map(len, paths)) ** 2
    return ImplicationTree(
        engine, tree, columns[order], 4 * weights.rounding + rounding_of(engine), roundings
    )
