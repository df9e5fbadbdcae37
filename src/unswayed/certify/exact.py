"""What the routes that bound every atom at once, exactly, have in common."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.factors import FactorGraph, Kind


@dataclass(frozen=True, eq=False)
class Extremes:
    """Before outward rounding. A row that the route cannot answer is NaN."""

    lowest: Floats  # (queries, rows)
    highest: Floats
    rounding: float | Floats
    corners: Callable[[Ints, Ints, Bools], Ints]  # for some rows, columns, and whether each is to be raised


def two_state_columns(graph: FactorGraph) -> tuple[Ints, Bools] | None:
    """Each column's site and whether it stands for state 1, if every site has two states."""
    if any(site.size != 2 for site in graph.sites):
        return None
    columns = sum(len(site.columns) for site in graph.sites)
    site_of, positive = np.zeros(columns, np.int64), np.ones(columns, bool)
    for index, site in enumerate(graph.sites):
        site_of[list(site.columns)] = index
        if site.kind is Kind.STATES:
            positive[site.columns[0]] = False
    return site_of, positive
