"""A model compiled once, to answer many rows."""

import copy
from functools import cached_property

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.best_world import best_worlds
from unswayed.engine.conditioning import status_of
from unswayed.engine.execution import Answer, Status, execute
from unswayed.engine.factors import ROUNDOFF
from unswayed.engine.gradients import score_gradient
from unswayed.engine.kernels import LIKELIHOOD, ODDS, PROBABILITY, SILENT, UNCHECKED
from unswayed.engine.planning import MAX_ENTRIES, make_plan
from unswayed.engine.program import Program, marginal_program, tangent_program
from unswayed.engine.trust import TrustTable, spread
from unswayed.errors import TooLargeError
from unswayed.model import Model

_BINDINGS_KEPT = 64


class Engine:
    """Exact inference on arrays. Picklable, and safe to share between threads.

    Scores have one line for each of the `given` columns and one entry for each row. NaN is an empty
    cell: like a column that is not given, it says nothing unless the column's trust has an `empty`.
    `given` and `query` index `model.columns`. A Boolean score p multiplies a world by p or by 1 - p, a
    state's score multiplies the worlds in that state, and Z is the sum over all worlds.
    """

    def __init__(self, model: Model, *, max_entries: int = MAX_ENTRIES) -> None:
        self.model = model
        self.trust = TrustTable.of(model)
        self.plan = make_plan(model, max_entries)
        self._switches = len(self.plan.cutset.place)
        self.variable_of = np.array([atom.variable for atom in model.columns.values()], np.int64)
        first_states = np.array(self.plan.cutset.state, np.int64) == 0
        self._variable_of = np.append(self.variable_of, len(model.variables) + first_states.cumsum())
        self._boolean = np.append(self.trust.boolean, np.zeros(self._switches, bool))
        self._program = marginal_program(self.plan.circuit, self.plan.roots, self._boolean, self._variable_of)
        self._bindings: dict[tuple[bytes, bytes, bool], tuple[Ints, Ints]] = {}
        self._observers: dict[bytes, Engine] = {}

    def observing(self, facts: Ints) -> "Engine":
        """The engine for rows in which these columns hold facts, which no trust may soften.

        It shares the compiled program. Where none of the columns has a trust, it is this engine itself.
        """
        if not len(facts) or not self.trust.altered(facts).any():
            return self
        key = np.asarray(facts, np.int64).tobytes()
        if (observer := self._observers.get(key)) is None:
            observer = copy.copy(self)
            observer.trust = self.trust.observing(facts)
            observer._observers = {key: observer}
            if len(self._observers) >= _BINDINGS_KEPT:
                self._observers = {}
            self._observers[key] = observer
        return observer

    @property
    def width(self) -> int:
        """The most neighbours that a variable has when it is summed out. A group counts as one."""
        return self.plan.order.width

    @property
    def cost(self) -> int:
        """Multiply-adds for all the marginals of one row."""
        return len(self._program.code) * self.plan.cutset.cases

    @cached_property
    def rounding(self) -> float:
        """A bound on the relative error of a marginal above 2^-400."""
        return 2 * (self.plan.rounding + ROUNDOFF * (self._program.roundings() + self.plan.cutset.cases))

    def run(
        self, scores: Floats, given: Ints, query: Ints, *, log_z: bool = False, threads: int | None = None
    ) -> Answer:
        """The marginals of the `query` columns."""
        if not self.model.trust:
            return self._run(scores, given, query, False, log_z, threads)
        odds, invalid = self._trusted(scores, given)
        answer = self._run(odds, given, query, True, log_z, threads)
        answer.marginals[:, invalid], answer.status[invalid] = np.nan, Status.INVALID
        if log_z:
            answer.log_z[invalid] = np.nan
        return answer

    def run_odds(
        self, odds: Floats, given: Ints, query: Ints, *, log_z: bool = False, threads: int | None = None
    ) -> Answer:
        """As `run`, from odds that have already been through the sensors' trust."""
        return self._run(odds, given, query, True, log_z, threads)

    def most_probable(self, scores: Floats, given: Ints) -> tuple[Bools, Ints]:
        """Which columns hold in each row's most probable world, and the row's status."""
        odds, invalid = self._trusted(scores, given)
        odds, given = self.trust.completed(odds, given)
        inputs, _ = self._bind(given, given, True)

        def trace(lines: Floats) -> tuple[Bools, Floats]:
            return best_worlds(self.plan.circuit, self.plan.roots, inputs, lines)

        columns = len(self.model.columns)
        worlds, log_weights = self.plan.cutset.best(trace, odds, columns) if self._switches else trace(odds)
        return worlds & ~invalid, status_of(np.where(invalid, np.nan, log_weights))

    def gradient(
        self, scores: Floats, given: Ints, query: Ints, weights: Floats, *, threads: int | None = None
    ) -> Floats:
        """The derivative of `sum(weights * marginals)` in each score. Finite at 0 and 1; 0 where silent."""
        odds, invalid = self._trusted(scores, given)
        slopes = self._score_gradient(odds, given, query, weights, threads)
        if self.model.trust:
            slopes *= self.trust.slope(scores, given)
        slopes[np.isnan(scores)] = 0.0
        slopes[:, invalid] = np.nan
        return slopes

    def log_odds_gradient(
        self, odds: Floats, given: Ints, query: Ints, weights: Floats, *, threads: int | None = None
    ) -> Floats:
        """The derivative of `sum(weights * marginals)` in the logarithm of each of `run_odds`'s inputs."""
        stretch = np.nan_to_num(spread(odds, self.trust.boolean[given, None]))
        return self._score_gradient(odds, given, query, weights, threads) * stretch

    @cached_property
    def _tangent_program(self) -> Program:
        if self._switches:
            raise TooLargeError(
                f"Gradients need a model that compiles whole, and this one, of width {self.width}, is solved "
                f"in {self.plan.cutset.cases} parts. Remove rules that link distant atoms."
            )
        return tangent_program(self.plan.circuit, self.plan.roots, self._boolean, self._variable_of)

    def _trusted(self, scores: Floats, given: Ints) -> tuple[Floats, Bools]:
        outside = (scores < 0) | (scores > 1)
        return self.trust.odds(np.where(outside, np.nan, scores), given), np.asarray(outside.any(axis=0))

    def _bind(self, given: Ints, query: Ints, odds: bool) -> tuple[Ints, Ints]:
        key = np.asarray(given, np.int64).tobytes(), np.asarray(query, np.int64).tobytes(), odds
        if (binding := self._bindings.get(key)) is None:
            inputs = np.full((len(self._boolean), 2), SILENT)
            inputs[given, 0] = np.arange(len(given))
            inputs[len(self.model.columns) :, 0] = len(given) + np.arange(self._switches)
            inputs[:, 1] = np.where(
                self._boolean, *((ODDS, UNCHECKED) if odds else (PROBABILITY, LIKELIHOOD))
            )
            if len(self._bindings) >= _BINDINGS_KEPT:
                self._bindings = {}
            binding = self._bindings[key] = inputs, self._program.outputs[query]
        return binding

    def _run(
        self, lines: Floats, given: Ints, query: Ints, odds: bool, log_z: bool, threads: int | None
    ) -> Answer:
        if len(lines) != len(given):
            raise ValueError(f"{len(lines)} lines of scores for {len(given)} columns")
        if self.model.trust:
            lines, given = self.trust.completed(lines, given)
        inputs, outputs = self._bind(given, query, odds)
        if self._switches:
            answer = self.plan.cutset.mix(
                lambda batch: execute(self._program, inputs, outputs, batch, True, threads), lines, len(query)
            )
        else:
            answer = execute(self._program, inputs, outputs, lines, log_z, threads)
        if log_z:
            answer.log_z[:] += self.plan.log_scale
        return answer

    def _score_gradient(
        self, odds: Floats, given: Ints, query: Ints, weights: Floats, threads: int | None
    ) -> Floats:
        odds, columns = self.trust.completed(odds, given)
        inputs = self._bind(columns, query, True)[0]
        slopes = score_gradient(self._tangent_program, inputs, odds, columns, query, weights, threads)
        return slopes[: len(given)]
