"""A factor graph as flat arrays, for the kernels that walk it."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine.factors import Factor, FactorGraph
from unswayed.jit import kernel

NONE = -1


class FlatGraph(NamedTuple):
    """An edge joins a site to one of its factors. The states of all sites are numbered in one run.

    Attributes:
        first_state: Where each site's states begin, and then their count.
        first_edge: Where each site's edges begin, and then their count.
        site: Each edge's site.
        factor: Each edge's factor.
        stride: The step in the factor's table from one state of the edge's site to the next.
        partner: The other edge of a factor on two sites, or NONE.
        first_message: Where each edge's message begins in an array of messages, and then its length.
        first_member: Where each factor's edges begin in `members`, and then their count.
        members: The edges, by factor.
        first_entry: Where each factor's table begins in `entries`, and then their count.
        entries: The log-weights of all tables. None is above 0.
    """

    first_state: Ints
    first_edge: Ints
    site: Ints
    factor: Ints
    stride: Ints
    partner: Ints
    first_message: Ints
    first_member: Ints
    members: Ints
    first_entry: Ints
    entries: Floats


def flattened(graph: FactorGraph) -> FlatGraph:
    """Lay a graph out in arrays.

    Args:
        graph: The factors.
    """
    sizes = np.array([site.size for site in graph.sites], np.int64)
    arities = np.array([len(factor.scope) for factor in graph.factors], np.int64)
    places = [(factor, axis) for factor in graph.factors for axis in range(len(factor.scope))]
    site = np.array([factor.scope[axis] for factor, axis in places], np.int64)
    stride = np.array([_stride(factor, axis) for factor, axis in places], np.int64)
    # A walk holds a site's earlier edges at the higher of two states. Those that this state does not
    # constrain go first, so that in a hierarchy it seldom forces a neighbour and meets a contradiction.
    constrains = [np.isneginf(factor.log_values.take(-1, axis)).any() for factor, axis in places]
    order = np.lexsort((constrains, site))
    members = order.argsort()
    first_member = _starts(arities)
    pairs = first_member[:-1][arities == 2]
    partner = np.full(len(members), NONE)
    partner[members[pairs]] = members[pairs + 1]
    partner[members[pairs + 1]] = members[pairs]
    tables = [factor.log_values.ravel() for factor in graph.factors]
    return FlatGraph(
        first_state=_starts(sizes),
        first_edge=_starts(np.bincount(site, minlength=len(sizes))),
        site=site[order],
        factor=np.arange(len(arities)).repeat(arities)[order],
        stride=stride[order],
        partner=partner,
        first_message=_starts(sizes[site[order]]),
        first_member=first_member,
        members=members,
        first_entry=np.array([0, *accumulate(map(len, tables))], np.int64),
        entries=np.concatenate([np.zeros(0), *tables]),
    )


def _starts(counts: Ints) -> Ints:
    return np.append(0, counts.cumsum())


def _stride(factor: Factor, axis: int) -> int:
    return int(np.prod(factor.log_values.shape[axis + 1 :]))


@kernel
def state_at(network: FlatGraph, edge: int, entry: int) -> int:
    """The state that an edge's site has at an entry of the factor's table, counted from the table's start."""
    size = network.first_message[edge + 1] - network.first_message[edge]
    return int(entry // network.stride[edge] % size)
