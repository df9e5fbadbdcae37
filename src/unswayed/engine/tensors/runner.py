"""Marginals, log Z and best worlds from tensor contractions, a few rows at a time."""

import math
from functools import cached_property
from threading import Event

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.execution import Answer, Wiring, spread_rows, status_of
from unswayed.engine.factors import ROUNDOFF, log_size
from unswayed.engine.kernels import SILENT
from unswayed.engine.ordering import state_counts
from unswayed.engine.planning import Plan
from unswayed.engine.tensors.likelihoods import StateTable
from unswayed.engine.tensors.part import Advance, Part
from unswayed.engine.tensors.slicing import TensorsTooLargeError, fit_in_memory
from unswayed.engine.tensors.tree import contraction_trees
from unswayed.engine.tensors.wide_floats import WideFloats
from unswayed.progress import progress

_FLOAT_BYTES = 8
_PASSES = 3  # each step runs forward, and then back to each of its operands
_LANES = 8  # rows that run side by side,
_MOST_ENTRIES_IN_LANES = 1 << 22  # where one row's tensors hold no more than this
_WIDE_SHARE = 1 / 64  # of the memory; a connected part with a larger table is fitted into memory on its own
_HOPELESS_ENTRIES = 1e12
_SECONDS_WORTH_A_THREAD = 0.01
_ROUNDINGS_OF_CASE = 8
_TILT_BITS = 400  # so heavy that even a tiny marginal moves Z by more than rounding does
_LEAST_EXCESS = 1e-5


