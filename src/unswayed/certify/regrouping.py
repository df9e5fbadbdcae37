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
_SAME_PROPORTION = 2.0**-43
_MOST_TERMS_OF_A_SITE, _MOST_TERMS = 1 << 18, 1 << 22


class Regroupings(NamedTuple):
    """top / bottom = (c0 y + c1 + c2 x) / (y + 1 + x), with x = c3 G2 / G1 and y = c4 G0 / G1."""

    keys: Ints  # top << 32 | bottom, in order
    groups: Ints  # (pairs, 3): the nodes G0, G1 and G2
    constants: Floats  # (pairs, 5), with c0 <= c1 <= c2


class RegroupingBuilder(Builder):
    def __init__(self, columns: int, max_entries: int) -> None:
        super().__init__(columns, max_entries)
        self._found = [Regroupings(np.array([-1]), np.zeros((1, 3), np.int64), np.ones((1, 5)))]
        self._terms_left = _MOST_TERMS

    def regroupings(self) -> Regroupings:
        keys, groups, constants = map(np.concatenate, zip(*self._found, strict=True))
        order = keys.argsort()
        return Regroupings(keys[order], groups[order], constants[order])

    def sum_out(self, table: SparseTable, site: int, mask: int) -> SparseTable:
        summed = super().sum_out(table, site, mask)
        if table.load and mask.bit_count() > 1:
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
        sums, weights = sums[full], weights[full]
        top, bottom = np.triu_indices(len(sums), 1)
        proportions = weights[top] - weights[bottom]
        least, most = proportions.min(axis=1, keepdims=True), proportions.max(axis=1, keepdims=True)
        group = np.where(
            proportions > most - _SAME_PROPORTION, 2, np.where(proportions < least + _SAME_PROPORTION, 0, 1)
        )
        middle = np.where(group == 1, proportions, least).max(axis=1, keepdims=True)
        fits = ((group != 1) | (proportions > middle - _SAME_PROPORTION)).all(axis=1) & (group == 0).any(
            axis=1
        )
        fits &= (
            np.abs(np.hstack([proportions, weights[bottom] - weights[bottom, :1]])).max(axis=1) < MILD_LOG / 2
        )
        if not fits.any():
            return
        top, bottom, group = top[fits], bottom[fits], group[fits]
        bits = len(terms).bit_length()
        codes = (3 * np.arange(len(top))[:, None] + group) << bits | np.arange(len(terms))
        parts = SparseTable(
            frozenset(), -1, codes.ravel(), np.tile(terms, len(top)), weights[bottom].ravel(), 1
        )
        totals = super().sum_out(parts, -1, (1 << bits) - 1)
        nodes, logs = np.full((len(top), 3), -1), np.zeros((len(top), 3))
        nodes.flat[totals.codes >> bits], logs.flat[totals.codes >> bits] = totals.nodes, totals.log_constants
        two = nodes[:, 1] < 0  # half of the lowest group stands in for the missing middle one
        nodes[two, 1], logs[two, :2] = nodes[two, 0], logs[two, :1] - np.log(2)
        constants = np.hstack([least[fits], middle[fits], most[fits], logs[:, [2, 0]] - logs[:, [1]]])
        self._found.append(Regroupings(sums[top] << 32 | sums[bottom], nodes, np.exp(constants)))
        self.rounding += 4 * _SAME_PROPORTION
