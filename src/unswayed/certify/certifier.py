"""Bounds, verdicts and witnesses for many rows."""

import math
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.blocks import LARGEST_BLOCK, Blocks
from unswayed.certify.chunk import Chunk, Method, UnansweredRowsError
from unswayed.certify.decisions import Judge, Verdict, decisions_on
from unswayed.certify.region import Attack, Region
from unswayed.certify.results import Certificates, Request, Witnesses
from unswayed.certify.signs import KnownSigns
from unswayed.certify.solver import WORK_FOR_BOUNDS, WORK_FOR_VERDICT, Route, Solver
from unswayed.certify.threats import Threat
from unswayed.engine import Engine, Status
from unswayed.engine.execution import spread_rows
from unswayed.engine.factors import Kind, lower
from unswayed.errors import OptionError
from unswayed.model.indicators import with_indicators

_VALUES_IN_CACHE = 1 << 16
_CORNER_CODES_AT_ONCE = 1 << 23
_BISECTIONS = 18
_DEFAULT = Request()


class Certifier:
    """Certificates on arrays laid out as `Engine`'s are. Picklable, and safe to share between threads.

    A bound holds for all scores within the threat at which the model has a possible world. A row's result
    depends on nothing but that row and the request.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._solver = Solver(engine)

    def __reduce__(self) -> tuple[type["Certifier"], tuple[Engine]]:
        return Certifier, (self.engine,)

    def route(self, given: Ints, threat: Threat, request: Request = _DEFAULT) -> Route:
        """The route that `certify` takes."""
        return self.certify(np.zeros((len(given), 0)), given, threat.rows(slice(0)), request).route

    def certify(
        self,
        values: Floats,
        given: Ints,
        threat: Threat,
        request: Request = _DEFAULT,
        *,
        sizes: Floats | None = None,
    ) -> Certificates:
        """`values` are scores, or votes for `Smoothing`. `sizes` gives each row its own shift or radius."""
        attack = self._attack(np.asarray(given, np.int64), threat, request)
        query = (
            np.arange(len(self.engine.model.columns))
            if request.query is None
            else np.asarray(request.query, np.int64)
        )
        sizes = np.array([float(threat.size)]) if sizes is None else sizes
        worker = self._with_weights if request.weight_shift else self
        job = _Job(worker, self.engine, attack, query, request, values, sizes)
        parts = spread_rows(
            job.run, values.shape[1], values.shape[1] // job.rows_for_a_thread, request.threads
        )
        if request.witnesses == "none":
            return job.result
        return replace(job.result, witnesses=Witnesses.joined([found for part in parts for found in part]))

    def largest_size(
        self, values: Floats, given: Ints, threat: Threat, request: Request = _DEFAULT
    ) -> Floats:
        """For each row, a shift or radius at which every decision of the query is certified.

        It is within about 0.1% of the largest that the work allowed can show, and NaN if not even 0 is.
        """
        if math.isnan(threat.size):
            raise OptionError("Intervals from tables have no size to search over. Use a shift or a radius.")
        request = replace(
            request,
            verdicts_only=True,
            witnesses="none",
            work=request.work * WORK_FOR_BOUNDS / WORK_FOR_VERDICT,
        )

        def certified(rows: Ints, sizes: Floats) -> np.ndarray:
            verdicts = self.certify(values[:, rows], given, threat, request, sizes=sizes).verdicts
            return np.asarray((verdicts == Verdict.CERTIFIED).all(axis=0))

        largest, rows = np.full(values.shape[1], np.nan), np.arange(values.shape[1])
        rows = rows[certified(rows, np.zeros(1))]
        largest[rows] = threat.limit
        rows = rows[~certified(rows, np.array([threat.limit]))]
        # Bisect the logarithm, since sizes that matter run from a millionth of the limit to all of it.
        low, high, largest[rows] = (
            np.full(len(rows), threat.limit * 1e-9),
            np.full(len(rows), threat.limit),
            0.0,
        )
        for _ in range(_BISECTIONS if len(rows) else 0):
            middle = np.sqrt(low * high)
            holds = certified(rows, middle)
            largest[rows[holds]] = middle[holds]
            low, high = np.where(holds, middle, low), np.where(holds, high, middle)
        return largest

    def _attack(self, given: Ints, threat: Threat, request: Request) -> Attack:
        sensed = ~np.isin(given, request.evidence)
        attacked = sensed if request.attacked is None else sensed & np.isin(given, request.attacked)
        budget = None if request.budget is None else int(request.budget)
        return Attack(threat, given, self._variable_of[given], sensed, attacked, budget)

    @cached_property
    def _variable_of(self) -> Ints:
        return np.array([atom.variable for atom in self.engine.model.columns.values()], np.int64)

    @cached_property
    def _exact_route(self) -> KnownSigns | Blocks | None:
        graph = self.engine.plan.graph
        groups = [site.size for site in graph.sites if site.kind is Kind.GROUP]
        if groups and max(groups) <= LARGEST_BLOCK:
            graph = lower(self.engine.model, ())  # these routes need two states to a site
        return KnownSigns.find(self.engine, graph) or Blocks.find(self.engine, graph)

    @cached_property
    def _with_weights(self) -> "Certifier":
        """The model with a new sensor for each soft rule, which is true exactly when the rule holds."""
        model = self.engine.model
        soft = [rule.formula for rule in model.rules if rule.weight is not None]
        return Certifier(Engine(with_indicators(model, soft)))


class _Job:
    """One call: its method, and the arrays that its chunks fill in."""

    def __init__(
        self,
        worker: Certifier,
        engine: Engine,
        attack: Attack,
        query: Ints,
        request: Request,
        values: Floats,
        sizes: Floats,
    ) -> None:
        self._engine, self._attack, self._values, self._sizes = engine, attack, values, sizes
        columns, rows = len(worker.engine.model.columns), values.shape[1]
        self._weights, self._weight_shift = (
            np.arange(len(engine.model.columns), columns),
            request.weight_shift,
        )
        judge = Judge(decisions_on(engine, query), query, columns, request.threshold)
        nothing = values[:, :0]
        shape = self._region(attack.rows(slice(0)), nothing, nothing, np.zeros(1))

        @cache
        def fallback(verdicts_only: bool) -> Route:
            if request.method == "lagrangian":
                return Route.LAGRANGIAN
            return worker._solver.route(shape, judge.columns, request.work, verdicts_only=verdicts_only)

        exact = worker._exact_route if request.method == "auto" and not shape.budget else None
        self._method = Method(request, judge, worker._solver, exact, fallback)
        if exact:
            route = Route.SIGNS if isinstance(exact, KnownSigns) else Route.BLOCKS
            self._rows_at_once = max(256, _VALUES_IN_CACHE // columns // 32 * 32)
        else:
            route = fallback(request.verdicts_only)
            self._rows_at_once = max(
                8, min(4096, _CORNER_CODES_AT_ONCE // (2 * len(judge.columns) * columns))
            )
        self.rows_for_a_thread = 4 * self._rows_at_once if route is Route.SIGNS else 64
        bounds, decided = (0 if request.verdicts_only else len(query), rows), (len(judge.decisions), rows)
        self.result = Certificates(
            *(np.zeros(rows, np.uint8), np.empty((len(query), rows))),
            *(np.empty(bounds), np.empty(bounds), np.zeros(bounds)),
            *(judge.decisions, np.zeros(decided, np.int16), np.zeros(decided, np.int8), route, None),
        )

    def run(self, start: int, end: int) -> list[Witnesses]:
        witnesses: list[Witnesses] = []
        for first in range(start, max(end, start + 1), self._rows_at_once):
            rows = slice(first, min(first + self._rows_at_once, end))
            scores = self._attack.scores(np.ascontiguousarray(self._values[:, rows]))
            marginals, status, _ = self._engine.run(
                scores, self._attack.given, self._method.judge.columns, threads=1
            )
            self.result.marginals[:, rows], self.result.status[rows] = (
                marginals[: len(self.result.marginals)],
                status,
            )
            if status.any():
                for bounds in (self.result.lower, self.result.upper, self.result.gap):
                    bounds[:, first + np.flatnonzero(status)] = np.nan
                valid = np.flatnonzero(status == Status.OK)
                witnesses += self._fill(self._method, first + valid, scores[:, valid], marginals[:, valid])
            else:
                witnesses += self._fill(self._method, rows, scores, marginals)
        return witnesses

    def _fill(self, method: Method, rows: slice | Ints, scores: Floats, marginals: Floats) -> list[Witnesses]:
        result, queries = self.result, len(self.result.lower)
        values = self._values[:, rows] if self._attack.threat.uncertain_at_rest else scores
        sizes = self._sizes if len(self._sizes) == 1 else self._sizes[rows]
        chunk = Chunk(method, self._region(self._attack.rows(rows), values, scores, sizes), marginals)
        try:
            bounds = chunk.bounds()
        except UnansweredRowsError as failure:
            return [
                found
                for some, way in ((~failure.rows, method), (failure.rows, replace(method, exact=None)))
                for found in self._fill(way, _numbers(rows)[some], scores[:, some], marginals[:, some])
            ]
        result.choices[:, rows] = choices = method.judge.choices(marginals)
        result.verdicts[:, rows] = chunk.verdicts(choices, bounds)
        if bounds:
            result.lower[:, rows], result.upper[:, rows] = bounds.lower[:queries], bounds.upper[:queries]
            if bounds.gap is not None:
                result.gap[:, rows] = bounds.gap[:queries]
        if method.request.witnesses == "none":
            return []
        found = chunk.witnesses(bounds, queries, len(self._weights))
        return [replace(found, row=_numbers(rows)[found.row])]

    def _region(self, attack: Attack, values: Floats, scores: Floats, sizes: Floats) -> Region:
        region = attack.region(values, scores, sizes)
        return region.with_weight_lines(self._weights, self._weight_shift) if len(self._weights) else region


def _numbers(rows: slice | Ints) -> Ints:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
