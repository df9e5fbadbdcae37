"""Two kinds of model that are forests of Boolean nodes: rules on pairs, and classes under a taxonomy."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from unswayed.arrays import Floats
from unswayed.certify.routes.classes.weights import ClassWeights
from unswayed.certify.routes.two_state import TwoStateGraph


@dataclass(eq=False)
class ForestNode:
    """A Boolean variable, with all that hangs below it.

    Attributes:
        bias: Its own log-odds.
        columns: The columns that hold exactly when it does (True), or exactly when it does not (False).
        linked: Children, each with the log-weights by this node's state and the child's.
        alternatives: Children of which exactly one holds if this node does, and otherwise none.
    """

    bias: float = 0.0
    columns: dict[int, bool] = field(default_factory=dict)
    linked: list[tuple["ForestNode", Floats]] = field(default_factory=list)
    alternatives: list["ForestNode"] = field(default_factory=list)


def pair_forest(model: TwoStateGraph) -> list[ForestNode] | None:
    """Give the roots of a model whose factors join pairs and close no loop, or otherwise None.

    Args:
        model: The model.
    """
    graph = model.graph
    if any(len(factor.scope) > 2 for factor in graph.factors):
        return None
    nodes = [ForestNode(float(values[1] - values[0])) for values in graph.unary]
    for column, variable in enumerate(model.variable_of.tolist()):
        nodes[variable].columns[column] = bool(model.positive[column])
    links = defaultdict(list)
    for factor in graph.factors:
        first, second = factor.scope
        links[first].append((second, factor.log_values))
        links[second].append((first, factor.log_values.T))
    roots = []
    placed = set[int]()
    for root in range(len(nodes)):
        if root in placed:
            continue
        roots.append(nodes[root])
        placed.add(root)
        queue = [root]
        for parent in queue:
            for child, logs in links[parent]:
                if child not in placed:
                    placed.add(child)
                    nodes[parent].linked.append((nodes[child], logs))
                    queue.append(child)
    return roots if len(graph.factors) == len(nodes) - len(roots) else None


def class_forest(weights: ClassWeights) -> list[ForestNode] | None:
    """Give the roots of a model whose columns each split the classes in two, with no two splits crossing.

    Args:
        weights: The classes' weights.

    Returns:
        The root of the taxonomy, and a root for each column that ignores the class; or otherwise None.
    """
    class_of = np.arange(len(weights.priors)).repeat(np.diff(weights.starts))
    by_column = weights.columns.argsort(kind="stable")
    counts = np.bincount(weights.columns, minlength=len(weights.usual))
    entries_of = np.split(by_column, counts.cumsum()[:-1])
    nodes = [ForestNode(np.inf)]
    sizes = [len(weights.priors) + 1]  # the classes under each node; no column is taken for the root itself
    roots = nodes.copy()
    deepest = np.zeros(len(weights.priors), np.int64)
    # A column's exceptions are at most half of the classes, so two that do not cross are nested or apart.
    for column in np.argsort(-counts, kind="stable").tolist():
        usual = float(weights.usual[column])
        entries = entries_of[column]
        if not len(entries):
            roots.append(ForestNode(usual, {column: True}))
            continue
        members = class_of[entries]
        above = deepest[members[0]]
        tilt = float(weights.tilts[entries[0]])
        if len(entries) > 1 and ((deepest[members] != above) | (weights.tilts[entries] != tilt)).any():
            return None
        if len(members) < sizes[above]:
            deepest[members] = len(nodes)
            nodes.append(ForestNode())
            sizes.append(len(members))
            nodes[above].alternatives.append(nodes[-1])
        _attach(nodes[deepest[members[0]]], column, usual, tilt)
    for index in np.flatnonzero(weights.priors > -np.inf).tolist():
        prior = float(weights.priors[index])
        if sizes[deepest[index]] == 1:
            nodes[deepest[index]].bias = prior
        else:
            nodes[deepest[index]].alternatives.append(ForestNode(prior))
    return roots


def _attach(node: ForestNode, column: int, outside: float, inside: float) -> None:
    """Join a column to the node for a set of classes, given its tilts outside and inside that set."""
    if abs(outside) == abs(inside) == np.inf:
        node.columns[column] = inside > 0
    else:
        logs = np.minimum([[-outside, outside], [-inside, inside]], 0.0)
        node.linked.append((ForestNode(0.0, {column: True}), logs))
