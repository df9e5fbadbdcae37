"""What each step of a chain adds to one block's score and to its norm, as an interval.

A step is an edge, or the join at one of the chain's ends. A feature is a function of its count, so what a
step adds depends on the count so far: the text's, which is known, and earlier edges', which is bounded.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from unswayed.arrays import Floats, Ints
from unswayed.text.chains import Chain
from unswayed.text.features import Block, Norm, Sparse, entry_rows, keep_columns, used_columns

_GRAM_CELLS = 1 << 22


@dataclass(frozen=True)
class Sum:
    """For each text, `base` plus a term for each step of a path, known to within `radius`."""

    base: Floats
    middle: Floats
    radius: Floats

    def __add__(self, other: "Sum") -> "Sum":
        return Sum(self.base + other.base, self.middle + other.middle, self.radius + other.radius)

    def times(self, factor: float) -> "Sum":
        return Sum(self.base * factor, self.middle * factor, self.radius * abs(factor))


def _increment(
    function: Callable[[Floats, Ints], Floats], columns: Ints, step: Floats, least: Floats, most: Floats
) -> tuple[Floats, Floats]:
    """The middle and radius of `function(n + step) - function(n)` over the integers n from least to most."""
    low = function(least + step, columns) - function(least, columns)
    high = low.copy()
    count = least.copy()
    open_ = np.flatnonzero(least < most)
    while len(open_):
        count[open_] += 1
        value = function(count[open_] + step[open_], columns[open_]) - function(count[open_], columns[open_])
        low[open_] = np.minimum(low[open_], value)
        high[open_] = np.maximum(high[open_], value)
        open_ = open_[count[open_] < most[open_]]
    return (low + high) / 2, (high - low) / 2


class BlockSteps:
    """The part of one block's steps on one chain that does not depend on the text."""

    def __init__(self, block: Block, chain: Chain, counts: Sparse, norm: Norm) -> None:
        self.block = block
        self.chain = chain
        self.norm = norm
        self.columns = used_columns(counts)
        self.edges = keep_columns(counts, self.columns)
        # Row l bounds each count after l layers.
        self.least, self.most = np.zeros((2, len(chain.layers) + 1, len(self.columns)))
        for depth, layer in enumerate(chain.layers if len(self.columns) else (), 1):
            self.least[depth] = self.least[depth - 1] + self.edges[layer].min(axis=0).toarray().ravel()
            self.most[depth] = self.most[depth - 1] + self.edges[layer].max(axis=0).toarray().ravel()
        self.depth = np.repeat(np.arange(len(chain.layers)), [s.stop - s.start for s in chain.layers])
        self.quadratic = norm == "l2" and block.tf == "count"
        if self.quadratic:
            self.scaled = self.edges.copy()
            self.scaled.data = block.values(self.edges.data, self.columns[self.edges.indices])
            self.squares = self._squares()

    def size_term(self, counts: Floats, columns: Ints) -> Floats:
        values = self.block.values(counts, columns)
        return values * values if self.norm == "l2" else np.abs(values)

    def _squares(self) -> tuple[Floats, Floats]:
        """What each edge adds to a note's squared norm: the exact range over the paths that lead to it."""
        chain = self.chain
        scaled = self.scaled
        own = np.ravel(scaled.multiply(scaled).sum(axis=1))
        low = own.copy()
        high = own.copy()
        earlier = chain.layers[-1].start
        for start in range(
            chain.layers[1].stop if not scaled[0].nnz else 1, len(own), _GRAM_CELLS // earlier + 1
        ):
            edges = np.arange(start, min(start + _GRAM_CELLS // earlier + 1, len(own)))
            products = (scaled[:earlier] @ scaled[edges].T).toarray()
            for bound, best, worst in ((low, np.minimum, np.inf), (high, np.maximum, -np.inf)):
                reached = np.full((int(chain.source.max()) + 1, len(edges)), worst)
                reached[0] = 0
                for layer in chain.layers[:-1]:
                    best.at(reached, chain.target[layer], reached[chain.source[layer]] + products[layer])
                bound[edges] += 2 * reached[chain.source[edges], np.arange(len(edges))]
        return (low + high) / 2, (high - low) / 2


class TextSteps:
    """One block's steps on one chain for a batch of texts, given their counts and those of their joins."""

    def __init__(self, steps: BlockSteps, counts: Sparse, joins: Sparse) -> None:
        self._steps = steps
        self._counts = counts
        self._joins = joins
        self.texts: int = counts.shape[0]
        self._inside = keep_columns(counts, steps.columns)
        known = np.zeros(joins.nnz)
        if joins.nnz:
            known += np.ravel(counts[entry_rows(joins) // len(steps.chain.ends), joins.indices])
        position = np.searchsorted(steps.columns, joins.indices)
        position[np.append(steps.columns, -1)[position] != joins.indices] = len(steps.columns)
        self._before_join = [known + np.append(ends[-1], 0)[position] for ends in (steps.least, steps.most)]
        self._values = _with_data(counts, steps.block.values(counts.data, counts.indices))
        if steps.block.tf == "count":
            self._join_values = [_with_data(joins, steps.block.values(joins.data, joins.indices))]
        else:
            self._join_values = self._join_increments(steps.block.values)
            self._edge_values = self._edge_increments(steps.block.values)

    def _join_increments(self, function: Callable[[Floats, Ints], Floats]) -> list[Sparse]:
        parts = _increment(function, self._joins.indices, self._joins.data, *self._before_join)
        return [_with_data(self._joins, part) for part in parts]

    def _edge_increments(
        self, function: Callable[[Floats, Ints], Floats]
    ) -> Callable[[Floats], list[Floats]]:
        """A function from a weight for each of the chain's columns to the middle and radius of each edge."""
        steps = self._steps
        inside = self._inside
        width = max(len(steps.columns), 1)
        by_column = steps.edges.T.tocsr()
        # Texts share few pairs of a column and a count, so each pair is worked out once.
        pairs, pair = np.unique(inside.data.astype(np.int64) * width + inside.indices, return_inverse=True)
        holds = sp.csr_matrix((np.ones(inside.nnz), pair, inside.indptr), (inside.shape[0], len(pairs)))

        def table(columns: Ints, known: Ints) -> list[Sparse]:
            entries = by_column[columns]
            rows = entry_rows(entries)
            depth = steps.depth[entries.indices]
            least, most = (known[rows] + ends[depth, columns[rows]] for ends in (steps.least, steps.most))
            parts = _increment(function, steps.columns[columns[rows]], entries.data, least, most)
            return [_with_data(entries, part) for part in parts]

        absent = table(np.arange(len(steps.columns)), np.zeros(len(steps.columns), int))
        known, columns = np.divmod(pairs, width)
        changes = [
            present - base[columns] for present, base in zip(table(columns, known), absent, strict=True)
        ]

        def weigh(weights: Floats) -> list[Floats]:
            return [
                base.T @ scale + (_with_data(holds, scale[columns][pair]) @ change).toarray()
                for base, change, scale in zip(absent, changes, (weights, np.abs(weights)), strict=True)
            ]

        return weigh

    def _sum(self, base: Floats, edges: list[Floats], joins: list[Floats]) -> Sum:
        count = len(base)
        cut = self._steps.edges.shape[0]
        parts = np.zeros((2, count, cut + len(self._steps.chain.ends)))
        for part, values in zip(parts, edges, strict=False):
            part[:, :cut] = values
        for part, values in zip(parts, joins, strict=False):
            part[:, cut:] = values.reshape(count, -1)
        return Sum(base, *parts)

    def score(self, weights: Floats) -> Sum:
        """The unnormalised features times `weights`."""
        steps = self._steps
        inside = weights[steps.columns]
        if steps.block.tf == "count":
            edges = [steps.edges @ steps.block.values(inside, steps.columns)]
            joins = [self._join_values[0] @ weights]
        else:
            edges = self._edge_values(inside)
            joins = [self._join_values[0] @ weights, self._join_values[1] @ np.abs(weights)]
        return self._sum(self._values @ weights, edges, joins)

    def size(self) -> Sum:
        """The squared l2 norm, or the l1 norm."""
        steps = self._steps
        counts = self._counts
        inside = self._inside
        if steps.quadratic:
            values = _with_data(inside, steps.block.values(inside.data, steps.columns[inside.indices]))
            edges = [steps.squares[0] + 2 * (values @ steps.scaled.T).toarray(), steps.squares[1]]
        else:
            edges = self._edge_increments(steps.size_term)(np.ones(len(steps.columns)))
        joins = [np.ravel(part.sum(axis=1)) for part in self._join_increments(steps.size_term)]
        base = _with_data(counts, steps.size_term(counts.data, counts.indices)).sum(axis=1)
        return self._sum(np.ravel(base), edges, joins)


def _with_data(matrix: Sparse, data: Floats) -> Sparse:
    return sp.csr_matrix((data, matrix.indices, matrix.indptr), matrix.shape)
