"""Trees of small blocks, bounded exactly.

Through one two-state site, a whole side of the model acts as one interval of log-odds. Within a block,
a 2x2 map along each axis of the joint table gives all corners of those intervals at once.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.exact import Extremes, two_state_columns
from unswayed.certify.goals import rounding_of
from unswayed.certify.region import NOMINAL, REST_HIGH, REST_LOW, Region
from unswayed.engine import Engine
from unswayed.engine.factors import ROUNDOFF, FactorGraph, log_size
from unswayed.engine.ordering import find_order
from unswayed.jit import kernel

LARGEST_BLOCK = 14
_PLAIN_RANGE = 600.0  # a block whose log-weights span less than this needs no logarithms


class _Tree(NamedTuple):
    """Blocks, leaves first. A port joins a block to a site; a block's first port faces the root."""

    port_start: Ints  # for each block
    table_start: Ints
    log_tables: Floats  # bit i of an index is the state at the block's port i
    tables: Floats
    spans: Floats
    site_of: Ints  # for each port
    block_of: Ints
    site_start: Ints  # for each site, into `ports`
    ports: Ints


@dataclass(frozen=True, eq=False)
class Blocks:
    engine: Engine
    tree: _Tree
    site_of: Ints  # for each column
    positive: Bools
    biases: Floats
    rounding: float

    @staticmethod
    def find(engine: Engine, graph: FactorGraph) -> "Blocks | None":
        columns = two_state_columns(graph)
        tree = None if columns is None else _tree(graph)
        if columns is None or tree is None:
            return None
        biases = np.array([values[1] - values[0] for values in graph.unary])
        return Blocks(engine, tree, *columns, biases, 4 * graph.rounding + rounding_of(engine))

    def extremes(self, region: Region, query: Ints) -> Extremes:
        fields = self._fields(region)
        totals, errors, _ = self._solve(fields, np.empty((0, 2), np.int64))
        logs = np.where(
            self.positive[query, None], totals[:, self.site_of[query]], -totals[:, self.site_of[query], ::-1]
        )
        with np.errstate(over="ignore"):
            lowest, highest = np.ascontiguousarray(1 / (1 + np.exp(-logs.T)))

        def corners(rows: Ints, columns: Ints, raising: Bools) -> Ints:
            wanted = np.stack([rows, 2 * self.site_of[columns] + (raising == self.positive[columns])], axis=1)
            sides = self._solve(fields, wanted)[2][:, self.site_of[region.given]]
            return np.where(
                sides < 0, NOMINAL, np.where(sides == self.positive[region.given], REST_HIGH, REST_LOW)
            )

        return Extremes(lowest, highest, self.rounding + 2 * ROUNDOFF * errors, corners)

    def _fields(self, region: Region) -> Floats:
        """(rows, sites, 2): the interval of log-odds that a site's own scores and weights give it."""
        fields = np.tile(self.biases[:, None], (region.row_count, 1, 2))
        trust, positive = self.engine.trust, self.positive[region.given]
        ends = [trust.odds(plane, region.given) for plane in region.ends[:2]]
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(np.where(np.isnan(ends), 1.0, ends)).T
            for lines, added in ((positive, logs[:, positive]), (~positive, -logs[:, ~positive, ::-1])):
                sites = self.site_of[region.given[lines]]
                sums = fields[:, sites] + added
                fields[:, sites] = np.where(np.isnan(sums), [np.inf, -np.inf], sums)  # as in `_both`
        return fields

    def _solve(self, fields: Floats, wanted: Ints) -> tuple[Floats, Floats, Ints]:
        ports, sites = len(self.tree.ports), len(self.biases)
        totals, errors = np.empty(fields.shape), np.zeros(len(fields))
        sides = np.full((len(wanted), sites), -1, np.int8)  # sites of other components keep this
        inward, outward, choices = np.empty((ports, 2)), np.empty((ports, 2)), np.empty((ports, 2), np.int64)
        scratch, stack = np.empty(1 << LARGEST_BLOCK), np.empty((sites + 1, 3), np.int64)
        _solve(self.tree, fields, wanted, totals, errors, sides, inward, outward, choices, scratch, stack)
        return totals, errors, sides


