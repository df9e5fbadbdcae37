"""Choosing the order in which variables are summed out."""

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from unswayed.engine.factors import FactorGraph

WIDEST_SEARCH = 100  # the search gives up on an order once a variable has this many neighbours
_SEARCH_STEPS = 60_000  # eliminations that all restarts may take together

_MOST_RESTARTS = 200
_ENTRIES_A_STEP = 32  # one elimination in the search takes about as long as compiling this many entries
_TENSOR_ENTRIES_A_STEP = 8192  # or as a quarter of the time that contracting this many takes
_HOPELESS = 2.0**50  # entries that no restart will bring within reach
_PULLS = (0.0, 0.0, 0.5, 2.0, 8.0)  # fill edges that one step of distance counts as, in a restart
_NOISES = (0.5, 1.5, 3.0)  # fill edges that chance may add
_LOG_UNITS = 1024  # sizes of tables are whole numbers of these to a bit, so that updates are exact

_Adjacency = list[set[int]]


@dataclass(frozen=True, eq=False)
class Order:
    """Each variable, in order of elimination, with its neighbours at that moment."""

    separators: dict[int, frozenset[int]]
    entries: float  # in all tables together, were they dense
    width: int


_known_orders: ContextVar[dict[Hashable, Order | None] | None] = ContextVar("known_orders", default=None)


@contextmanager
def reusing_orders() -> Iterator[None]:
    """Search only once for all graphs of one shape, such as those of models that differ in their weights."""
    token = _known_orders.set({})
    try:
        yield
    finally:
        _known_orders.reset(token)


def largest_part(graph: FactorGraph, order: Order) -> float:
    """The entries in the tables of the connected part that has the most."""
    sizes = state_counts(graph)
    root_of: dict[int, int] = {}
    entries: defaultdict[int, float] = defaultdict(float)
    for variable, separator in reversed(order.separators.items()):
        root_of[variable] = root_of[min(separator)] if separator else variable
        entries[root_of[variable]] += math.prod(float(sizes[other]) for other in (variable, *separator))
    return max(entries.values())


def state_counts(graph: FactorGraph) -> list[int]:
    """The number of possible states of each variable."""
    owners = np.arange(len(graph.sites)).repeat([site.size for site in graph.sites])
    possible = np.isfinite(np.concatenate([np.empty(0), *graph.unary]))
    counts: list[int] = np.bincount(owners[possible], minlength=len(graph.sites)).tolist()
    return counts


def find_order(graph: FactorGraph, *, thorough: bool = True) -> Order | None:
    """The cheapest order found, or None if all were hopeless. The search grows with what it might save.

    Args:
        graph: The factors.
        thorough: Whether the savings are those in building a circuit, or only those in one row of tensors.
    """
    entries_a_step = _ENTRIES_A_STEP if thorough else _TENSOR_ENTRIES_A_STEP
    sizes = state_counts(graph)
    if (known := _known_orders.get()) is None:
        return _search(graph.neighbours(), sizes, entries_a_step)
    shape = tuple(sizes), tuple(factor.scope for factor in graph.factors), thorough
    if shape not in known:
        known[shape] = _search(graph.neighbours(), sizes, entries_a_step)
    return known[shape]


def _search(adjacency: _Adjacency, sizes: list[int], entries_a_step: int) -> Order | None:
    best = _greedy(adjacency, sizes, [0.0] * len(sizes), math.inf)
    if best is None or best.entries > _HOPELESS:
        return best
    if 2 * sum(map(len, best.separators.values())) == sum(map(len, adjacency)):
        return best  # it links no variables that were not linked already
    rng = random.Random(0)
    linked = [variable for variable, neighbours in enumerate(adjacency) if neighbours]
    for restart in range(1, _MOST_RESTARTS + 1):
        if restart * len(sizes) >= min(best.entries / entries_a_step, _SEARCH_STEPS):
            break
        # A pull toward one variable turns min-fill into a sweep, which is far better on lattices.
        pull = rng.choice(_PULLS)
        noise = rng.choice(_NOISES)
        distances = _distances(adjacency, rng.choice(linked))
        if rng.random() < 0.5:  # half the sweeps start from the rim
            distances = _distances(adjacency, distances.index(max(distances)))
        handicaps = [noise * rng.random() - pull * distance for distance in distances]
        best = _greedy(adjacency, sizes, handicaps, best.entries) or best
    return best


def _distances(adjacency: _Adjacency, start: int) -> list[int]:
    distances = Counter({start: 0})
    queue = [start]
    for variable in queue:
        for neighbour in adjacency[variable]:
            if neighbour not in distances:
                distances[neighbour] = distances[variable] + 1
                queue.append(neighbour)
    return [distances[variable] for variable in range(len(adjacency))]


def _greedy(adjacency: _Adjacency, sizes: list[int], handicaps: list[float], to_beat: float) -> Order | None:
    """Min-fill, with ties going to the smaller table. Both counts are kept up to date, edge by edge."""
    near = [set(neighbours) for neighbours in adjacency]
    logs = [round(_LOG_UNITS * math.log2(size)) for size in sizes]
    # `fill` counts missing edges among a variable's neighbours; `bulk` is the log of its table's size.
    fill = [(len(own) * (len(own) - 1) - sum(len(own & near[other]) for other in own)) // 2 for own in near]
    bulk = [logs[variable] + sum(logs[other] for other in own) for variable, own in enumerate(near)]

    def score(variable: int) -> tuple[float, int, int]:
        # Removing a variable whose neighbours are all linked can never hurt.
        return (
            (fill[variable] + handicaps[variable] if fill[variable] else -math.inf),
            bulk[variable],
            variable,
        )

    def link(first: int, second: int) -> set[int]:
        """Add an edge, and return the common neighbours, which now miss one edge fewer."""
        common = near[first] & near[second]
        for other in common:
            fill[other] -= 1
        for end, other in ((first, second), (second, first)):
            fill[end] += len(near[end]) - len(common)
            bulk[end] += logs[other]
            near[end].add(other)
        return common

    heap = sorted(map(score, range(len(near))))
    separators: dict[int, frozenset[int]] = {}
    entries = 0.0
    while len(separators) < len(near):
        entry = heapq.heappop(heap)
        variable = entry[-1]
        neighbours = near[variable]
        if variable in separators or score(variable) != entry:  # a newer entry has replaced this one
            continue
        entries += sizes[variable] * math.prod(float(sizes[other]) for other in neighbours)
        if len(neighbours) > WIDEST_SEARCH or entries >= to_beat:
            return None
        separators[variable] = frozenset(neighbours)
        changed = set(neighbours)
        if fill[variable]:
            for first in neighbours:
                for second in neighbours - near[first] - {first}:
                    changed |= link(first, second)
        for other in neighbours:
            fill[other] -= len(near[other]) - len(neighbours)
            bulk[other] -= logs[variable]
            near[other].remove(variable)
        for other in changed - {variable}:
            heapq.heappush(heap, score(other))
    return Order(separators, entries, max(map(len, separators.values()), default=0))