class TensorRunner:
    """Runs a plan as contractions of dense tensors. A row has the same bits in any batch.

    Args:
        plan: The plan.
        max_bytes: The memory for the tensors of one call.
        most_seconds: The limit on `seconds`.

    Attributes:
        seconds: An estimate for all the marginals of one row.
        cost: The multiply-adds of that.

    Raises:
        TensorsTooLargeError: A row would take too long in that memory.
    """

    def __init__(self, plan: Plan, max_bytes: int, most_seconds: float) -> None:
        if plan.order.entries > _HOPELESS_ENTRIES:
            raise TensorsTooLargeError
        self._graph = plan.graph
        self._table = StateTable(plan.graph)
        max_entries = max_bytes / _FLOAT_BYTES
        self._parts = []
        self.seconds = 0.0
        for tree in contraction_trees(plan, state_counts(plan.graph), _WIDE_SHARE * max_entries):
            slicing = fit_in_memory(tree, max_entries, most_seconds)
            self.seconds += slicing.seconds
            if self.seconds > most_seconds:
                raise TensorsTooLargeError
            self._parts.append(Part(tree, slicing, self._table))
        self.cost = _PASSES * sum(part.terms for part in self._parts)
        peak = max(part.slicing.peak for part in self._parts)
        self._lanes = _LANES if peak <= _MOST_ENTRIES_IN_LANES else 1
        self._most_threads = max(1, int(max_entries / (peak * self._lanes)))

    @cached_property
    def rounding(self) -> float:
        """A bound on the relative error of a marginal above 2^-400."""
        graph = self._graph
        tables = (*graph.unary, *(factor.log_values for factor in graph.factors))
        exponentials = 2 * math.fsum(map(log_size, tables))  # their errors grow with their arguments
        cases = sum(part.slicing.cases for part in self._parts)
        roundings = exponentials + _ROUNDINGS_OF_CASE * cases + len(self._table.site_of)
        return 2 * (graph.rounding + ROUNDOFF * roundings + sum(part.rounding() for part in self._parts))

    def satisfiable(self) -> bool:
        """Whether any world is possible."""
        graph = self._graph
        possible = np.flatnonzero(self._table.possible)
        firsts = possible.searchsorted(self._table.starts)
        lasts = np.append(firsts[1:], len(possible)) - 1
        # Under most hard rules, all atoms may be false, or all true. That spares a pass over the tensors.
        for ends in (firsts, lasts):
            state_of = (possible[ends] - self._table.starts).tolist().__getitem__
            if all(
                factor.log_values[tuple(map(state_of, factor.scope))] > -np.inf for factor in graph.factors
            ):
                return True
        silent = Wiring(np.full((len(self._table.site_of), 2), SILENT), np.empty(0, np.int64))
        return bool(self.run(silent, np.empty((0, 1)), True, 1).log_z[0] > -np.inf)

    def run(self, wiring: Wiring, lines: Floats, log_z: bool, threads: int | None) -> Answer:
        """The marginals of the wiring's query, for each row."""
        rows = lines.shape[1]
        marginals = np.empty((len(wiring.query), rows))
        logs = np.empty(rows)
        abandoned = Event()

        def run_rows(start: int, end: int) -> None:
            try:
                for some in self._blocks(start, end):
                    if not abandoned.is_set():
                        marginals[:, some], logs[some] = self._run_block(wiring, lines[:, some], advance)
            except BaseException:  # such as Ctrl-C, which the other threads would not hear of
                abandoned.set()
                raise

        most = min(self._most_threads, rows, int(rows * self.seconds / _SECONDS_WORTH_A_THREAD))
        with progress("Contracting tensors", rows * self.seconds) as advance:
            spread_rows(run_rows, rows, most, threads)
        status = status_of(logs)
        marginals[:, status != 0] = np.nan
        return Answer(marginals, status, logs if log_z else logs[:0])

    def best(self, inputs: Ints, lines: Floats) -> tuple[Bools, Floats]:
        """Which columns hold in each row's best world, and its log-weight up to a constant."""
        rows = lines.shape[1]
        worlds = np.zeros((len(inputs), rows), bool)
        log_weights = np.zeros(rows)
        with progress("Contracting tensors", rows * self.seconds) as advance:
            for row in range(rows):
                likelihoods, log_weights[row : row + 1] = self._table.likelihoods(inputs, lines[:, [row]])
                holds = np.zeros(len(self._table.possible), bool)
                for part in self._parts:
                    states, log_weight = part.best(likelihoods.at(0).log(), advance)
                    holds[states] = True
                    log_weights[row] += log_weight
                worlds[:, row] = holds[self._table.state_of] & np.isfinite(log_weights[row])
        return worlds, log_weights

    def with_each_replaced(self, wiring: Wiring, lines: Floats, columns: Ints) -> Floats | None:
        """One row's marginals when the scores of one site at a time are replaced, from one pass a query.

        Z is linear in each site's likelihood, so its derivatives give Z under every replacement at once. A
        marginal is the share by which Z grows when the query's state is made heavier.

        Args:
            wiring: The given columns, and the query.
            lines: Two rows: a possible one, and the scores that replace its own.
            columns: A column of each site to replace.

        Returns:
            Queries by `columns`, with 0 for marginals below 1e-125. None if the tensors are sliced.
        """
        if any(part.slicing.sliced for part in self._parts):
            return None
        marginals = self.run(wiring, lines[:, :1], False, 1).marginals
        both, _ = self._table.likelihoods(wiring.inputs, lines)
        growths = np.empty((len(wiring.query), len(self._graph.sites)))
        with progress("Contracting tensors", (len(growths) + 1) * self.seconds) as advance:
            for part in self._parts:
                plain = part.gains(both.at(slice(1)), both.at(slice(1, 2)), advance)
                for growth, state in zip(growths, self._table.state_of[wiring.query], strict=True):
                    tilted = WideFloats(both.fraction, both.power.copy())
                    tilted.power[:, state] += _TILT_BITS
                    ratio = part.gains(tilted.at(slice(1)), tilted.at(slice(1, 2)), advance).over(plain)
                    growth[part.tree.sites] = (ratio.fraction * np.exp2(ratio.power))[0]
        tilt = 2.0**_TILT_BITS - 1
        excess = growths[:, self._table.site_of[columns]] * (1 + tilt * marginals) - 1
        return np.where(excess < _LEAST_EXCESS, 0.0, np.minimum(excess / tilt, 1.0))

    def _blocks(self, start: int, end: int) -> list[Ints]:
        """Rows that run together. A last block that is at least half full repeats its last row."""
        blocks = []
        while start < end:
            width = self._lanes if 2 * (end - start) >= self._lanes else 1
            blocks.append(np.minimum(np.arange(start, start + width), end - 1))
            start += width
        return blocks

    def _run_block(self, wiring: Wiring, lines: Floats, advance: Advance) -> tuple[Floats, Floats]:
        likelihoods, log_z = self._table.likelihoods(wiring.inputs, lines)
        sites = self._table.site_of[wiring.query]
        marginals = np.zeros(likelihoods.fraction.shape)

        def advance_each_row(seconds: float) -> None:
            advance(seconds * lines.shape[1])

        for part in self._parts:
            log_z += part.marginals(likelihoods, sites, marginals, advance_each_row)
        return marginals[:, self._table.state_of[wiring.query]].T, log_z + self._graph.log_scale
