"""Classes under a tree of hard rules `child => parent`, which force a class's ancestors and no other atom.

Leave the classes out, and let g be the probability that a node holds given that its parent does. It depends
only on the scores in the node's own subtree, and rises with each. A class weighs its own odds times the g of
each of its ancestors. The ancestors that two classes do not share lie in separate subtrees, so comparing the
two is like comparing classes that fix a world, with g in place of each ancestor's odds.
"""

import math
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.region import NOMINAL, REST_HIGH, REST_LOW
from unswayed.certify.routes.classes.conditioning import Conditioned
from unswayed.certify.routes.classes.weights import ClassWeights, by_exception
from unswayed.engine.factors import ROUNDOFF, Kind, log_size
from unswayed.jit import kernel

LARGEST_LOG = 750.0  # of any finite, positive float
_ROOT = -1
_ROUNDINGS_OF_NODE = 8  # besides one for each child
_IMPLICATION = np.array([[0.0, 0.0], [-np.inf, 0.0]])  # by the child's state and the parent's


class Ancestors(NamedTuple):
    """The nodes of the tree, with each after its parent.

    Attributes:
        columns: Each node's column.
        parents: Each node's parent's place, or -1.
        biases: Each node's own log-odds.
        above_classes: For each class, the place of the deepest node that it forces, or -1.
    """

    columns: Ints
    parents: Ints
    biases: Floats
    above_classes: Ints


def open_hierarchy(model: Conditioned, columns: int) -> tuple[ClassWeights, Ancestors] | None:
    """See a model as such a tree, if it is one.

    Args:
        model: The model, seen from each class.
        columns: The number of the model's columns.
    """
    graph = model.graph
    if {graph.sites[site].kind for site in model.allowed} != {Kind.BOOLEAN}:
        return None
    priors = np.where(model.live, graph.unary[model.site], -np.inf)
    rounding = graph.rounding
    parent_of: dict[int, int] = {}
    for scope, logs in model.tables:
        if len(scope) == 1 and ((logs[0] == logs[1]) | (logs[0] == -np.inf)).all():
            priors += logs[1]
            rounding += ROUNDOFF * log_size(priors)
        elif logs.shape == (2, 2, 1) and (logs[..., 0] == _IMPLICATION).all() and scope[0] not in parent_of:
            parent_of[scope[0]] = scope[1]
        elif logs.shape == (2, 2, 1) and (logs[..., 0] == _IMPLICATION.T).all() and scope[1] not in parent_of:
            parent_of[scope[1]] = scope[0]
        else:
            return None
    depth_of = _depths(list(model.allowed), parent_of)
    if len(depth_of) < len(model.allowed):
        return None
    depths = np.array(list(depth_of.values()))
    biases = np.array([graph.unary[site][1] - graph.unary[site][0] for site in depth_of])
    # An atom that is true in every class has no rule left, and is no class's ancestor.
    forced = (
        np.array([~model.allowed[site][0] for site in depth_of]) & model.live & (biases < np.inf)[:, None]
    )
    if (forced.sum(axis=0) != (forced * depths[:, None]).max(axis=0)).any():
        return None  # some class lies under two nodes, of which neither is above the other
    place_of = {site: place for place, site in enumerate(depth_of)}
    ancestors = Ancestors(
        np.array([graph.sites[site].columns[0] for site in depth_of]),
        np.array([place_of[parent_of[site]] if site in parent_of else _ROOT for site in depth_of]),
        biases,
        np.where(forced.any(axis=0), (forced * depths[:, None]).argmax(axis=0), _ROOT),
    )
    tilts = zip(ancestors.columns.tolist(), np.where(forced, np.inf, -np.inf), strict=True)
    rounding += int(depths.max()) * _rounding(ancestors)
    return by_exception(model, priors, tilts, columns, rounding), ancestors


def _depths(sites: list[int], parent_of: dict[int, int]) -> dict[int, int]:
    """Each site's depth, from 1, with parents first. Sites on or below a cycle are left out."""
    children: dict[int, list[int]] = {site: [] for site in sites}
    for child, parent in parent_of.items():
        children[parent].append(child)
    depth_of = {site: 1 for site in sites if site not in parent_of}
    order = list(depth_of)
    for site in order:
        depth_of.update(dict.fromkeys(children[site], depth_of[site] + 1))
        order += children[site]
    return depth_of


def _rounding(ancestors: Ancestors) -> float:
    """A bound on the error in the logarithm of any g."""
    sizes = LARGEST_LOG + np.nan_to_num(np.abs(ancestors.biases), posinf=0.0)  # no partial sum is larger
    roundings = np.full(len(sizes), _ROUNDINGS_OF_NODE)
    for node, parent in reversed(list(enumerate(ancestors.parents.tolist()))):
        if parent != _ROOT:
            sizes[parent] += sizes[node]
            roundings[parent] += 1
    return ROUNDOFF * float(sizes @ roundings)


@kernel
def weigh_ancestors(ancestors: Ancestors, logs: Floats, conflicts: Ints) -> None:
    """Replace the ends of each node's log-odds with those of the logarithm of its g.

    Args:
        ancestors: The tree.
        logs: (rows, columns, 2), changed in place.
        conflicts: Receives 1, as (rows, nodes, 2), where a score of 0 meets a child that is certain.
    """
    below = np.empty(len(ancestors.columns))
    for row in range(len(logs)):
        for side in range(2):
            below[:] = 0.0
            for node in range(len(below) - 1, -1, -1):
                total = logs[row, ancestors.columns[node], side] + ancestors.biases[node] + below[node]
                if math.isnan(total):  # that point is impossible, so the end that cannot give way wins
                    conflicts[row, node, side] = 1
                    total = -math.inf if side else math.inf
                excess = math.log1p(math.exp(-abs(total)))
                logs[row, ancestors.columns[node], side] = min(total, 0.0) - excess
                if ancestors.parents[node] != _ROOT:
                    below[ancestors.parents[node]] += max(total, 0.0) + excess


@kernel
def move_subtrees(ancestors: Ancestors, conflicts: Ints, corners: Ints) -> None:
    """Extend corners from the nodes whose g is at an end to the scores that take it there.

    Args:
        ancestors: The tree.
        conflicts: What `weigh_ancestors` found.
        corners: (rows, columns), changed in place.
    """
    sides = np.empty(len(ancestors.columns), np.int64)
    for row in range(len(corners)):
        for node in range(len(sides)):
            column = ancestors.columns[node]
            parent = ancestors.parents[node]
            inherits = parent != _ROOT and corners[row, column] == NOMINAL
            sides[node] = sides[parent] if inherits else corners[row, column]
            if sides[node] == REST_HIGH and conflicts[row, node, REST_HIGH]:
                sides[node] = NOMINAL  # the node is ruled out, so nothing below it may become certain
            held = sides[node] == REST_LOW and conflicts[row, node, REST_LOW]
            corners[row, column] = NOMINAL if held else sides[node]
