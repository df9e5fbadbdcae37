"""Which states a row's certain scores leave possible, and whether any world is left at all."""

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.wide.network import FlatGraph, state_at
from unswayed.jit import kernel

FOUND, NO_WORLD, GAVE_UP = range(3)
_MOST_DEAD_ENDS = 100_000


@kernel
def propagate(network: FlatGraph, hard: Bools, possible: Bools) -> bool:
    """Rule out, in place, each state that no entry of some `hard` factor supports. False if none is left."""
    sites = len(network.first_state) - 1
    for site in range(sites):
        if not possible[network.first_state[site] : network.first_state[site + 1]].any():
            return False
    removed = np.empty(len(possible), np.int64)
    supported = np.zeros(len(possible), np.bool_)
    return _revise(network, hard, possible, list(range(sites)), removed, 0, supported)[0]


@kernel
def find_world(network: FlatGraph, hard: Bools, propagated: Bools, preference: Floats) -> int:
    """Search for a world that obeys the hard factors, trying the preferred states first.

    Each step fixes a site to a state. At a dead end the last such step is undone, and its state ruled out.
    """
    possible = propagated.copy()
    sites = len(network.first_state) - 1
    removed = np.empty(len(possible), np.int64)
    supported = np.zeros(len(possible), np.bool_)
    steps = [(0, 0, 0) for _ in range(0)]  # a site, its state, and how many states were removed before
    count = 0
    dead_ends = 0
    site = 0
    while site < sites:
        first, end = network.first_state[site], network.first_state[site + 1]
        states = first + np.flatnonzero(possible[first:end])
        if len(states) == 1:
            site += 1
            continue
        chosen = states[preference[states].argmax()]
        steps.append((site, chosen, count))
        for state in states[states != chosen]:
            possible[state] = False
            removed[count] = state
            count += 1
        consistent, count = _revise(network, hard, possible, [site], removed, count, supported)
        while not consistent:
            dead_ends += 1
            if not steps:
                return NO_WORLD
            if dead_ends > _MOST_DEAD_ENDS:
                return GAVE_UP
            site, chosen, before = steps.pop()
            possible[removed[before:count]] = True
            possible[chosen] = False
            removed[before] = chosen
            consistent, count = _revise(network, hard, possible, [site], removed, before + 1, supported)
    return FOUND


@kernel
def _revise(
    network: FlatGraph,
    hard: Bools,
    possible: Bools,
    changed: list[int],
    removed: Ints,
    count: int,
    supported: Bools,
) -> tuple[bool, int]:
    """Arc consistency from the `changed` sites. The states that it rules out are appended to `removed`."""
    while changed:
        site = changed.pop()
        for edge in range(network.first_edge[site], network.first_edge[site + 1]):
            factor = network.factor[edge]
            if not hard[factor]:
                continue
            if not _mark_supported(network, factor, possible, supported):
                return False, count
            for member in range(network.first_member[factor], network.first_member[factor + 1]):
                other = network.site[network.members[member]]
                before = count
                for state in range(network.first_state[other], network.first_state[other + 1]):
                    if possible[state] and not supported[state]:
                        possible[state] = False
                        removed[count] = state
                        count += 1
                    supported[state] = False
                if count > before:
                    changed.append(other)
    return True, count


@kernel
def _mark_supported(network: FlatGraph, factor: int, possible: Bools, supported: Bools) -> bool:
    """Mark the states of every entry that is still possible, and tell whether there is one."""
    start = network.first_entry[factor]
    first, end = network.first_member[factor], network.first_member[factor + 1]
    any_entry = False
    for entry in range(network.first_entry[factor + 1] - start):
        holds = network.entries[start + entry] > -np.inf
        for member in range(first, end):
            edge = network.members[member]
            holds = (
                holds and possible[network.first_state[network.site[edge]] + state_at(network, edge, entry)]
            )
        if holds:
            any_entry = True
            for member in range(first, end):
                edge = network.members[member]
                supported[network.first_state[network.site[edge]] + state_at(network, edge, entry)] = True
    return any_entry
