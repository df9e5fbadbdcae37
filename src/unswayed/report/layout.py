"""A small directed graph in layers, after Sugiyama: rank, order by neighbours, then spread."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from unswayed.arrays import Floats

_SWEEPS = 12


@dataclass(frozen=True)
class Layers:
    """An edge's route runs from its tail to its head, through one added node in each layer between."""

    layers: list[list[int]]
    routes: list[list[int]]
    neighbours: list[list[int]]

    def spread(self, sizes: Sequence[float]) -> Floats:
        """Each node's position along its layer: near its neighbours, and clear of the nodes beside it."""
        places = np.zeros(len(self.neighbours))
        for sweep in range(2 * _SWEEPS):
            for layer in self.layers[:: -1 if sweep % 2 else 1]:
                wanted = np.array([places[self.neighbours[node] or [node]].mean() for node in layer])
                offsets = np.cumsum([0, *((sizes[a] + sizes[b]) / 2 for a, b in pairwise(layer))])
                pushed_on = np.maximum.accumulate(wanted - offsets)
                pushed_back = np.minimum.accumulate((wanted - offsets)[::-1])[::-1]
                places[layer] = (pushed_on + pushed_back) / 2 + offsets
        return np.asarray(places - (places - np.asarray(sizes) / 2).min())


def _ranks(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """An edge that would close a cycle points backward."""
    order = list[int]()
    left = set(range(count))
    while left:
        order.append(min(left, key=lambda node: (sum(b == node and a in left for a, b in edges), node)))
        left.remove(order[-1])
    forward = [sorted(edge, key=order.index) for edge in edges]
    ranks = [0] * count
    for node in order:
        ranks[node] = max((ranks[a] + 1 for a, b in forward if b == node), default=0)
    for node in reversed(order):
        ranks[node] = min((ranks[b] - 1 for a, b in forward if a == node), default=ranks[node])
    return ranks


def in_layers(count: int, edges: Sequence[tuple[int, int]]) -> Layers:
    ranks = _ranks(count, edges)
    routes = []
    for tail, head in edges:
        step = 1 if ranks[head] > ranks[tail] else -1
        between = range(ranks[tail] + step, ranks[head], step)
        routes.append([tail, *range(len(ranks), len(ranks) + len(between)), head])
        ranks += between
    neighbours: list[list[int]] = [[] for _ in ranks]
    for a, b in (pair for route in routes for pair in pairwise(route)):
        neighbours[a].append(b)
        neighbours[b].append(a)
    layers = [[node for node, rank in enumerate(ranks) if rank == level] for level in sorted(set(ranks))]
    places = {node: (at + 0.5) / len(layer) for layer in layers for at, node in enumerate(layer)}
    for sweep in range(_SWEEPS):
        step = -1 if sweep % 2 else 1
        for layer in layers[::step]:
            behind = {n: [places[m] for m in neighbours[n] if ranks[m] == ranks[n] - step] for n in layer}
            pulls = {node: float(np.mean(behind[node] or places[node])) for node in layer}
            layer.sort(key=pulls.__getitem__)
            places |= {node: (at + 0.5) / len(layer) for at, node in enumerate(layer)}
    return Layers(layers, routes, neighbours)
