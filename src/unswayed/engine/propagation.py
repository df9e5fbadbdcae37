"""Ruling out the states that no entry of a table supports, and taking forced sites out of the tables."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Floats, Ints

Scope = tuple[int, ...]


class ContradictionError(Exception):
    """No world satisfies the hard rules."""


class Propagated(NamedTuple):
    """Tables of log-weights whose largest entries were taken out."""

    unary: tuple[Floats, ...]  # for each site
    tables: list[tuple[Scope, Floats]]  # on two or more sites, none of which is forced to one state
    log_scale: float  # what was taken out
    summed: float  # the sizes of all numbers that were rounded, added up


def propagate(sizes: Sequence[int], tables: dict[Scope, Floats]) -> Propagated:
    """Simplify tables of log-weights.

    Args:
        sizes: The number of states of each site.
        tables: By the sites of their axes. An entry of -inf is impossible.

    Raises:
        ContradictionError: No possible world is left.
    """
    allowed = _supported_states(sizes, tables)
    forced = {site: states.index(1) for site, states in enumerate(allowed) if states.count(1) == 1}
    reduced = []
    for scope, values in tables.items():
        if not forced.keys().isdisjoint(scope):
            values = np.asarray(values[tuple(forced.get(site, slice(None)) for site in scope)])
            scope = tuple(site for site in scope if site not in forced)
        reduced.append((scope, values))
    flat, starts = _end_to_end([values for _, values in reduced])
    tops = np.maximum.reduceat(flat, starts)
    if (tops == -np.inf).any():
        raise ContradictionError
    flat -= tops.repeat(np.diff(starts, append=len(flat)))
    varies = np.minimum.reduceat(flat, starts) < 0
    depths = -np.minimum.reduceat(np.where(flat == -np.inf, 0.0, flat), starts)
    all_unary = np.where(np.frombuffer(b"".join(allowed), bool), 0.0, -np.inf)
    unary = tuple(all_unary[start:end] for start, end in pairwise(accumulate(sizes, initial=0)))
    unary_depths: defaultdict[int, float] = defaultdict(float)
    kept = []
    summed = float(depths.sum())
    for index in np.flatnonzero(varies).tolist():
        scope, values = reduced[index]
        values = flat[starts[index] :][: values.size].reshape(values.shape)
        if len(scope) > 1:
            kept.append((scope, values))
        else:
            unary[scope[0]][:] += values
            summed += unary_depths[scope[0]]
            unary_depths[scope[0]] += float(depths[index])
    return Propagated(unary, kept, math.fsum(tops.tolist()), summed)


def _end_to_end(tables: Sequence[Floats]) -> tuple[Floats, Ints]:
    """All entries in one array, and where each table starts: one pass is far quicker than one for each."""
    lengths = np.array([values.size for values in tables], np.int64)
    return np.concatenate([np.empty(0), *tables], axis=None), lengths.cumsum() - lengths


def _supported_states(sizes: Sequence[int], tables: dict[Scope, Floats]) -> list[bytes]:
    """Arc consistency: a table is checked again whenever one of its sites loses a state.

    Sets of states and of entries are bytes of 0 and 1, so that tables of one pattern are checked once.
    """
    allowed = [b"\1" * size for size in sizes]
    flat, starts = _end_to_end(list(tables.values()))
    possible = (flat > -np.inf).tobytes()
    spans = pairwise([*starts.tolist(), len(flat)])
    patterns = {scope: possible[start:end] for scope, (start, end) in zip(tables, spans, strict=True)}
    pending = {scope: None for scope, pattern in patterns.items() if 0 in pattern}
    touching = defaultdict(list)
    for scope in pending:
        for site in scope:
            touching[site].append(scope)
    supports = cache(_supports)
    while pending:
        scope, _ = pending.popitem()
        supported = supports(patterns[scope], *(allowed[site] for site in scope))
        for site, states in zip(scope, supported, strict=True):
            if states != allowed[site]:
                allowed[site] = states
                pending.update(dict.fromkeys(touching[site]))
    return allowed


def _supports(pattern: bytes, *allowed: bytes) -> list[bytes]:
    """For each axis of a table, the states that appear in a possible entry whose states are all allowed."""
    possible = np.frombuffer(pattern, bool).reshape([len(states) for states in allowed])
    axes = range(len(allowed))
    for axis, states in enumerate(allowed):
        if 0 in states:
            possible = possible & np.frombuffer(states, bool).reshape((-1,) + (1,) * (len(axes) - axis - 1))
    if not possible.any():
        raise ContradictionError
    return [possible.any(axis=tuple(other for other in axes if other != axis)).tobytes() for axis in axes]
