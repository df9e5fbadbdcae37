"""Choosing blocks: sets of sites that are cheap to sum out exactly while all the others are held still.

Hard factors tie sites into clusters, and the possible worlds are a product over those clusters. So if each
cluster lies whole in some block, a sweep can reach every possible world. A cluster that is too wide for
that is covered by overlapping blocks instead, and only the convergence check speaks for it.
Where that check fails, it points at the sites that must move together, and they get a block of their own.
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

_CLUSTER_TABLE = 2048  # sites that must move together are worth far larger tables than an ordinary block's
_CLUSTER_ENTRIES = 1 << 15
_RESCUE_ENTRIES = 1 << 17
_LARGEST_NEIGHBOURHOOD = 512
_SURVEY_BLOCKS = 3
_ENTRIES_A_STATE = 16  # allowed beyond the limits, which are on a block's width and not on its length
_SHRINKING = 4  # of the largest table, each time that a block is too costly


class Blocker:
    """An ordinary table has `table_size` entries at most, apart from its longest axis."""

    def __init__(self, graph: FactorGraph, table_size: int) -> None:
        self._sizes = [site.size for site in graph.sites]
        self._table_size = table_size
        self._near = graph.neighbours()
        tied, driven = _hard_links(graph)
        rng = random.Random(0)
        self.blocks: list[Block] = []
        everything = range(len(self._sizes))
        missed = set(everything)
        while missed:
            self.blocks.append(self._carve(everything, missed, table_size, rng)[0])
            missed.difference_update(self.blocks[-1])
        self._covers = [set(block) for block in self.blocks]
        for cluster in _clusters(tied):
            if not self._add(cluster, rng, whole=True):
                for sites in dict.fromkeys(_neighbourhood(site, tied, driven) for site in sorted(cluster)):
                    self._add(sites, rng, whole=False)
        self.exact = self._uncut()

    def rescue(self, stuck: set[int], seed: int) -> Block:
        """A further block, which moves as many of these sites together as it can afford to."""
        rng = random.Random(seed)
        sites = np.flatnonzero(~self.exact).tolist()
        limit = _CLUSTER_TABLE
        while True:
            block, entries = self._carve(sites, stuck, limit, rng)
            if limit <= self._table_size or entries <= _RESCUE_ENTRIES + _ENTRIES_A_STATE * len(sites):
                return block
            limit //= _SHRINKING

    def survey(self) -> list[Block]:
        """Blocks as wide as can be afforded, which are cut in different places."""
        blocks: list[Block] = []
        missed = sampled = set(np.flatnonzero(~self.exact).tolist())
        while missed and len(blocks) < _SURVEY_BLOCKS:
            blocks.append(self.rescue(sampled, len(blocks)))
            missed = sampled.difference(blocks[-1])
        return blocks

    def _add(self, sites: Collection[int], rng: random.Random, *, whole: bool) -> bool:
        if any(cover.issuperset(sites) for cover in self._covers):
            return True
        block, entries = self._carve(sites, sites, _CLUSTER_TABLE, rng)
        allowance = _ENTRIES_A_STATE * sum(self._sizes[site] for site in sites)
        if entries > (_CLUSTER_ENTRIES if whole else _CLUSTER_TABLE) + allowance:
            block, _ = self._carve(sites, sites, self._table_size, rng)
        if whole and len(block) < len(sites):
            return False
        self.blocks.append(block)
        return True

    def _uncut(self) -> Bools:
        """The sites of each connected part that no block cuts. Their marginals have no sampling error."""
        uncut = np.ones(len(self._sizes), bool)
        part_of = np.arange(len(self._sizes))
        for part in _clusters(self._near):
            part_of[list(part)] = min(part)
        sizes = np.bincount(part_of)
        for block in self.blocks:
            parts, counts = np.unique(part_of[block], return_counts=True)
            uncut[parts[counts < sizes[parts]]] = False
        return uncut[part_of]

    def _carve(
        self, sites: Collection[int], favoured: Collection[int], limit: int, rng: random.Random
    ) -> tuple[Block, int]:
        """Sum out the site with the smallest table; when all are too large, hold a much-linked one still.

        Favoured sites are held last, and a table of theirs alone may grow to `limit`. Returns the block,
        and a bound on the entries in its tables.
        """
        sizes = self._sizes
        members = set(sites)
        near = {site: self._near[site] & members for site in sorted(members)}
        luck = {site: rng.random() for site in near}
        most = max(limit, self._table_size)

        def cost(site: int) -> tuple[int, float, int]:
            if len(near[site]) >= most.bit_length():  # too large even if all are Boolean
                return most + len(near[site]), luck[site], site
            axes = [sizes[site], *(sizes[other] for other in near[site])]
            return math.prod(axes) // max(axes), luck[site], site

        def dispensability(site: int) -> tuple[bool, float]:
            return site not in favoured, len(near[site]) * (1 + luck[site])

        costs = {site: cost(site) for site in near}
        heap = sorted(costs.values())
        block = []
        entries = 0
        while costs:
            site = heap[0][-1]
            if costs.get(site) != heap[0]:  # a newer entry has replaced this one
                heapq.heappop(heap)
                continue
            fits = costs[site][0] <= self._table_size
            if not fits:
                held = max((site, *near[site]), key=dispensability)
                fits = held in favoured and costs[site][0] <= limit
                site = site if fits else held
            if fits:
                block.append(site)
                entries += sizes[site] * math.prod(sizes[other] for other in near[site])
            del costs[site]
            neighbours = near.pop(site)
            for other in neighbours:
                if fits:
                    near[other] |= neighbours
                near[other] -= {site, other}
                if (fresh := cost(other)) != costs[other]:
                    costs[other] = fresh
                    heapq.heappush(heap, fresh)
        return block, entries


def _hard_links(graph: FactorGraph) -> tuple[_Links, _Links]:
    """For each site: those that share a hard factor with it, and those it drives.

    A site is driven by the rest of a factor if that leaves it one state at most, as in an equivalence.
    """
    tied = [set[int]() for _ in graph.sites]
    driven = [set[int]() for _ in graph.sites]
    for factor in graph.factors:
        if (possible := factor.log_values > -np.inf).all():
            continue
        outputs = [site for axis, site in enumerate(factor.scope) if possible.sum(axis=axis).max() <= 1]
        for site in factor.scope:
            tied[site].update(factor.scope)
            driven[site].update(outputs)
    return tied, driven


def _reach(start: int, links: _Links, most: float = math.inf) -> set[int]:
    found = {start}
    queue = [start]
    for site in queue:
        if len(found) >= most:
            break
        queue += links[site] - found
        found |= links[site]
    return found


def _clusters(tied: _Links) -> Iterator[set[int]]:
    seen: set[int] = set()
    for site, others in enumerate(tied):
        if others and site not in seen:
            cluster = _reach(site, tied)
            seen |= cluster
            yield cluster


def _neighbourhood(site: int, tied: _Links, driven: _Links) -> frozenset[int]:
    """The sites that may have to move for this one to move."""
    return frozenset(_reach(site, driven, _LARGEST_NEIGHBOURHOOD) | tied[site])
