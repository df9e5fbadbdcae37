"""Two kinds of model that are forests of Boolean nodes: trees of blocks, and classes under a taxonomy."""

from dataclasses import dataclass, field

import numpy as np

from unswayed.arrays import Floats
from unswayed.certify.routes.classes.weights import ClassWeights
from unswayed.certify.routes.partition import GraphBlock
from unswayed.certify.routes.two_state import TwoStateGraph


@dataclass(eq=False)
class ForestNode:
    """A Boolean variable, with all that hangs below it.

    Attributes:
        bias: Its own log-odds.
        columns: The columns that hold exactly when it does (True), or exactly when it does not (False).
        linked: Sets of children, each with the log-weights by this node's state and then by theirs.
        alternatives: Children of which exactly one holds if this node does, and otherwise none.
    """

    bias: float = 0.0
    columns: dict[int, bool] = field(default_factory=dict)
    linked: list[tuple[list["ForestNode"], Floats]] = field(default_factory=list)
    alternatives: list["ForestNode"] = field(default_factory=list)


def block_forest(model: TwoStateGraph, blocks: list[GraphBlock]) -> list[ForestNode]:
    """Give the roots of a model that is cut into blocks.

    Args:
        model: The model.
        blocks: Its blocks, none of which is a count.
    """
    nodes = [ForestNode(float(values[1] - values[0])) for values in model.graph.unary]
    for column, variable in enumerate(model.variable_of.tolist()):
        nodes[variable].columns[column] = bool(model.positive[column])
    for (parent, *children), logs, _, _ in blocks:
        table = (logs - logs.max()).reshape([2] * (1 + len(children))).T
        nodes[parent].linked.append(([nodes[child] for child in children], table))
    below = {child for block in blocks for child in block.members[1:]}
    return [node for variable, node in enumerate(nodes) if variable not in below]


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
        node.linked.append(([ForestNode(0.0, {column: True})], logs))
