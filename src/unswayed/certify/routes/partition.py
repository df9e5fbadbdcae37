"""Cutting a two-state model into blocks, which are joined to each other only through single variables."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Floats
from unswayed.certify.routes.two_state import LARGEST_BLOCK, CountBlock, TwoStateGraph
from unswayed.engine.factors import ROUNDOFF, Factor, FactorGraph, log_size
from unswayed.engine.ordering import find_order


class GraphBlock(NamedTuple):
    """Some variables, and the weight of their joint states.

    Attributes:
        members: The variables. The first faces the root.
        log_table: The log-weights. Bit i of an index is the state of member i.
        rounding: A bound on the error that adding up its factors brought.
        counted: The count that the block is, if it is one. Its table then means nothing.
    """

    members: list[int]
    log_table: Floats
    rounding: float
    counted: CountBlock | None = None


def blocks_of(model: TwoStateGraph) -> list[GraphBlock] | None:
    """List the blocks from the roots down, or return None if one that is not a count is too large.

    Args:
        model: The model.
    """
    # A count stands in as a link from its head to each member. Every one of those must be a block of its own.
    count_of = {frozenset((count.head, member)): count for count in model.counts for member in count.members}
    links = (Factor(tuple(pair), np.zeros((2, 2))) for pair in count_of)
    blocks = _small_blocks(replace(model.graph, factors=(*model.graph.factors, *links)))
    if blocks is None:
        return None
    merged = []
    heads = set[int]()
    for block in blocks:
        if not (count := count_of.pop(frozenset(block.members), None)):
            merged.append(block)
        elif count.head not in heads:  # the first of a count's links is the one that faces the root
            heads.add(count.head)
            members = list(dict.fromkeys([block.members[0], count.head, *count.members]))
            merged.append(block._replace(members=members, counted=count))
    return None if count_of else merged


def _small_blocks(graph: FactorGraph) -> list[GraphBlock] | None:
    order = find_order(graph)
    if order is None or order.width >= LARGEST_BLOCK:
        return None
    rank = {variable: rank for rank, variable in enumerate(order.separators)}.__getitem__
    blocks: list[list[int]] = []
    home: dict[int, int] = {}
    # From the root down, a variable that is summed out against a single other starts a new block.
    for variable, separator in reversed(order.separators.items()):
        if len(separator) == 1:
            home[variable] = len(blocks)
            blocks.append([*separator, variable])
        elif separator:
            home[variable] = home[min(separator, key=rank)]
            blocks[home[variable]].append(variable)
    if max(map(len, blocks), default=0) > LARGEST_BLOCK:
        return None
    tables = [np.zeros(1 << len(members)) for members in blocks]
    additions = [0] * len(blocks)
    for factor in graph.factors:
        block = home[min(factor.scope, key=rank)]
        entries = np.arange(len(tables[block]))
        states = tuple(entries >> blocks[block].index(variable) & 1 for variable in factor.scope)
        tables[block] += factor.log_values[states]
        additions[block] += 1
    # No log-weight is positive, so no partial sum is larger in size than the last.
    return [
        GraphBlock(members, table, ROUNDOFF * count * log_size(table))
        for members, table, count in zip(blocks, tables, additions, strict=True)
    ]
