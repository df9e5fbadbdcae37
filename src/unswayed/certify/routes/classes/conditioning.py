"""What each class of one site leaves possible for the sites that are joined to it."""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats
from unswayed.engine.factors import Factor, FactorGraph

_MOST_ENTRIES = 1 << 27  # of all tables together, with each one counted once for every class


class ClassTable(NamedTuple):
    """A factor with the class as its last axis, which has length 1 if the factor does not involve it."""

    scope: tuple[int, ...]
    log_values: Floats


@dataclass(frozen=True, eq=False)
class Conditioned:
    """The part of a model that is joined to one site, seen from each of that site's classes.

    Attributes:
        graph: The whole model.
        site: The site whose states are the classes.
        tables: The factors of that part.
        allowed: For each other site of that part, the states that propagation leaves, as (states, classes).
        live: The classes that propagation leaves possible.
    """

    graph: FactorGraph
    site: int
    tables: list[ClassTable]
    allowed: dict[int, Bools]
    live: Bools


def conditioned(graph: FactorGraph, site: int, *, whole: bool) -> Conditioned | None:
    """Propagate the hard rules from every class at once, unless that would take too long.

    Args:
        graph: The model.
        site: The site whose states are the classes.
        whole: Whether to keep the sites that are not joined to it.
    """
    classes = graph.sites[site].size
    others = (set(range(len(graph.sites))) if whole else _component(graph, site)) - {site}
    tables = [_with_class_last(factor, site) for factor in graph.factors if others.intersection(factor.scope)]
    entries = sum(table.log_values[..., 0].size for table in tables)
    if classes * (entries + sum(graph.sites[other].size for other in others)) > _MOST_ENTRIES:
        return None
    live = graph.unary[site] > -np.inf
    allowed = {other: (graph.unary[other] > -np.inf)[:, None] & live for other in sorted(others)}
    _propagate([table for table in tables if table.log_values.min() == -np.inf], allowed)
    for states in allowed.values():
        live &= states.any(axis=0)
    return Conditioned(graph, site, tables, {other: states & live for other, states in allowed.items()}, live)


def on_largest_site(graph: FactorGraph, fewest: int = 2) -> Conditioned | None:
    """See a whole model from the classes of the site that has the most columns.

    Args:
        graph: The model.
        fewest: The fewest columns that this site must have.
    """
    sizes = [len(site.columns) for site in graph.sites]
    return conditioned(graph, int(np.argmax(sizes)), whole=True) if max(sizes, default=0) >= fewest else None


def _component(graph: FactorGraph, site: int) -> set[int]:
    neighbours = graph.neighbours()
    found = {site}
    pending = [site]
    while pending:
        new = neighbours[pending.pop()] - found
        found |= new
        pending += new
    return found


def _with_class_last(factor: Factor, site: int) -> ClassTable:
    if site not in factor.scope:
        return ClassTable(factor.scope, factor.log_values[..., None])
    scope = tuple(other for other in factor.scope if other != site)
    return ClassTable(scope, np.moveaxis(factor.log_values, factor.scope.index(site), -1))


def _propagate(tables: list[ClassTable], allowed: dict[int, Bools]) -> None:
    """Arc consistency, in place: a table is checked again whenever one of its sites loses a state."""
    touching = defaultdict(set)
    for index, table in enumerate(tables):
        for site in table.scope:
            touching[site].add(index)
    queue = deque(range(len(tables)))
    queued = set(queue)
    while queue:
        index = queue.popleft()
        scope, log_values = tables[index]
        possible = np.ascontiguousarray(log_values > -np.inf)
        other_axes = [tuple(set(range(len(scope))) - {axis}) for axis in range(len(scope))]
        for site, axes in zip(scope, other_axes, strict=True):
            possible = possible & np.expand_dims(allowed[site], axes)
        for site, axes in zip(scope, other_axes, strict=True):
            supported = np.asarray(possible.any(axis=axes))
            if (supported != allowed[site]).any():
                allowed[site] = supported
                queue += sorted(touching[site] - queued)
                queued |= touching[site]
        queued.remove(index)
