"""Passes over a tree of classes under rules `child => parent`, in logarithms.

In a subtree with no class, G is the odds of its top node, F is 1 + G, and g is G / F. The classes in it weigh
T against that if the node holds, and h = g T if its parent does. Outside a subtree, the classes weigh b with
its parent true and b' with that parent false. With s for the siblings of a child c of a node with odds o,

    b(c) = b + sum of h(s),    b'(c) = (b + b') / (o * product of F(s)).

A class then has odds h / (b + b'), and a node G (T + b) / (b + b'). A sibling's scores raise both its h and
its F, which pull opposite ways. So intervals give bounds, and a few families of corners give witnesses.
"""

import math
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.jit import kernel

FAMILIES = 4  # of corners: twice the side of the unrelated nodes, plus the side of the unrelated classes

# The weights of some subtrees together: with every atom false, with no class, and with one class.
_Weights = tuple[float, float, float]
_NO_SUBTREES = (0.0, 0.0, -math.inf)


class ClassHierarchy(NamedTuple):
    """Nodes and classes in depth-first order, after a root that always holds.

    Attributes:
        biases: Each one's own log-odds.
        is_class: Which are classes.
        ends: Where each one's subtree ends.
        starts: Where each one's children begin, in `children`.
        children: All children, by parent.
    """

    biases: Floats
    is_class: Bools
    ends: Ints
    starts: Ints
    children: Ints


@kernel
def bound_odds(tree: ClassHierarchy, logs: Floats, bounds: Floats) -> None:
    """Bound the log-odds of every node and class.

    Args:
        tree: The tree.
        logs: The ends of the scores' log-odds, as (rows, nodes, 2).
        bounds: Receives the bounds, in the same shape.
    """
    shape = logs.shape[1:]
    own, odds, within, classes = np.empty(shape), np.empty(shape), np.empty(shape), np.empty(shape)
    free, held, beside = np.empty(shape), np.empty(shape), np.empty(shape)
    for row in range(len(logs)):
        for node in range(len(own) - 1, -1, -1):
            children = tree.children[tree.starts[node] : tree.starts[node + 1]]
            bias = tree.biases[node]
            for side in range(2):
                own[node, side] = bias if math.isinf(bias) else bias + logs[row, node, side]
                # Sums from both directions give each child those of its siblings, with no subtraction.
                product = own[node, side]
                total = -math.inf
                for child in children:
                    held[child, side], beside[child, side] = product, total
                    product = _widest(product + free[child, side], side)
                    total = _plus(total, classes[child, side])
                odds[node, side], within[node, side] = product, total
                if tree.is_class[node]:
                    free[node, side], classes[node, side] = 0.0, product
                else:
                    free[node, side] = _plus(0.0, product)
                    classes[node, side] = _widest(total - _plus(0.0, -product), side)
                product = 0.0
                total = -math.inf
                for child in children[::-1]:
                    held[child, side] = _widest(held[child, side] + product, side)
                    beside[child, side] = _plus(beside[child, side], total)
                    product += free[child, side]
                    total = _plus(total, classes[child, side])
        _bound_outside(tree, odds, within, held, beside, bounds[row])


@kernel
def _bound_outside(
    tree: ClassHierarchy, odds: Floats, within: Floats, held: Floats, beside: Floats, bounds: Floats
) -> None:
    """From each node's G and T, its parent's odds times its siblings' F, and the sum of their h."""
    near = np.full(odds.shape, -math.inf)  # b
    far = np.full(odds.shape, -math.inf)  # b'
    ratio = np.zeros(odds.shape)  # b' / b, in which what the two share cancels
    for parent in range(len(odds)):
        for node in tree.children[tree.starts[parent] : tree.starts[parent + 1]]:
            for side in range(2):
                near[node, side] = _plus(near[parent, side], beside[node, side])
                outside = _plus(near[parent, side], far[parent, side])
                far[node, side] = _widest(outside - held[node, 1 - side], side)
            for side in range(2):
                growth = _plus(0.0, _widest(beside[node, 1 - side] - near[parent, side], 1 - side))
                stepped = _plus(0.0, ratio[parent, side]) - held[node, 1 - side] - growth
                ratio[node, side] = _tighter(stepped, far[node, side] - near[node, 1 - side], side)
            for side in range(2):
                own = odds[node, side]
                if near[node, 1] == far[node, 1] == -math.inf:  # no class is possible outside
                    bounds[node, side] = math.inf
                elif tree.is_class[node]:
                    bounds[node, side] = _widest(own - _plus(near[node, 1 - side], far[node, 1 - side]), side)
                else:
                    inside = _plus(0.0, _widest(within[node, side] - near[node, 1 - side], side))
                    by_ratios = own + inside - _plus(0.0, ratio[node, 1 - side])
                    first = _share(within[node, side], near[node, 0], far[node, 1 - side], side)
                    second = _share(within[node, side], near[node, 1], far[node, 1 - side], side)
                    by_ends = own + (max(first, second) if side else min(first, second))
                    bounds[node, side] = _tighter(by_ratios, by_ends, side)


