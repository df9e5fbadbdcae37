"""A model seen as variables of two states each, as both exact routes need it."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Ints
from unswayed.engine import Engine
from unswayed.engine.factors import FactorGraph, Kind, lower

LARGEST_BLOCK = 14  # the most variables whose joint table is written out


@dataclass(frozen=True, eq=False)
class TwoStateGraph:
    """A factor graph in which every variable has two states.

    Attributes:
        graph: The factors.
        variable_of: Each column's variable in that graph.
        positive: Whether each column stands for its variable's state 1.
    """

    graph: FactorGraph
    variable_of: Ints
    positive: Bools


def two_state_graph(engine: Engine) -> TwoStateGraph | None:
    """See a model as two-state variables, if that can be done.

    Args:
        engine: The compiled model.
    """
    graph = engine.plan.graph
    groups = [site.size for site in graph.sites if site.kind is Kind.GROUP]
    if groups and max(groups) <= LARGEST_BLOCK:
        graph = lower(engine.model, ())  # small groups go back to being Booleans under a hard rule
    if any(site.size != 2 for site in graph.sites):
        return None
    variable_of = np.zeros(len(engine.model.columns), np.int64)
    positive = np.ones(len(variable_of), bool)
    for variable, site in enumerate(graph.sites):
        variable_of[list(site.columns)] = variable
        if site.kind is Kind.STATES:
            positive[site.columns[0]] = False
    return TwoStateGraph(graph, variable_of, positive)
