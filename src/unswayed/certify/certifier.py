"""Bounds, verdicts and witnesses for many rows."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.blocks import LARGEST_BLOCK, Blocks
from unswayed.certify.decisions import Judge, Verdict, decisions_on
from unswayed.certify.job import Job
from unswayed.certify.region import Adversary
from unswayed.certify.results import Certificates, Request, Witnesses
from unswayed.certify.signs import KnownSigns
from unswayed.certify.solver import WORK_FOR_BOUNDS, WORK_FOR_VERDICT, Route, Solver
from unswayed.certify.threats import Threat
from unswayed.engine import Engine
from unswayed.engine.execution import spread_rows
from unswayed.engine.factors import Kind, lower
from unswayed.errors import OptionError
from unswayed.model.indicators import with_indicators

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

        @lru_cache(maxsize=16)
        def judge(query_bytes: bytes, columns: int, threshold: float) -> Judge:
            query = np.frombuffer(query_bytes, np.int64)
            return Judge(decisions_on(engine, query), query, columns, threshold)

        self._judge = judge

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
        judge = self._judge(query.tobytes(), len(worker.engine.model.columns), request.threshold)
        job = Job(worker._solver, worker._exact_route, self.engine, attack, judge, request, values, sizes)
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
        # Bisect the logarithm, since sizes that matter run from a billionth of the limit to all of it.
        low, high = np.full(len(rows), threat.limit * 1e-9), np.full(len(rows), threat.limit)
        largest[rows] = 0.0
        for _ in range(_BISECTIONS if len(rows) else 0):
            middle = np.sqrt(low * high)
            holds = certified(rows, middle)
            largest[rows[holds]] = middle[holds]
            low, high = np.where(holds, middle, low), np.where(holds, high, middle)
        return largest

    def _attack(self, given: Ints, threat: Threat, request: Request) -> Adversary:
        sensed = ~np.isin(given, request.evidence)
        attacked = sensed if request.attacked is None else sensed & np.isin(given, request.attacked)
        budget = None if request.budget is None else int(request.budget)
        return Adversary(threat, given, self.engine.variable_of[given], sensed, attacked, budget)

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
