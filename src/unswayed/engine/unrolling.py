"""A plan unrolled into a scalar circuit: slow to build, and the fastest way through many rows."""

from functools import cached_property

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.best_world import best_worlds
from unswayed.engine.circuit import ONE, Builder
from unswayed.engine.elimination import Elimination, likelihood_leaves
from unswayed.engine.execution import Answer, Wiring, execute
from unswayed.engine.factors import ROUNDOFF
from unswayed.engine.planning import Plan
from unswayed.engine.program import Program, marginal_program, tangent_program
from unswayed.progress import progress


class CircuitRunner:
    """Runs a plan as one list of multiply-adds.

    Args:
        plan: The plan.
        boolean: Whether each column is a Boolean's.
        variable_of: Each column's variable.
        max_entries: The most entries that all products of tables may hold.

    Raises:
        ContradictionError: No world is possible.
        OutOfEntriesError: The tables pass `max_entries`.
    """

    def __init__(self, plan: Plan, boolean: Bools, variable_of: Ints, max_entries: int) -> None:
        graph = plan.graph
        builder = Builder(len(boolean), max_entries)
        with progress("Building the circuit"):
            roots = Elimination(graph, plan.order, builder, likelihood_leaves, rescale=True).roots
            nodes = np.array([root.table.nodes[0] for root in roots], np.int64)
            self._circuit = builder.circuit()
            self._roots = nodes[nodes != ONE]
            self._program = marginal_program(self._circuit, self._roots, boolean, variable_of)
        self._boolean = boolean
        self._variable_of = variable_of
        constants = sum(root.table.log_constants[0] for root in roots)
        self._log_scale = graph.log_scale + builder.log_scale + constants
        self._rounding_of_constants = graph.rounding + builder.rounding
        self.cost = len(self._program.code)

    @cached_property
    def rounding(self) -> float:
        """A bound on the relative error of a marginal above 2^-400."""
        return 2 * (self._rounding_of_constants + ROUNDOFF * (self._program.roundings() + 1))

    @cached_property
    def tangent_program(self) -> Program:
        """The program for gradients."""
        with progress("Differentiating the circuit"):
            return tangent_program(self._circuit, self._roots, self._boolean, self._variable_of)

    def run(self, wiring: Wiring, lines: Floats, log_z: bool, threads: int | None) -> Answer:
        """The marginals of the wiring's query, for each row."""
        if wiring.outputs is None:
            wiring.outputs = self._program.outputs[wiring.query]
        answer = execute(self._program, wiring.inputs, wiring.outputs, lines, log_z, threads)
        if log_z:
            answer.log_z[:] += self._log_scale
        return answer

    def best(self, inputs: Ints, lines: Floats) -> tuple[Bools, Floats]:
        """Which columns hold in each row's best world, and its log-weight up to a constant."""
        return best_worlds(self._circuit, self._roots, inputs, lines)
