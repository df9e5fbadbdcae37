"""Trees of small blocks, bounded exactly.

A block is a set of variables that is joined to the rest of the model only through single variables, the cut
vertices. Through one of those, a whole side of the model acts as one interval of log-odds. Within a block, a
2x2 map along each axis of the joint table gives all corners of those intervals at once. A wide count is a
block too, with the messages of `counts`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.region import NOMINAL, REST_HIGH, REST_LOW, Region
from unswayed.certify.rounding import rounding_of
from unswayed.certify.routes.counts import count_sides, counted_graph, send_count
from unswayed.certify.routes.partition import GraphBlock, blocks_of
from unswayed.certify.routes.protocols import ExactRoute, Extremes, RouteQuestion
from unswayed.certify.routes.two_state import LARGEST_BLOCK, TwoStateGraph, two_state_graph
from unswayed.engine import Engine
from unswayed.engine.factors import ROUNDOFF, log_size
from unswayed.jit import kernel

_PLAIN_RANGE = 600.0  # a block whose log-weights span less than this needs no logarithms
_ROUNDINGS_OF_AXIS = 8
_NONE = -1


class _Tree(NamedTuple):
    """Blocks, leaves first. A port joins a block to a variable; a block's first port faces the root."""

    port_start: Ints  # for each block
    table_start: Ints
    log_tables: Floats  # bit i of an index is the state at the block's port i
    tables: Floats
    spans: Floats  # the largest magnitude in each block's log-table
    counts: Ints  # for each block, what `send_count` takes, or _NONE throughout if it has a table
    variable_of: Ints  # for each port
    block_of: Ints
    variable_start: Ints  # for each variable, into `ports`
    ports: Ints


class _BlockMessages(NamedTuple):
    """One row's intervals of log-odds, as (ports, 2), and room to work them out."""

    inward: Floats  # what a variable tells a block
    outward: Floats  # what a block tells a variable
    choices: Ints  # the entry of the block's table that gives each end of `outward`
    table: Floats
    stack: Ints
    outer: bool  # whether a soft count sends bounds, or values that corners reach


