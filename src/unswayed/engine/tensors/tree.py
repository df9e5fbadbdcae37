"""Variable elimination written as contractions of two tensors at a time."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.factors import Factor
from unswayed.engine.planning import Plan

_SMALL_SIDE = 8  # one side of a bucket takes in tensors while it stays this many times below the other


@dataclass(frozen=True, eq=False)
class ContractionTree:
    """Some connected parts of a plan, as a list of two-operand einsums.

    Axis i stands for `sites[i]`, and has an entry for each of that site's possible states. Tensors are
    numbered: first a likelihood for each axis (the site's unary table times its scores), then a constant for
    each of `factors`, then the scalar 1, and then the result of each step. Z is the product of the `roots`.

    Each tensor is an operand of one step only. So the derivative of Z in an operand is again one contraction,
    of the derivative in the result with the other operand, and a site's marginal is proportional to its
    likelihood times the derivative in it. Any tensor may be rescaled: that changes Z, and no marginal.

    Attributes:
        sites: The site of each axis. The last is summed out first.
        sizes: The length of each axis.
        factors: The tables, with their axes named by site, as in the graph.
        scopes: The axes of each tensor, ascending, which is also their order in memory.
        steps: A line of (result, first operand, second operand) for each contraction, depth first. A step
            sums over the axis that its result lacks, if any, which is the last axis of its first operand.
        bucket_ends: For each site in turn, the number of steps by which it is summed out.
        roots: The scalar results.
    """

    sites: Ints
    sizes: Ints
    factors: tuple[Factor, ...]
    scopes: tuple[tuple[int, ...], ...]
    steps: Ints
    bucket_ends: Ints
    roots: Ints

    @property
    def unit(self) -> int:
        """The number of the scalar 1, which is the last of the inputs."""
        return len(self.sites) + len(self.factors)

    @cached_property
    def flat_scopes(self) -> tuple[Ints, Ints]:
        """The number of axes of each tensor, and all their axes in one array."""
        lengths = np.fromiter(map(len, self.scopes), np.int64, len(self.scopes))
        return lengths, np.fromiter(chain.from_iterable(self.scopes), np.int64, int(lengths.sum()))

    def entries(self, sizes: Ints) -> Floats:
        """The entries of each tensor, were the axes of these lengths."""
        lengths, axes = self.flat_scopes
        owners = np.arange(len(lengths)).repeat(lengths)
        return np.asarray(np.rint(np.exp2(np.bincount(owners, np.log2(sizes)[axes], len(lengths)))))

    def leading_to(self, axes: Ints) -> Bools:
        """Which tensors the likelihoods of these axes go into, themselves included."""
        consumer = np.arange(len(self.scopes))
        consumer[self.steps[:, 1:]] = self.steps[:, :1]
        found = np.zeros(len(self.scopes), bool)
        found[axes] = True
        # Each round doubles the distance that `consumer` reaches.
        for _ in range(len(self.steps).bit_length()):
            found[consumer[found]] = True
            consumer = consumer[consumer]
        return found


def contraction_trees(plan: Plan, sizes: Sequence[int], wide: float) -> Iterator[ContractionTree]:
    """Write a plan as contractions.

    Args:
        plan: The plan.
        sizes: The number of possible states of each site.
        wide: A connected part with a table of more entries than this gets a tree of its own.

    Yields:
        A tree for each wide part, and one for all the others.
    """
    separators = plan.order.separators
    rank = {site: rank for rank, site in enumerate(separators)}.__getitem__
    children = defaultdict(list)
    for site, separator in separators.items():
        children[min(separator, key=rank, default=None)].append(site)
    buckets = defaultdict(list)
    for factor in plan.graph.factors:
        buckets[min(factor.scope, key=rank)].append(factor)
    narrow = []
    for root in children[None]:
        sites = []
        pending = [root]
        while pending:
            sites.append(pending.pop())
            pending += children[sites[-1]]
        if any(math.prod(map(sizes.__getitem__, separators[site])) > wide for site in sites):
            yield _TreeBuilder(sites, sizes, buckets).tree()
        else:
            narrow += sites
    if narrow:
        yield _TreeBuilder(narrow, sizes, buckets).tree()


class _TreeBuilder:
    """Takes sites in depth-first order from the roots, and sums them out from the last."""

    def __init__(self, sites: list[int], sizes: Sequence[int], buckets: dict[int, list[Factor]]) -> None:
        self._sites = sites
        self._sizes = [sizes[site] for site in sites]
        self._factors = [factor for site in sites for factor in buckets.get(site, ())]
        axis_of = {site: axis for axis, site in enumerate(sites)}.__getitem__
        self._scopes = [frozenset((axis,)) for axis in range(len(sites))]
        self._scopes += [frozenset(map(axis_of, factor.scope)) for factor in self._factors]
        self._steps: list[tuple[int, int, int]] = []

    def tree(self) -> ContractionTree:
        buckets: list[list[int]] = [[] for _ in self._sites]
        for tensor, scope in enumerate(self._scopes):
            buckets[max(scope)].append(tensor)
        unit = len(self._scopes)
        self._scopes.append(frozenset())
        bucket_ends = []
        roots: list[int] = []
        for axis in reversed(range(len(self._sites))):
            bucket = buckets[axis]
            first, second = self._two_sides(bucket) if len(bucket) > 2 else (*bucket, unit)[:2]
            scope = (self._scopes[first] | self._scopes[second]) - {axis}
            (buckets[max(scope)] if scope else roots).append(self._step(first, second, scope))
            bucket_ends.append(len(self._steps))
        return ContractionTree(
            np.array(self._sites),
            np.array(self._sizes),
            tuple(self._factors),
            tuple(tuple(sorted(scope)) for scope in self._scopes),
            np.array(self._steps),
            np.array(bucket_ends),
            np.array(roots),
        )

    def _entries(self, scope: frozenset[int]) -> int:
        return math.prod(map(self._sizes.__getitem__, scope))

    def _step(self, first: int, second: int, scope: frozenset[int]) -> int:
        self._steps.append((len(self._scopes), first, second))
        self._scopes.append(scope)
        return len(self._scopes) - 1

    def _two_sides(self, tensors: list[int]) -> tuple[int, int]:
        """Multiply a bucket down to two small tensors, whose own product is then summed as it is made."""
        scopes = self._scopes
        largest, *others = sorted(tensors, key=lambda tensor: self._entries(scopes[tensor]), reverse=True)
        left = [largest]
        left_scope = scopes[largest]
        # The small side starts with what the largest tensor does not cover.
        others.sort(key=lambda tensor: scopes[tensor] <= left_scope)
        right = others[:1]
        right_scope = scopes[others[0]]
        for tensor in others[1:]:
            scope = scopes[tensor]
            if scope <= right_scope:
                right.append(tensor)
                continue
            handicap = _SMALL_SIDE if scope <= left_scope else 1
            if self._entries(right_scope | scope) * handicap <= self._entries(left_scope | scope):
                right.append(tensor)
                right_scope |= scope
            else:
                left.append(tensor)
                left_scope |= scope
        return self._product(left), self._product(right)

    def _product(self, tensors: list[int]) -> int:
        """Multiply the smallest tensor by the partner that makes the smallest product, until one is left."""
        if len(tensors) == 1:
            return tensors[0]
        scopes = self._scopes
        by_scope: dict[frozenset[int], int] = {}
        for tensor in tensors:
            scope = scopes[tensor]
            by_scope[scope] = self._step(by_scope[scope], tensor, scope) if scope in by_scope else tensor
        heap = sorted((self._entries(scope), tensor) for scope, tensor in by_scope.items())
        while len(heap) > 1:
            _, first = heapq.heappop(heap)
            entries, partner = min((self._entries(scopes[first] | scopes[other[1]]), other) for other in heap)
            heap.remove(partner)
            heap.append((entries, self._step(first, partner[1], scopes[first] | scopes[partner[1]])))
            heapq.heapify(heap)
        return heap[0][1]
