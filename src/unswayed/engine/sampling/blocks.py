"""Choosing blocks: sets of sites that are cheap to sum out exactly while all the others are held still.

Hard factors tie sites into clusters, and the possible worlds are a product over those clusters. So if each
cluster lies whole in some block, a sweep can reach every possible world. A cluster that is too wide for
that is covered by overlapping blocks instead, and only the convergence check speaks for it.
"""

import heapq
import math
import random
from collections.abc import Collection, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from unswayed.arrays import Bools
from unswayed.engine.factors import FactorGraph

Block: TypeAlias = list[int]  # in order of elimination
_Links: TypeAlias = Sequence[set[int]]

_COVERS = 2  # independent ways of cutting the graph, so that no seam stays in one place
_CLUSTER_TABLE = 2048  # a cluster is worth far larger tables than an ordinary block
_CLUSTER_ENTRIES = 1 << 15
_LARGEST_NEIGHBOURHOOD = 512


def choose_blocks(graph: FactorGraph, table_size: int) -> list[Block]:
    """Blocks that hold every site. A table has `table_size` entries at most, apart from its longest axis."""
    rng = random.Random(0)
    sizes = [site.size for site in graph.sites]
    near, tied, driven = _links(graph)
    everything = range(len(sizes))
    blocks: list[Block] = []
    for _ in range(_COVERS):
        missed = set(everything)
        while missed:
            blocks.append(_carve(everything, near, sizes, missed, table_size, rng)[0])
            missed.difference_update(blocks[-1])
        if len(blocks) == 1:
            return blocks
    covers = [set(block) for block in blocks]

    def add(sites: Collection[int], *, whole: bool) -> bool:
        if any(cover.issuperset(sites) for cover in covers):
            return True
        block, entries = _carve(sites, near, sizes, set(), _CLUSTER_TABLE, rng)
        if entries > whole * _CLUSTER_ENTRIES + 16 * sum(sizes[site] for site in sites) + _CLUSTER_TABLE:
            block, _ = _carve(sites, near, sizes, set(), table_size, rng)
        if whole and len(block) < len(sites):
            return False
        blocks.append(block)
        return True

    for cluster in _clusters(tied):
        if not add(cluster, whole=True):
            neighbourhoods = (_neighbourhood(site, tied, driven) for site in sorted(cluster))
            for neighbourhood in dict.fromkeys(neighbourhoods):
                add(neighbourhood, whole=False)
    return blocks


def exact_sites(graph: FactorGraph, blocks: Sequence[Block]) -> Bools:
    """The sites of each connected part that no block cuts. Their marginals have no sampling error."""
    exact = np.ones(len(graph.sites), bool)
    part_of = np.arange(len(graph.sites))
    for part in _clusters(_links(graph)[0]):
        part_of[list(part)] = min(part)
    sizes = np.bincount(part_of)
    for block in blocks:
        parts, counts = np.unique(part_of[block], return_counts=True)
        exact[parts[counts < sizes[parts]]] = False
    return exact[part_of]


def _links(graph: FactorGraph) -> tuple[_Links, _Links, _Links]:
    """For each site: those that share a factor with it, those that share a hard one, and those it drives.

    A site is driven by the rest of a factor if that leaves it one state at most, as in an equivalence.
    """
    near, tied, driven = ([set[int]() for _ in graph.sites] for _ in range(3))
    for factor in graph.factors:
        for site in factor.scope:
            near[site].update(factor.scope)
        if (possible := factor.log_values > -np.inf).all():
            continue
        outputs = [site for axis, site in enumerate(factor.scope) if possible.sum(axis=axis).max() <= 1]
        for site in factor.scope:
            tied[site].update(factor.scope)
            driven[site].update(outputs)
    for site, neighbours in enumerate(near):
        neighbours.discard(site)
    return near, tied, driven


def _reach(start: int, links: _Links, most: float = math.inf) -> set[int]:
    found, queue = {start}, [start]
    for site in queue:
        if len(found) >= most:
            break
        queue += (fresh := links[site] - found)
        found |= fresh
    return found


def _clusters(tied: _Links) -> Iterator[set[int]]:
    seen: set[int] = set()
    for site, others in enumerate(tied):
        if others and site not in seen:
            seen |= (cluster := _reach(site, tied))
            yield cluster


def _neighbourhood(site: int, tied: _Links, driven: _Links) -> frozenset[int]:
    """The sites that may have to move for this one to move."""
    return frozenset(_reach(site, driven, _LARGEST_NEIGHBOURHOOD) | tied[site])


def _carve(
    sites: Collection[int],
    links: _Links,
    sizes: list[int],
    favoured: set[int],
    limit: int,
    rng: random.Random,
) -> tuple[Block, int]:
    """Sum out the site with the smallest table; when all are too large, hold a much-linked one still.

    Returns the block, and a bound on the entries in its tables.
    """
    members = set(sites)
    near = {site: links[site] & members for site in sorted(members)}
    luck = {site: rng.random() for site in near}

    def cost(site: int) -> tuple[int, float, int]:
        if len(near[site]) >= limit.bit_length():
            return limit + len(near[site]), luck[site], site
        axes = [sizes[site], *(sizes[other] for other in near[site])]
        return math.prod(axes) // max(axes), luck[site], site

    costs = {site: cost(site) for site in near}
    heap = sorted(costs.values())
    block, entries = [], 0
    while costs:
        if costs.get(site := heap[0][2]) != heap[0]:
            heapq.heappop(heap)
            continue
        fits = costs[site][0] <= limit
        if fits:
            block.append(site)
            entries += sizes[site] * math.prod(sizes[other] for other in near[site])
        else:
            site = max(
                (site, *near[site]), key=lambda it: (it not in favoured, len(near[it]) * (1 + luck[it]))
            )
        del costs[site]
        for other in (neighbours := near.pop(site)):
            if fits:
                near[other] |= neighbours
            near[other] -= {site, other}
            if (fresh := cost(other)) != costs[other]:
                costs[other] = fresh
                heapq.heappush(heap, fresh)
    return block, entries