@dataclass(frozen=True, eq=False)
class BlockTree(ExactRoute):
    """The route for a `model` whose blocks are all small, or are counts.

    `biases` has each variable's own log-odds. The route is `exact` unless a count is soft.
    """

    name: str
    exact: bool
    engine: Engine
    model: TwoStateGraph
    tree: _Tree
    biases: Floats
    rounding: float

    @staticmethod
    def find(question: RouteQuestion) -> "BlockTree | None":
        """Take this route if there is no budget, and no block has more than `LARGEST_BLOCK` variables.

        Args:
            question: The model and the options.
        """
        if question.region.budget or not (model := question.prepared(two_state_graph)):
            return None
        return question.prepared(_block_tree, model)

    @staticmethod
    def with_counts(question: RouteQuestion, soft: bool = False) -> "BlockTree | None":
        """Take this route if there is no budget, and the only large blocks are counts.

        Args:
            question: The model and the options.
            soft: Whether to accept counts that are not hard rules, which may leave their members a gap.
        """
        route = None if question.region.budget else question.prepared(_counted_tree)
        return route if route and (soft or route.exact) else None

    def extremes(self, region: Region, query: Ints) -> Extremes:
        variable_of = self.model.variable_of
        positive = self.model.positive
        fields = self._fields(region)

        def marginals(*, outer: bool) -> tuple[Floats, Floats, Floats]:
            totals, errors, _ = self._solve(fields, np.empty((0, 3), np.int64), outer=outer)
            totals = totals[:, variable_of[query]]
            logs = np.where(positive[query, None], totals, -totals[..., ::-1])
            with np.errstate(over="ignore"):
                lowest, highest = np.ascontiguousarray(1 / (1 + np.exp(-logs.T)))
            return lowest, highest, self.rounding + 2 * ROUNDOFF * errors

        def corners(rows: Ints, columns: Ints, raising: Bools) -> Ints:
            wanted = np.stack([rows, variable_of[columns], raising == positive[columns]], axis=1)
            sides = self._solve(fields, wanted, outer=False)[2][:, variable_of[region.given]]
            ends = np.where(sides == positive[region.given], REST_HIGH, REST_LOW)
            return np.where(sides == _NONE, NOMINAL, ends)

        least, greatest, rounding = marginals(outer=False)
        if self.exact:
            return Extremes(least, greatest, rounding, corners)
        lowest, highest, outer_rounding = marginals(outer=True)
        return Extremes(lowest, highest, np.maximum(rounding, outer_rounding), corners, (least, greatest))

    def _fields(self, region: Region) -> Floats:
        """(rows, variables, 2): the interval of log-odds that a variable's own scores and weights give it."""
        fields = np.tile(self.biases[:, None], (region.row_count, 1, 2))
        low, columns = region.odds(self.engine.trust, REST_LOW)
        high, _ = region.odds(self.engine.trust, REST_HIGH)
        positive = self.model.positive[columns]
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log([low, high]).T
            for these, added in ((positive, logs[:, positive]), (~positive, -logs[:, ~positive, ::-1])):
                variables = self.model.variable_of[columns[these]]
                sums = fields[:, variables] + added
                fields[:, variables] = np.where(np.isnan(sums), [np.inf, -np.inf], sums)  # as in `_both`
        return fields

    def _solve(self, fields: Floats, wanted: Ints, *, outer: bool) -> tuple[Floats, Floats, Ints]:
        ends = (len(self.tree.ports), 2)
        stack = np.empty((len(self.biases) + 1, 3), np.int64)
        table = np.empty(1 << LARGEST_BLOCK)
        choices = np.empty(ends, np.int64)
        messages = _BlockMessages(np.zeros(ends), np.empty(ends), choices, table, stack, outer)
        totals = np.empty(fields.shape)
        errors = np.zeros(len(fields))
        sides = np.full((len(wanted), len(self.biases)), _NONE, np.int8)  # other components keep this
        _solve(self.tree, messages, fields, wanted, totals, errors, sides)
        return totals, errors, sides


def _counted_tree(engine: Engine) -> BlockTree | None:
    model = counted_graph(engine)
    return _block_tree(engine, model) if model else None


def _block_tree(engine: Engine, model: TwoStateGraph) -> BlockTree | None:
    blocks = blocks_of(model)
    if blocks is None:
        return None
    tree = _tree(blocks[::-1], len(model.graph.sites))
    biases = np.array([values[1] - values[0] for values in model.graph.unary])
    # An error in the log-weights moves both sides of a ratio, and is doubled again to cover higher orders.
    rounding = 4 * model.graph.rounding + rounding_of(engine)
    exact = all(math.isinf(biases[count.head]) for count in model.counts)
    name = "cut vertices" if exact else "cut vertices with soft counts"
    return BlockTree(name, exact, engine, model, tree, biases, rounding)


def _tree(blocks: list[GraphBlock], variables: int) -> _Tree:
    sizes = np.array([len(block.members) for block in blocks], np.int64)
    variable_of = np.array([variable for block in blocks for variable in block.members], np.int64)
    logs = np.concatenate([np.zeros(0), *(block.log_table for block in blocks)])
    counts = np.full((len(blocks), 3), _NONE)
    for index, (members, _, _, count) in enumerate(blocks):
        if count:
            counts[index] = members.index(count.head), count.least, count.most
    return _Tree(
        port_start=np.append(0, sizes.cumsum()),
        table_start=np.cumsum([0, *(len(block.log_table) for block in blocks)]),
        log_tables=logs,
        tables=np.exp(logs),
        spans=np.array([log_size(block.log_table) for block in blocks]),
        counts=counts,
        variable_of=variable_of,
        block_of=np.arange(len(blocks)).repeat(sizes),
        variable_start=np.append(0, np.bincount(variable_of, minlength=variables).cumsum()),
        ports=variable_of.argsort(kind="stable"),
    )