def _tree(graph: FactorGraph) -> _Tree | None:
    order = find_order(graph)
    if order is None or order.width >= LARGEST_BLOCK:
        return None
    rank = {site: rank for rank, site in enumerate(order.separators)}.__getitem__
    members: list[list[int]] = []
    home: dict[int, int] = {}
    for site, separator in reversed(order.separators.items()):
        if len(separator) == 1:
            home[site] = len(members)
            members.append([*separator, site])
        elif separator:
            home[site] = home[min(separator, key=rank)]
            members[home[site]].append(site)
    if max(map(len, members), default=0) > LARGEST_BLOCK:
        return None
    tables = [np.zeros(1 << len(sites)) for sites in members]
    for factor in graph.factors:
        block = home[min(factor.scope, key=rank)]
        entries = np.arange(len(tables[block]))
        tables[block] += factor.log_values[
            tuple(entries >> members[block].index(s) & 1 for s in factor.scope)
        ]
    members, tables = members[::-1], tables[::-1]
    sizes = np.array([len(sites) for sites in members], np.int64)
    site_of = np.array([site for sites in members for site in sites], np.int64)
    logs = np.concatenate([np.zeros(0), *tables])
    return _Tree(
        np.append(0, sizes.cumsum()),
        np.append(0, (1 << sizes).cumsum()),
        logs,
        np.exp(logs),
        np.array([log_size(table) for table in tables]),
        site_of,
        np.arange(len(members)).repeat(sizes),
        np.append(0, np.bincount(site_of, minlength=len(graph.sites)).cumsum()),
        site_of.argsort(kind="stable"),
    )


@kernel
def _solve(
    tree: _Tree,
    fields: Floats,
    wanted: Ints,
    totals: Floats,
    errors: Floats,
    sides: Ints,
    inward: Floats,
    outward: Floats,
    choices: Ints,
    scratch: Floats,
    stack: Ints,
) -> None:
    """Fill in `totals`, or with anything `wanted` (row, 2 * site + side), the `sides` that reach it.

    `inward` is what a site tells a block, and `outward` what a block tells a site.
    """
    blocks, solved = len(tree.spans), -1
    for item in range(len(wanted) or len(fields)):
        row = wanted[item, 0] if len(wanted) else item
        if row != solved:
            outward[:] = 0.0
            for block in range(blocks):
                head = tree.port_start[block]
                for port in range(head + 1, tree.port_start[block + 1]):
                    errors[row] += _gather(
                        tree, tree.site_of[port], fields[row], outward, inward, totals[row]
                    )
                errors[row] += _send(tree, block, head, inward, outward, choices, scratch)
            for site in range(len(totals[row])):
                errors[row] += _gather(tree, site, fields[row], outward, inward, totals[row])
            for block in range(blocks - 1, -1, -1):
                for port in range(tree.port_start[block] + 1, tree.port_start[block + 1]):
                    errors[row] += _send(tree, block, port, inward, outward, choices, scratch)
                    errors[row] += _gather(
                        tree, tree.site_of[port], fields[row], outward, inward, totals[row]
                    )
            solved = row
        if len(wanted):
            _trace(tree, wanted[item, 1], totals[row], inward, choices, sides[item], stack)


@kernel
def _both(first: float, second: float, side: int) -> float:
    """Add ends of intervals. Opposite certainties make an impossible point, so the forced one wins."""
    total = first + second
    return total if total == total else -math.inf if side else math.inf


@kernel
def _size(value: float) -> float:
    return abs(value) if math.isfinite(value) else 0.0