@kernel
def reach_odds(tree: ClassHierarchy, logs: Floats, reached: Floats, families: Ints) -> None:
    """Try corners that take a node's ancestors and subtree one way, and keep the best family for each node.

    Args:
        tree: The tree.
        logs: The ends of the scores' log-odds, as (rows, nodes, 2).
        reached: The least and the greatest log-odds so far, in the same shape. It is improved in place.
        families: Receives the family of each corner that improves on those.
    """
    nodes = len(tree.biases)
    scores = np.empty((nodes, 2, 2))  # by side, the weights of false and of true
    inside = np.empty((FAMILIES, nodes, 3))
    siblings = np.empty((FAMILIES, nodes, 3))
    holding = np.empty((FAMILIES, nodes))  # the weight of a subtree whose node holds with no class in it
    outside = np.empty((nodes, 3))
    for row in range(len(logs)):
        for node in range(nodes):
            for side in range(2):
                scores[node, side, 0] = min(-tree.biases[node], 0.0) + min(-logs[row, node, side], 0.0)
                scores[node, side, 1] = min(tree.biases[node], 0.0) + min(logs[row, node, side], 0.0)
        for family in range(FAMILIES):
            _weigh_inside(tree, scores, family, inside[family], siblings[family], holding[family])
        for side in range(2):
            own = (FAMILIES - 1) * side  # the family that takes every score to this side
            for family in range(FAMILIES):
                _weigh_outside(tree, scores[:, side], siblings[family], outside)
                for node in range(1, nodes):
                    empty, near, far = outside[node, 0], outside[node, 1], outside[node, 2]
                    true = _plus(inside[own, node, 2] + empty, holding[own, node] + near)
                    odds = true - (inside[own, node, 0] + _plus(near, far))  # NaN at an impossible corner
                    if odds > reached[row, node, side] if side else odds < reached[row, node, side]:
                        reached[row, node, side] = odds
                        families[row, node, side] = family


@kernel
def _weigh_inside(
    tree: ClassHierarchy, scores: Floats, family: int, inside: Floats, siblings: Floats, holding: Floats
) -> None:
    for node in range(len(inside) - 1, -1, -1):
        children = tree.children[tree.starts[node] : tree.starts[node + 1]]
        before = after = _NO_SUBTREES
        for child in children:
            siblings[child, 0], siblings[child, 1], siblings[child, 2] = before
            before = _together(before, inside, child)
        for child in children[::-1]:
            siblings[child, 0], siblings[child, 1], siblings[child, 2] = _together(after, siblings, child)
            after = _together(after, inside, child)
        side = family & 1 if tree.is_class[node] else family >> 1
        false, true = scores[node, side, 0], scores[node, side, 1]
        holding[node] = -math.inf if tree.is_class[node] else true + before[1]
        inside[node, 0] = false + before[0]
        inside[node, 1] = _plus(inside[node, 0], holding[node])
        inside[node, 2] = true if tree.is_class[node] else true + before[2]


@kernel
def _weigh_outside(tree: ClassHierarchy, scores: Floats, siblings: Floats, outside: Floats) -> None:
    """The weight of all but a subtree: with no class, with one and a true parent, and with a false parent."""
    outside[0, 0] = 0.0
    outside[0, 1:] = -math.inf
    for parent in range(len(outside)):
        empty, near, far = outside[parent, 0], outside[parent, 1], outside[parent, 2]
        false, true = scores[parent, 0], scores[parent, 1]
        for at in range(tree.starts[parent], tree.starts[parent + 1]):
            node = tree.children[at]
            outside[node, 0] = true + empty + siblings[node, 1]
            outside[node, 1] = true + _plus(near + siblings[node, 1], empty + siblings[node, 2])
            outside[node, 2] = false + siblings[node, 0] + _plus(near, far)


@kernel
def _together(first: _Weights, weights: Floats, node: int) -> _Weights:
    with_class = _plus(first[1] + weights[node, 2], first[2] + weights[node, 1])
    return first[0] + weights[node, 0], first[1] + weights[node, 1], with_class


@kernel
def _plus(first: float, second: float) -> float:
    return float(np.logaddexp(first, second))


@kernel
def _widest(value: float, side: int) -> float:
    """Opposite infinities say nothing about the points near them."""
    return (math.inf if side else -math.inf) if math.isnan(value) else value


@kernel
def _tighter(first: float, second: float, side: int) -> float:
    first, second = _widest(first, side), _widest(second, side)
    return min(first, second) if side else max(first, second)


@kernel
def _share(within: float, near: float, far: float, side: int) -> float:
    return _widest(_plus(within, near) - _plus(near, far), side)
