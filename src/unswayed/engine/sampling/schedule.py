"""Blocks laid out as arrays: one bucket for each site of each block, and the terms that it adds up."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine.factors import FactorGraph
from unswayed.engine.sampling.blocks import Block

OWN, SHARED, MESSAGE = range(3)  # a factor on the bucket's site alone, one on more of the block, a message


class Schedule(NamedTuple):
    """A bucket's table has its own site on the last axis. Each pair of "first, end" is a range of indices."""

    blocks: Ints  # first bucket, end bucket
    buckets: Ints  # site, place of table, entries, place of message, first and end term, first and end stride
    terms: Ints  # kind, place of values, place of index map, first and end stride of the sites held still
    strides: Ints  # site, stride
    maps: Ints  # for each entry of a bucket's table, the entry of a term
    factors: Ints  # place of values, first and end stride
    slots: Ints  # where each site's states start among all states
    entries: int  # that the tables and messages of one block need at most, and one to spare


def flat_values(graph: FactorGraph) -> Floats:
    """The log-weights of all factors, end to end."""
    return np.concatenate([np.empty(0), *(factor.log_values.ravel() for factor in graph.factors)])


def lay_out(graph: FactorGraph, blocks: Sequence[Block]) -> Schedule:
    """The schedule of one sweep through these blocks."""
    layout = _Layout(graph)
    for block in blocks:
        layout.add(block)
    return layout.schedule()


class _Layout:
    def __init__(self, graph: FactorGraph) -> None:
        self.sizes = [site.size for site in graph.sites]
        self.blocks: list[tuple[int, int]] = []
        self.buckets: list[tuple[int, ...]] = []
        self.terms: list[tuple[int, ...]] = []
        self.strides: list[tuple[int, int]] = []
        self.maps: list[int] = []
        self.entries = 0
        self._map_places: dict[tuple[tuple[int, int], ...], int] = {}
        self._factors: list[tuple[int, dict[int, int]]] = []
        self._touching: list[list[int]] = [[] for _ in self.sizes]
        place = 0
        for index, factor in enumerate(graph.factors):
            self._factors.append((place, self._strides_of(factor.scope)))
            place += factor.log_values.size
            for site in factor.scope:
                self._touching[site].append(index)

    def add(self, block: Block) -> None:
        rank = {site: position for position, site in enumerate(block)}
        inbox: dict[int, list[tuple[int, dict[int, int]]]] = defaultdict(list)
        used: set[int] = set()
        table_place = 0
        self.blocks.append((len(self.buckets), len(self.buckets) + len(block)))
        for site in block:
            factors = [self._factors[index] for index in self._touching[site] if index not in used]
            used.update(self._touching[site])
            messages = inbox.pop(site, [])
            linked = {other for _, strides in factors + messages for other in strides if other in rank}
            separator = sorted(linked - {site}, key=rank.__getitem__)
            axes = [*separator, site]
            terms = [(MESSAGE, place, self._map(axes, strides), 0, 0) for place, strides in messages]
            for place, strides in factors:
                held = {other: stride for other, stride in strides.items() if other not in rank}
                own = len(held) == len(strides) - 1
                index_map = self._map([site] if own else axes, strides)
                terms.append((OWN if own else SHARED, place, index_map, *self._record(held)))
            entries = math.prod(self.sizes[axis] for axis in axes)
            message_place = table_place + entries
            outgoing = self._strides_of(separator)
            span = len(self.terms), len(self.terms) + len(terms)
            self.buckets.append((site, table_place, entries, message_place, *span, *self._record(outgoing)))
            self.terms += sorted(terms)
            if separator:
                inbox[separator[0]].append((message_place, outgoing))
            table_place = message_place + entries // self.sizes[site]
        self.entries = max(self.entries, table_place)

    def schedule(self) -> Schedule:
        factors = [(place, *self._record(strides)) for place, strides in self._factors]
        return Schedule(
            np.array(self.blocks, np.int64).reshape(-1, 2),
            np.array(self.buckets, np.int64).reshape(-1, 8),
            np.array(self.terms, np.int64).reshape(-1, 5),
            np.array(self.strides, np.int64).reshape(-1, 2),
            np.array(self.maps, np.int64),
            np.array(factors, np.int64).reshape(-1, 3),
            np.cumsum([0, *self.sizes]),
            self.entries + 1,
        )

    def _strides_of(self, scope: Sequence[int]) -> dict[int, int]:
        strides = {}
        stride = 1
        for site in reversed(scope):
            strides[site] = stride
            stride *= self.sizes[site]
        return strides

    def _record(self, strides: dict[int, int]) -> tuple[int, int]:
        self.strides += strides.items()
        return len(self.strides) - len(strides), len(self.strides)

    def _map(self, axes: list[int], strides: dict[int, int]) -> int:
        key = tuple([(self.sizes[axis], strides.get(axis, 0)) for axis in axes])
        if key not in self._map_places:
            self._map_places[key] = len(self.maps)
            indices = [0]
            for size, stride in key:
                indices = [index + state * stride for index in indices for state in range(size)]
            self.maps += indices
        return self._map_places[key]
