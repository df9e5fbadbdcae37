"""Choosing, by cost, whether a plan runs as a circuit or as tensor contractions.

A circuit folds constants and skips impossible entries, so its rows are the cheapest. But building it costs
as much as hundreds of rows of tensors, and it holds far fewer entries. The choice rests on the model and on
the number of rows alone, never on earlier calls, so the same call always gives the same bits.
"""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from unswayed.arrays import Bools, Ints
from unswayed.engine.circuit import OutOfEntriesError
from unswayed.engine.factors import lower
from unswayed.engine.groups import exclusive_groups
from unswayed.engine.ordering import largest_part
from unswayed.engine.planning import Plan, too_wide
from unswayed.engine.propagation import ContradictionError
from unswayed.engine.unrolling import CircuitRunner
from unswayed.model import Model

if TYPE_CHECKING:
    from unswayed.engine.tensors import TensorRunner

Runner: TypeAlias = "CircuitRunner | TensorRunner"
_Built = TypeVar("_Built")

_UNLIMITED = 1 << 62
_ENTRIES_A_SITE = 64  # which any circuit may use beyond its limit, since the limit is on width and not length
_MOST_SHARES = 4  # times the limit on entries, which unconnected parts may use together
_SECONDS_A_TABLE = 1e-4  # to build a circuit: for each site and each factor,
_SECONDS_AN_ENTRY = 4e-7  # and for each entry of the tables
_SLOWEST_BUILD = 10.0  # seconds; a slower circuit is built for gradients only
_CHEAP_TABLES = 20_000
# Rules are written to answer many rows, while a network is often loaded for one question.
_CHEAP_ENTRIES_OF_RULES = 1 << 20
_CHEAP_ENTRIES_OF_NETWORK = 1 << 18
_MOST_SECONDS_OF_RULES = 100.0  # a row, as estimated; a slower model is refused
_MOST_SECONDS_OF_NETWORK = 400.0
_FEWEST_ROWS_OF_BATCH = 16


@dataclass(frozen=True)
class Limits:
    """How large a compiled model may be.

    Attributes:
        circuit_entries: The entries in the tables of a circuit's connected part. With 0, no circuit is built.
        tensor_bytes: The memory for the tensors of one call.
    """

    circuit_entries: int = 1 << 22
    tensor_bytes: int = 3_500_000_000


class Runners:
    """A model's plan, and the ways to run it, each built when it is first needed. Picklable and thread-safe.

    Args:
        model: The ground model.
        limits: The limits on size.

    Attributes:
        plan: The plan.
        sole: The runner for every call, if one is always best. A row then has the same bits in any batch.

    Raises:
        ContradictionError: No world satisfies the hard rules.
        TooLargeError: The model is too wide for either runner.
    """

    def __init__(self, model: Model, limits: Limits) -> None:
        self._lock = threading.RLock()
        self._built: dict[str, Any] = {}
        self._limits = limits
        self.variable_of: Ints = np.array([atom.variable for atom in model.columns.values()], np.int64)
        boolean = np.array([variable.states is None for variable in model.variables], bool)
        self._boolean: Bools = boolean[self.variable_of]
        graph = lower(model, exclusive_groups(model))
        self._tables = len(graph.sites) + len(graph.factors)
        self._of_rules = not model.tables
        self.plan = Plan.of(graph, thorough=self._of_rules)
        self.sole: Runner | None = self._cheap_circuit() or self._sole_runner()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return self.__dict__ | {"_lock": None, "_built": dict(self._built)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.RLock())

    def for_work(self, rows: int, batches: float) -> Runner:
        """The cheaper runner for some batches of this many rows. For endless batches, it is `steady`."""
        if self.sole or batches == math.inf:
            return self.steady
        if (
            rows >= _FEWEST_ROWS_OF_BATCH
            and rows * batches * self.tensors.seconds >= self._seconds_to_build()
        ):
            return self.steady
        return self.tensors

    @property
    def steady(self) -> Runner:
        """The runner for work of many calls, which must not depend on how rows fall into batches."""
        return self.sole or self.circuit or self.tensors

    @property
    def thorough_plan(self) -> Plan:
        """The plan that a circuit is built from."""
        return self._once("plan", self.plan.improved)

    @property
    def circuit(self) -> CircuitRunner | None:
        """The circuit, unless it is too large."""
        return self._once("circuit", lambda: self._unrolled(self._circuit_entries))

    @property
    def tensors(self) -> "TensorRunner":
        """The tensor contractions. `TensorsTooLargeError` is raised if they are too large."""
        from unswayed.engine.tensors import TensorRunner

        most_seconds = _MOST_SECONDS_OF_RULES if self._of_rules else _MOST_SECONDS_OF_NETWORK
        return self._once("tensors", lambda: TensorRunner(self.plan, self._limits.tensor_bytes, most_seconds))

    @cached_property
    def _circuit_entries(self) -> int:
        """The limit for this model. Unconnected parts are built one after another, so each has a share."""
        order = self.plan.order
        limit = self._limits.circuit_entries
        if not limit < order.entries <= _MOST_SHARES * limit:
            return limit
        return int(limit * min(order.entries / largest_part(self.plan.graph, order), _MOST_SHARES))

    def _once(self, name: str, build: Callable[[], _Built]) -> _Built:
        if name not in self._built:
            with self._lock:
                if name not in self._built:
                    self._built[name] = build()
        built: _Built = self._built[name]
        return built

    def _cheap_circuit(self) -> CircuitRunner | None:
        cheap = _CHEAP_ENTRIES_OF_RULES if self._of_rules else _CHEAP_ENTRIES_OF_NETWORK
        cheap = min(cheap, self._limits.circuit_entries)
        if self._tables > _CHEAP_TABLES or (self.plan.order.entries > cheap and not self._of_rules):
            return None
        self.plan = self.thorough_plan
        if circuit := self._unrolled(cheap):
            self._built["circuit"] = circuit
        return circuit

    def _sole_runner(self) -> "Runner | None":
        from unswayed.engine.tensors import TensorsTooLargeError

        try:
            seconds = self.tensors.seconds
        except TensorsTooLargeError:
            seconds = math.inf
        to_build = self._seconds_to_build()
        if seconds >= to_build and self.circuit:
            return self.circuit
        if seconds == math.inf:
            order = self.plan.order
            raise too_wide(
                f"has width {order.width}, so its tables would hold about {order.entries:.0e} entries"
            )
        if not self.tensors.satisfiable():
            raise ContradictionError
        return self.tensors if seconds >= to_build or to_build > _SLOWEST_BUILD else None

    def _seconds_to_build(self) -> float:
        """An estimate. Where zeros may save entries, it is the time to try."""
        entries = min(self.plan.order.entries, self._circuit_entries)
        return self._tables * _SECONDS_A_TABLE + entries * _SECONDS_AN_ENTRY

    def _unrolled(self, max_entries: int) -> CircuitRunner | None:
        if not max_entries:
            return None
        plan = self.thorough_plan
        max_entries += _ENTRIES_A_SITE * len(plan.graph.sites)
        fits = plan.order.entries <= max_entries
        if fits or plan.graph.has_zeros:  # hard rules may leave few of the entries possible
            with suppress(OutOfEntriesError):
                budget = _UNLIMITED if fits else 2 * max_entries
                return CircuitRunner(plan, self._boolean, self.variable_of, budget)
        return None
