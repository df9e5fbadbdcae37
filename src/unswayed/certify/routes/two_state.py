"""A model seen as variables of two states each, as several exact routes need it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Ints
from unswayed.engine import Engine
from unswayed.engine.factors import FactorGraph, Kind, lower

LARGEST_BLOCK = 14  # the most variables whose joint table is written out


class CountBlock(NamedTuple):
    """The variable `head` holds exactly when from `least` (1 or more) to `most` of the `members` do."""

    head: int
    members: tuple[int, ...]
    least: int
    most: int


@dataclass(frozen=True, eq=False)
class TwoStateGraph:
    """A factor graph in which every variable has two states.

    Attributes:
        graph: The factors.
        variable_of: Each column's variable in that graph.
        positive: Whether each column stands for its variable's state 1.
        counts: Wide counts that tie variables together besides the factors.
    """

    graph: FactorGraph
    variable_of: Ints
    positive: Bools
    counts: tuple[CountBlock, ...] = ()


def two_state_graph(engine: Engine) -> TwoStateGraph | None:
    """See a model as two-state variables, if that can be done.

    Args:
        engine: The compiled model.
    """
    graph = engine.plan.graph
    groups = [site.size for site in graph.sites if site.kind is Kind.GROUP]
    if groups and max(groups) <= LARGEST_BLOCK:
        graph = lower(engine.model, ())  # small groups go back to being Booleans under a hard rule
    return two_state_view(graph, len(engine.model.columns))


def two_state_view(graph: FactorGraph, columns: int) -> TwoStateGraph | None:
    """Find the columns in a graph, if all its variables have two states.

    Args:
        graph: The factors.
        columns: How many of the graph's columns are the model's. Any others come after those.
    """
    if any(site.size != 2 for site in graph.sites):
        return None
    variable_of = np.zeros(sum(len(site.columns) for site in graph.sites), np.int64)
    positive = np.ones(len(variable_of), bool)
    for variable, site in enumerate(graph.sites):
        variable_of[list(site.columns)] = variable
        if site.kind is Kind.STATES:
            positive[site.columns[0]] = False
    return TwoStateGraph(graph, variable_of[:columns], positive[:columns])