@kernel
def _solve(
    tree: _Tree,
    messages: _BlockMessages,
    fields: Floats,
    wanted: Ints,
    totals: Floats,
    errors: Floats,
    sides: Ints,
) -> None:
    """Fill in `totals`, or with anything `wanted` (row, variable, side), the `sides` that reach it."""
    solved = _NONE
    for item in range(len(wanted) or len(fields)):
        row = wanted[item, 0] if len(wanted) else item
        if row != solved:
            errors[row] = _pass_messages(tree, messages, fields[row], totals[row])
            solved = row
        if len(wanted):
            _trace(tree, messages, wanted[item, 1], wanted[item, 2], totals[row], sides[item])


@kernel
def _pass_messages(tree: _Tree, messages: _BlockMessages, fields: Floats, totals: Floats) -> float:
    """From the leaves to the roots, and back. Returns the roundings made."""
    inward, outward, choices, table, _, _ = messages
    inward[:] = 0.0
    outward[:] = 0.0
    error = 0.0
    for block in range(len(tree.spans)):
        head = tree.port_start[block]
        for port in range(head + 1, tree.port_start[block + 1]):
            error += _gather(tree, tree.variable_of[port], fields, outward, inward, totals)
        if tree.counts[block, 0] == _NONE:
            error += _send(tree, block, head, inward, outward, choices, table)
        else:
            error += _send_count(tree, messages, block, head, head + 1)
    for variable in range(len(totals)):
        error += _gather(tree, variable, fields, outward, inward, totals)
    for block in range(len(tree.spans) - 1, -1, -1):
        start, end = tree.port_start[block] + 1, tree.port_start[block + 1]
        has_table = tree.counts[block, 0] == _NONE
        if not has_table:
            error += _send_count(tree, messages, block, start, end)
        for port in range(start, end):
            if has_table:
                error += _send(tree, block, port, inward, outward, choices, table)
            error += _gather(tree, tree.variable_of[port], fields, outward, inward, totals)
    return error


@kernel
def _send_count(tree: _Tree, messages: _BlockMessages, block: int, start: int, end: int) -> float:
    """A count's messages through the ports from `start` to `end`. Returns the roundings made."""
    head = tree.port_start[block]
    inward = messages.inward[head : tree.port_start[block + 1]]
    outward = np.empty(inward.shape)
    choices = np.empty(inward.shape, np.int64)
    error = send_count(tree.counts[block], inward, messages.outer, outward, choices)
    for port in range(start, end):
        for side in range(2):
            messages.outward[port, side] = outward[port - head, side]
            messages.choices[port, side] = choices[port - head, side]
    return error


@kernel
def _both(first: float, second: float, side: int) -> float:
    """Add ends of intervals. Opposite certainties make an impossible point, so the forced one wins."""
    total = first + second
    forced = -math.inf if side else math.inf
    return forced if math.isnan(total) else total


@kernel
def _size(value: float) -> float:
    return abs(value) if math.isfinite(value) else 0.0


@kernel
def _gather(
    tree: _Tree, variable: int, fields: Floats, outward: Floats, inward: Floats, totals: Floats
) -> float:
    """Tell each of the variable's blocks the sum of all the rest. Returns the roundings made."""
    start, end = tree.variable_start[variable], tree.variable_start[variable + 1]
    error = 0.0
    # Sums from both directions avoid a subtraction, which an infinite message would spoil.
    for side in range(2):
        before = fields[variable, side]
        for at in range(start, end):
            inward[tree.ports[at], side] = before
            before = _both(before, outward[tree.ports[at], side], side)
            error += _size(before)
        after = 0.0
        for at in range(end - 1, start - 1, -1):
            inward[tree.ports[at], side] = _both(inward[tree.ports[at], side], after, side)
            after = _both(after, outward[tree.ports[at], side], side)
            error += _size(after)
        totals[variable, side] = before
        error += _size(before) + _size(fields[variable, side])
    return error


