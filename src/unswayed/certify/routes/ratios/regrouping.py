"""Sums over a many-valued site whose terms differ only in their weights.

"Class k suggests attribute a" makes sums that weigh the same terms in two or three proportions. Their ratio
depends only on the totals of those few sets of terms, and is bounded far better from the totals than term by
term.
"""

from typing import NamedTuple

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine.circuit import Builder, SparseTable

MILD_LOG = 100.0  # operations multiply several constants, which must stay within range
CONSTANTS = 5  # the most that an operation has
NODE_BITS = 32  # a key holds two nodes
_GROUPS = 3
_LEAST, _MIDDLE, _MOST = range(_GROUPS)
_SAME_PROPORTION = 2.0**-43  # logarithms this close count as equal, and the difference as rounding
_MOST_TERMS_OF_A_SITE = 1 << 18
_MOST_TERMS = 1 << 22


class Regroupings(NamedTuple):
    """top / bottom = (c0 y + c1 + c2 x) / (y + 1 + x), with x = c3 G2 / G1 and y = c4 G0 / G1.

    Attributes:
        keys: `top << NODE_BITS | bottom`, in order. The first entry stands for none.
        groups: For each pair, the nodes G0, G1 and G2.
        constants: For each pair, c0 to c4, with c0 <= c1 <= c2.
    """

    keys: Ints
    groups: Ints
    constants: Floats


class RegroupingBuilder(Builder):
    """A builder of circuits that also adds the groups' totals, for each pair of sums that has them.

    Args:
        columns: The number of the model's columns.
        max_entries: The most table entries to make.
    """

    def __init__(self, columns: int, max_entries: int) -> None:
        super().__init__(columns, max_entries)
        self._found = [Regroupings(np.array([-1]), np.zeros((1, _GROUPS), np.int64), np.ones((1, CONSTANTS)))]
        self._terms_left = _MOST_TERMS

    def regroupings(self) -> Regroupings:
        """Collect all that were found."""
        keys, groups, constants = map(np.concatenate, zip(*self._found, strict=True))
        order = keys.argsort()
        return Regroupings(keys[order], groups[order], constants[order])

    def sum_out(self, table: SparseTable, site: int, mask: int) -> SparseTable:
        summed = super().sum_out(table, site, mask)
        if not table.load or mask.bit_count() <= 1:  # only constants, or only two states
            return summed
        sums, chosen = np.unique(summed.nodes, return_index=True)
        terms, term_of = np.unique(table.nodes, return_inverse=True)
        size = max(len(sums) ** 2, len(summed.codes)) * len(terms)
        if len(sums) > 1 and len(terms) > 2 and size <= min(_MOST_TERMS_OF_A_SITE, self._terms_left):
            self._terms_left -= size
            by_code = summed.codes.argsort()
            entry_of = by_code[summed.codes[by_code].searchsorted(table.codes & ~mask)]
            weights = np.full((len(summed.codes), len(terms)), -np.inf)
            np.logaddexp.at(weights, (entry_of, term_of), table.log_constants)
            self._regroup(sums, terms, weights[chosen] - summed.log_constants[chosen, None])
        return summed

    def _regroup(self, sums: Ints, terms: Ints, weights: Floats) -> None:
        """`weights` holds the log-weight of each term in each sum, up to one constant."""
        full = np.isfinite(weights).all(axis=1)
        sums = sums[full]
        weights = weights[full]
        top, bottom = np.triu_indices(len(sums), 1)
        proportions = weights[top] - weights[bottom]
        least = proportions.min(axis=1, keepdims=True)
        most = proportions.max(axis=1, keepdims=True)
        group = np.where(proportions < least + _SAME_PROPORTION, _LEAST, _MIDDLE)
        group[proportions > most - _SAME_PROPORTION] = _MOST
        middle = np.where(group == _MIDDLE, proportions, least).max(axis=1, keepdims=True)
        # A pair fits if it has two or three distinct proportions, and no extreme constant.
        fits = ((group != _MIDDLE) | (proportions > middle - _SAME_PROPORTION)).all(axis=1)
        fits &= (group == _LEAST).any(axis=1)
        spread = np.hstack([proportions, weights[bottom] - weights[bottom, :1]])
        fits &= np.abs(spread).max(axis=1) < MILD_LOG / 2
        if not fits.any():
            return
        top = top[fits]
        bottom = bottom[fits]
        nodes, logs = self._totals(terms, weights[bottom], group[fits])
        scales = logs[:, [_MOST, _LEAST]] - logs[:, [_MIDDLE]]
        constants = np.exp(np.hstack([least[fits], middle[fits], most[fits], scales]))
        self._found.append(Regroupings(sums[top] << NODE_BITS | sums[bottom], nodes, constants))
        self.rounding += 4 * _SAME_PROPORTION

    def _totals(self, terms: Ints, weights: Floats, group: Ints) -> tuple[Ints, Floats]:
        """The node and the log-constant of each group's weighted sum, as (pairs, groups)."""
        pairs = len(group)
        bits = len(terms).bit_length()
        codes = (_GROUPS * np.arange(pairs)[:, None] + group) << bits | np.arange(len(terms))
        parts = SparseTable(frozenset(), -1, codes.ravel(), np.tile(terms, pairs), weights.ravel(), 1)
        totals = super().sum_out(parts, -1, (1 << bits) - 1)
        nodes = np.full((pairs, _GROUPS), -1)
        nodes.flat[totals.codes >> bits] = totals.nodes
        logs = np.zeros((pairs, _GROUPS))
        logs.flat[totals.codes >> bits] = totals.log_constants
        two = nodes[:, _MIDDLE] < 0  # half of the lowest group stands in for the missing middle one
        nodes[two, _MIDDLE] = nodes[two, _LEAST]
        logs[two, _LEAST] = logs[two, _MIDDLE] = logs[two, _LEAST] - np.log(2)
        return nodes, logs
