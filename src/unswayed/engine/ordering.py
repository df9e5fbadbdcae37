"""Choosing the order in which sites are summed out, and the sites to condition on when none is narrow."""

import heapq
import math
import random
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unswayed.engine.factors import FactorGraph

WIDEST_SEARCH = 100  # the search gives up on an order once a site has this many neighbours
_SEARCH_STEPS = 60_000  # eliminations that all restarts may take together

_Adjacency = list[set[int]]


@dataclass(frozen=True, eq=False)
class Order:
    """Each site, in order of elimination, with its neighbours at that moment."""

    separators: dict[int, frozenset[int]]
    entries: float  # in all tables together, were they dense
    width: int


def state_counts(graph: FactorGraph) -> list[int]:
    return [int(np.isfinite(values).sum()) for values in graph.unary]


def find_order(graph: FactorGraph) -> Order | None:
    """The cheapest order found, or None if all were hopeless. The search grows with what it might save."""
    sizes = state_counts(graph)
    adjacency: _Adjacency = [set() for _ in sizes]
    for factor in graph.factors:
        for site in factor.scope:
            adjacency[site].update(other for other in factor.scope if other != site)
    best = _greedy(adjacency, sizes, [0.0] * len(sizes), math.inf)
    if best is None or best.entries > 2.0**50:
        return best
    if 2 * sum(map(len, best.separators.values())) == sum(map(len, adjacency)):
        return best  # it links no sites that were not linked already
    rng, tried = random.Random(0), 0
    linked = [site for site, neighbours in enumerate(adjacency) if neighbours]
    while (tried := tried + 1) * len(sizes) < min(best.entries / 32, _SEARCH_STEPS) and tried <= 200:
        # A pull toward one site turns min-fill into a sweep, which is far better on lattices.
        pull, noise = rng.choice((0.0, 0.0, 0.5, 2.0, 8.0)), rng.choice((0.5, 1.5, 3.0))
        distances = _distances(adjacency, rng.choice(linked))
        if rng.random() < 0.5:
            distances = _distances(adjacency, distances.index(max(distances)))
        handicaps = [noise * rng.random() - pull * distance for distance in distances]
        best = _greedy(adjacency, sizes, handicaps, best.entries) or best
    return best


def choose_cutset(
    order: Order, sizes: Sequence[int], *, must_fit: float, should_fit: float, most_cases: int
) -> list[int] | None:
    """Choose variables to condition on.

    Args:
        order: The elimination order whose tables are too large.
        sizes: The number of possible states of each variable.
        must_fit: The most entries that may be left in the tables.
        should_fit: A smaller number of entries, which is aimed for while that adds little work.
        most_cases: The most joint states that the chosen variables may have.

    Returns:
        The variables, or None if they would have too many joint states.
    """
    cliques = [{site, *separator} for site, separator in order.separators.items()]
    entries = [float(math.prod(sizes[site] for site in clique)) for clique in cliques]
    cutset: list[int] = []
    while (total := sum(entries)) > should_fit:
        touched = dict.fromkeys(range(len(sizes)), 0.0)
        for clique, count in zip(cliques, entries, strict=True):
            for site in clique:
                touched[site] += count
        # Tables that do not hold the site are computed again for each of its states.
        growth = {
            site: (part + (total - part) * sizes[site]) / total
            for site, part in touched.items()
            if part and sizes[site] > 1
        }
        if not growth:
            break
        chosen = min(growth, key=lambda site: math.log(growth[site]) / math.log(sizes[site]))
        if total <= must_fit and growth[chosen] > 1.3:
            break
        cutset.append(chosen)
        if math.prod(sizes[site] for site in cutset) > most_cases:
            return None
        for index, clique in enumerate(cliques):
            if chosen in clique:
                clique.remove(chosen)
                entries[index] /= sizes[chosen]
    return cutset


def _distances(adjacency: _Adjacency, start: int) -> list[int]:
    distances, queue = Counter({start: 0}), deque([start])
    while queue:
        site = queue.popleft()
        for neighbour in adjacency[site]:
            if neighbour not in distances:
                distances[neighbour] = distances[site] + 1
                queue.append(neighbour)
    return [distances[site] for site in range(len(adjacency))]


def _greedy(adjacency: _Adjacency, sizes: list[int], handicaps: list[float], to_beat: float) -> Order | None:
    """Min-fill, with ties going to the smaller table. Both counts are kept up to date, edge by edge."""
    near, logs = (
        [set(neighbours) for neighbours in adjacency],
        [round(1024 * math.log2(size)) for size in sizes],
    )
    fill = [(len(own) * (len(own) - 1) - sum(len(own & near[other]) for other in own)) // 2 for own in near]
    bulk = [logs[site] + sum(logs[other] for other in own) for site, own in enumerate(near)]

    def score(site: int) -> tuple[float, int, int]:
        # Removing a site whose neighbours are all linked can never hurt.
        return (fill[site] + handicaps[site] if fill[site] else -math.inf), bulk[site], site

    heap = sorted(map(score, range(len(near))))
    separators: dict[int, frozenset[int]] = {}
    entries = 0.0
    while len(separators) < len(near):
        entry = heapq.heappop(heap)
        site, neighbours = entry[2], near[entry[2]]
        if site in separators or score(site) != entry:
            continue
        if len(neighbours) > WIDEST_SEARCH:
            return None
        entries += sizes[site] * math.prod(float(sizes[other]) for other in neighbours)
        if entries >= to_beat:
            return None
        separators[site], changed = frozenset(neighbours), set(neighbours)
        for first in neighbours if fill[site] else ():
            for second in neighbours - near[first] - {first}:
                common = near[first] & near[second]
                for other in common:
                    fill[other] -= 1
                changed |= common
                for end, other in ((first, second), (second, first)):
                    fill[end] += len(near[end]) - len(common)
                    bulk[end] += logs[other]
                    near[end].add(other)
        for other in neighbours:
            fill[other] -= len(near[other]) - len(neighbours)
            bulk[other] -= logs[site]
            near[other].remove(site)
        for other in changed - {site}:
            heapq.heappush(heap, score(other))
    return Order(separators, entries, max(map(len, separators.values()), default=0))
