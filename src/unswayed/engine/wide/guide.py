"""Guesses by loopy belief propagation. They only say where to spend work, so no bound rests on them."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.wide.network import NONE, FlatGraph, state_at
from unswayed.jit import kernel

_SWEEPS = 30
_SETTLED = 1e-3  # a change in a log-message that is not passed on
_LEAST_WEIGHT = 1e-100  # stands for 0, so that every message stays finite
_LARGEST_LOG = 700.0
_RULED_OUT = -1e9


class Guide(NamedTuple):
    """Logarithms, up to a constant for each site or edge.

    Attributes:
        beliefs: The guessed marginal of each state.
        messages: What each edge's factor says of each state of the edge's site.
    """

    beliefs: Floats
    messages: Floats


def guide_at(network: FlatGraph, logs: Floats, possible: Bools) -> Guide:
    """Run belief propagation.

    Args:
        network: The factors.
        logs: Each state's own log-weight.
        possible: The states that are not ruled out.
    """
    beliefs = np.where(possible, logs.clip(-_LARGEST_LOG, _LARGEST_LOG), _RULED_OUT)
    guide = Guide(beliefs, np.zeros(network.first_message[-1]))
    _propagate_beliefs(network, np.maximum(np.exp(network.entries), _LEAST_WEIGHT), guide)
    return guide


@kernel
def _propagate_beliefs(network: FlatGraph, weights: Floats, guide: Guide) -> None:
    factors = len(network.first_member) - 1
    cavities = np.empty(len(guide.messages))
    sums = np.empty(len(guide.messages))
    stirred = np.zeros(len(network.first_state) - 1, np.int64)  # the last sweep in which each site moved
    for sweep in range(_SWEEPS):
        for step in range(factors):
            factor = step if sweep % 2 else factors - 1 - step
            first, end = network.first_member[factor], network.first_member[factor + 1]
            stale = False
            for member in range(first, end):
                stale |= stirred[network.site[network.members[member]]] >= sweep - 1
            if not stale:
                continue
            _sum_entries(network, weights, guide, factor, cavities, sums)
            for member in range(first, end):
                edge = network.members[member]
                shift = network.first_state[network.site[edge]] - network.first_message[edge]
                for place in range(network.first_message[edge], network.first_message[edge + 1]):
                    change = math.log(sums[place] / cavities[place]) - guide.messages[place]
                    guide.messages[place] += change
                    guide.beliefs[shift + place] += change
                    if abs(change) > _SETTLED:
                        stirred[network.site[edge]] = sweep


@kernel
def _sum_entries(
    network: FlatGraph, weights: Floats, guide: Guide, factor: int, cavities: Floats, sums: Floats
) -> None:
    """For each state of each of a factor's edges, its weight without the factor and its total with it."""
    first, end = network.first_member[factor], network.first_member[factor + 1]
    for member in range(first, end):
        edge = network.members[member]
        shift = network.first_state[network.site[edge]] - network.first_message[edge]
        top = -np.inf
        for place in range(network.first_message[edge], network.first_message[edge + 1]):
            top = max(top, guide.beliefs[shift + place] - guide.messages[place])
        for place in range(network.first_message[edge], network.first_message[edge + 1]):
            log = guide.beliefs[shift + place] - guide.messages[place] - top
            cavities[place] = max(math.exp(log), _LEAST_WEIGHT) if log else 1.0
            sums[place] = _LEAST_WEIGHT * cavities[place]
    start = network.first_entry[factor]
    for entry in range(network.first_entry[factor + 1] - start):
        weight = weights[start + entry]
        for member in range(first, end):
            edge = network.members[member]
            weight *= cavities[network.first_message[edge] + state_at(network, edge, entry)]
        for member in range(first, end):
            edge = network.members[member]
            sums[network.first_message[edge] + state_at(network, edge, entry)] += weight


@kernel
def strongest_pulls(network: FlatGraph, guide: Guide, pairs: Ints, count: int) -> tuple[Ints, Floats]:
    """For each pair (site, a, b), `count` states whose weights seem to move the odds of a against b most.

    A state's pull is positive if more weight on it raises those odds. NONE pads the lists.
    """
    weights = np.maximum(np.exp(network.entries), _LEAST_WEIGHT)
    states = np.full((len(pairs), count), NONE)
    pulls = np.zeros((len(pairs), count))
    worth = np.zeros(len(guide.beliefs))  # the expected gain, given each state of a site that was reached
    reached_by = np.full(len(network.first_state) - 1, NONE)
    cavities = np.empty(len(guide.messages))
    sums = np.empty(len(guide.messages))
    for index in range(len(pairs)):
        root = pairs[index, 0]
        worth[network.first_state[root] : network.first_state[root + 1]] = 0.0
        worth[network.first_state[root] + pairs[index, 1]] = 1.0
        worth[network.first_state[root] + pairs[index, 2]] = -1.0
        reached_by[root] = index
        waiting = [(0.0, root)]
        listed = 0
        while waiting and listed < count:
            site = heapq.heappop(waiting)[1]
            own = worth[network.first_state[site] : network.first_state[site + 1]]
            centred = own - own.mean()
            for state in np.argsort(-np.abs(centred))[: count - listed]:
                states[index, listed] = network.first_state[site] + state
                pulls[index, listed] = centred[state]
                listed += 1
            for edge in range(network.first_edge[site], network.first_edge[site + 1]):
                factor = network.factor[edge]
                for member in range(network.first_member[factor], network.first_member[factor + 1]):
                    onward = network.members[member]
                    other = network.site[onward]
                    if reached_by[other] != index:
                        reached_by[other] = index
                        _sum_entries(network, weights, guide, factor, cavities, sums)
                        spread = _pass_worth(network, weights, edge, onward, cavities, sums, worth)
                        heapq.heappush(waiting, (-spread, other))
    return states, pulls


@kernel
def _pass_worth(
    network: FlatGraph, weights: Floats, edge: int, onward: int, cavities: Floats, sums: Floats, worth: Floats
) -> float:
    """Set the worth of `onward`'s states to the expected worth of `edge`'s site, and return its range."""
    factor = network.factor[edge]
    source = network.first_state[network.site[edge]]
    own = worth[network.first_state[network.site[onward]] : network.first_state[network.site[onward] + 1]]
    own[:] = 0.0
    start = network.first_entry[factor]
    for entry in range(network.first_entry[factor + 1] - start):
        weight = weights[start + entry]
        for member in range(network.first_member[factor], network.first_member[factor + 1]):
            each = network.members[member]
            weight *= cavities[network.first_message[each] + state_at(network, each, entry)]
        state = state_at(network, onward, entry)
        share = weight / sums[network.first_message[onward] + state]
        own[state] += share * worth[source + state_at(network, edge, entry)]
    return float(own.max() - own.min())
