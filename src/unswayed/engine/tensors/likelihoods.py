"""Rows of scores as a likelihood for each state of each site."""

from itertools import chain

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.factors import FactorGraph, Kind
from unswayed.engine.kernels import SILENT, leaves_of
from unswayed.engine.tensors.wide_floats import WideFloats
from unswayed.jit import kernel


class StateTable:
    """Numbers the states of all sites, end to end.

    Attributes:
        starts: The number of each site's first state.
        possible: Whether the hard rules leave each state possible.
        site_of: Each column's site.
        state_of: The state in which each column holds.
    """

    def __init__(self, graph: FactorGraph) -> None:
        sites = graph.sites
        self._sizes = np.array([site.size for site in sites], np.int64)
        self.starts: Ints = self._sizes.cumsum() - self._sizes
        self._unary = WideFloats.exp(np.concatenate(graph.unary))
        self.possible: Bools = self._unary.fraction > 0
        counts = np.array([len(site.columns) for site in sites], np.int64)
        columns = np.fromiter(chain.from_iterable(site.columns for site in sites), np.int64)
        owners = np.arange(len(sites)).repeat(counts)
        skipped = np.array([site.kind is Kind.BOOLEAN for site in sites])  # whose column is its second state
        states = (self.starts + skipped - (counts.cumsum() - counts))[owners] + np.arange(len(columns))
        by_column = columns.argsort()
        self.site_of: Ints = owners[by_column]
        self.state_of: Ints = states[by_column]
        self._boolean = np.array([site.kind is not Kind.STATES for site in sites])[self.site_of]

    def likelihoods(self, inputs: Ints, lines: Floats) -> tuple[WideFloats, Floats]:
        """Weigh each state by its unary table and its site's scores.

        Args:
            inputs: For each column, its index in `lines` or SILENT, and how its numbers are read.
            lines: Given columns by rows.

        Returns:
            The weights, as rows by states, and the logarithm of a factor that was taken out of each row's Z.
            That is NaN where a score is out of range.
        """
        true, false = _leaves(inputs, np.array(lines.T, np.float64, order="C"))
        invalid = ~np.isfinite(true).all(axis=1)
        true[invalid] = false[invalid] = 1.0
        # A state has its own atom's true leaf and the others' false leaves: all false leaves, times its odds.
        certain = self._boolean & (false == 0)
        divisor = np.where(self._boolean & ~certain, false, 1.0)
        above = WideFloats.of(true)
        below = WideFloats.of(divisor)
        fraction, power = (np.tile(part, (len(true), 1)) for part in self._unary)
        fraction[:, self.state_of] *= above.fraction / below.fraction
        power[:, self.state_of] += above.power - below.power
        if certain.any():  # a certain atom has no odds, and rules out the other states of its site
            own = np.zeros(fraction.shape, np.int64)
            own[:, self.state_of] = certain
            fraction[np.add.reduceat(own, self.starts, axis=1).repeat(self._sizes, axis=1) > own] = 0.0
        return WideFloats.of(fraction, power), np.where(invalid, np.nan, np.log(divisor).sum(axis=1))


@kernel
def _leaves(inputs: Ints, scores: Floats) -> tuple[Floats, Floats]:
    true = np.ones((len(scores), len(inputs)))
    false = np.ones((len(scores), len(inputs)))
    for row in range(len(scores)):
        for column in range(len(inputs)):
            if inputs[column, 0] != SILENT:
                true[row, column], false[row, column] = leaves_of(
                    scores[row, inputs[column, 0]], inputs[column, 1]
                )
    return true, false