@kernel
def _send(
    tree: _Tree, block: int, port: int, inward: Floats, outward: Floats, choices: Ints, table: Floats
) -> float:
    """The extremes of the block's message through `port`, and the corners that give them."""
    head, end = tree.port_start[block], tree.port_start[block + 1]
    size = 1 << (end - head)
    span = tree.spans[block]
    for other in range(head, end):
        span += max(_size(inward[other, 0]), _size(inward[other, 1])) if other != port else 0.0
    plain = span < _PLAIN_RANGE
    source = tree.tables if plain else tree.log_tables
    for entry in range(size):
        table[entry] = source[tree.table_start[block] + entry]
    # Sum out each other port at both ends of its interval. Its bit then means the end, and not the state.
    for other in range(head, end):
        if other == port:
            continue
        low, high = inward[other, 0], inward[other, 1]
        bit = 1 << (other - head)
        weights = min(-low, 0.0), min(low, 0.0), min(-high, 0.0), min(high, 0.0)
        if plain:
            weights = math.exp(weights[0]), math.exp(weights[1]), math.exp(weights[2]), math.exp(weights[3])
        for pair in range(size >> 1):
            entry = (pair & -bit) + pair  # `pair` with a 0 put in at `bit`
            off, on = table[entry], table[entry + bit]
            if plain:
                table[entry] = off * weights[0] + on * weights[1]
                table[entry + bit] = off * weights[2] + on * weights[3]
            else:
                table[entry] = np.logaddexp(off + weights[0], on + weights[1])
                table[entry + bit] = np.logaddexp(off + weights[2], on + weights[3])
    lowest, highest = math.inf, -math.inf
    bit = 1 << (port - head)
    for pair in range(size >> 1):
        entry = (pair & -bit) + pair
        odds = table[entry + bit] / table[entry] if plain else table[entry + bit] - table[entry]
        if odds <= lowest:  # an impossible corner is NaN, and passes neither test
            lowest = odds
            choices[port, 0] = entry
        if odds >= highest:
            highest = odds
            choices[port, 1] = entry
    outward[port, 0] = math.log(lowest) if plain else lowest
    outward[port, 1] = math.log(highest) if plain else highest
    return float((end - head) * (_ROUNDINGS_OF_AXIS + span + (end - head) * tree.spans[block]))


@kernel
def _trace(tree: _Tree, messages: _BlockMessages, goal: int, end: int, totals: Floats, sides: Ints) -> None:
    """Follow the recorded choices outward from the `goal` variable, to the sides that give it this `end`."""
    inward, _, choices, _, stack, _ = messages
    of_members = np.empty(len(sides), np.int64)
    stack[0, 0], stack[0, 1], stack[0, 2] = goal, end, _NONE
    depth = 1
    while depth:
        depth -= 1
        variable, side, origin = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        ends = totals[variable] if origin == _NONE else inward[origin]
        # A forced variable has one end only, and pushing its neighbours the other way may be impossible.
        if ends[0] == math.inf:
            side = 1
        elif ends[1] == -math.inf:
            side = 0
        sides[variable] = side
        for port in tree.ports[tree.variable_start[variable] : tree.variable_start[variable + 1]]:
            if port == origin:
                continue
            block = tree.block_of[port]
            head, last = tree.port_start[block], tree.port_start[block + 1]
            has_table = tree.counts[block, 0] == _NONE
            if not has_table:
                own = of_members[: last - head]
                count_sides(tree.counts[block], inward[head:last], port - head, choices[port, side], own)
            for other in range(head, last):
                if other != port:
                    chosen = (
                        choices[port, side] >> (other - head) & 1 if has_table else of_members[other - head]
                    )
                    stack[depth, 0], stack[depth, 1], stack[depth, 2] = tree.variable_of[other], chosen, other
                    depth += 1