@kernel
def _gather(tree: _Tree, site: int, fields: Floats, outward: Floats, inward: Floats, totals: Floats) -> float:
    """Tell each of the site's blocks the sum of all the rest. Returns the roundings made."""
    start, end, error = tree.site_start[site], tree.site_start[site + 1], 0.0
    for side in range(2):
        before, after = fields[site, side], 0.0
        for at in range(start, end):
            inward[tree.ports[at], side] = before
            before = _both(before, outward[tree.ports[at], side], side)
            error += _size(before)
        for at in range(end - 1, start - 1, -1):
            inward[tree.ports[at], side] = _both(inward[tree.ports[at], side], after, side)
            after = _both(after, outward[tree.ports[at], side], side)
            error += _size(after)
        totals[site, side] = before
        error += _size(before) + _size(fields[site, side])
    return error


@kernel
def _send(
    tree: _Tree, block: int, port: int, inward: Floats, outward: Floats, choices: Ints, table: Floats
) -> float:
    """The extremes of the block's message through `port`, and the corners that give them."""
    head, end = tree.port_start[block], tree.port_start[block + 1]
    size, span = 1 << (end - head), tree.spans[block]
    for other in range(head, end):
        span += max(_size(inward[other, 0]), _size(inward[other, 1])) if other != port else 0.0
    plain = span < _PLAIN_RANGE
    source = tree.tables if plain else tree.log_tables
    for entry in range(size):
        table[entry] = source[tree.table_start[block] + entry]
    for other in range(head, end):
        if other == port:
            continue
        low, high, bit = inward[other, 0], inward[other, 1], 1 << (other - head)
        weights = min(-low, 0.0), min(low, 0.0), min(-high, 0.0), min(high, 0.0)
        if plain:
            weights = math.exp(weights[0]), math.exp(weights[1]), math.exp(weights[2]), math.exp(weights[3])
        for pair in range(size >> 1):
            entry = (pair & -bit) + pair
            off, on = table[entry], table[entry + bit]
            if plain:
                table[entry] = off * weights[0] + on * weights[1]
                table[entry + bit] = off * weights[2] + on * weights[3]
            else:
                table[entry] = np.logaddexp(off + weights[0], on + weights[1])
                table[entry + bit] = np.logaddexp(off + weights[2], on + weights[3])
    lowest, highest, bit = math.inf, -math.inf, 1 << (port - head)
    for pair in range(size >> 1):
        entry = (pair & -bit) + pair
        odds = table[entry + bit] / table[entry] if plain else table[entry + bit] - table[entry]
        if odds <= lowest:  # an impossible corner is NaN, and passes neither test
            lowest, choices[port, 0] = odds, entry
        if odds >= highest:
            highest, choices[port, 1] = odds, entry
    outward[port, 0] = math.log(lowest) if plain else lowest
    outward[port, 1] = math.log(highest) if plain else highest
    return float((end - head) * (8 + span + (end - head) * tree.spans[block]))


@kernel
def _trace(
    tree: _Tree, goal: int, totals: Floats, inward: Floats, choices: Ints, sides: Ints, stack: Ints
) -> None:
    stack[0, 0], stack[0, 1], stack[0, 2] = goal >> 1, goal & 1, -1
    depth = 1
    while depth:
        depth -= 1
        site, side, origin = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        ends = totals[site] if origin < 0 else inward[origin]
        # A forced site has one end only, and pushing its neighbours the other way may be impossible.
        side = 1 if ends[0] == math.inf else 0 if ends[1] == -math.inf else side
        sides[site] = side
        for port in tree.ports[tree.site_start[site] : tree.site_start[site + 1]]:
            head, end = tree.port_start[tree.block_of[port]], tree.port_start[tree.block_of[port] + 1]
            for other in range(head, end if port != origin else head):
                if other != port:
                    stack[depth, 0], stack[depth, 2] = tree.site_of[other], other
                    stack[depth, 1] = choices[port, side] >> (other - head) & 1
                    depth += 1
