"""One call to the certifier, cut into chunks of rows that stay in the cache."""

from dataclasses import replace
from functools import cache
from threading import Event

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.blocks import Blocks
from unswayed.certify.chunk import Chunk, Method, UnansweredRowsError
from unswayed.certify.decisions import Judge
from unswayed.certify.region import Adversary, Region
from unswayed.certify.results import Certificates, Request, Witnesses
from unswayed.certify.signs import KnownSigns
from unswayed.certify.solver import Route, Solver
from unswayed.engine import Engine, Status

_VALUES_IN_CACHE = 1 << 17
_CORNER_CODES_AT_ONCE = 1 << 23


class Job:
    """One call: its method, and the arrays that its chunks fill in."""

    def __init__(
        self,
        solver: Solver,
        exact: KnownSigns | Blocks | None,
        engine: Engine,
        attack: Adversary,
        judge: Judge,
        request: Request,
        values: Floats,
        sizes: Floats,
    ) -> None:
        """The solver's model is the engine's, with an indicator for each weight that may move."""
        self._engine, self._attack, self._values, self._sizes = engine, attack, values, sizes
        columns, rows = len(solver.engine.model.columns), values.shape[1]
        self._weights = np.arange(len(engine.model.columns), columns)
        self._weight_shift, self._abandoned = request.weight_shift, Event()
        nothing = values[:, :0]
        shape = self._region(attack.rows(slice(0)), nothing, nothing, np.zeros(1))

        @cache
        def fallback(verdicts_only: bool) -> Route:
            if request.method == "lagrangian":
                return Route.LAGRANGIAN
            return solver.route(shape, judge.columns, request.work, verdicts_only=verdicts_only)

        exact = exact if request.method == "auto" and not shape.budget else None
        self._method = Method(request, judge, solver, exact, fallback)
        if exact:
            route = Route.SIGNS if isinstance(exact, KnownSigns) else Route.BLOCKS
            self._rows_at_once = max(256, _VALUES_IN_CACHE // columns // 32 * 32)
        else:
            route = fallback(request.verdicts_only)
            fitting = _CORNER_CODES_AT_ONCE // (2 * len(judge.columns) * columns)
            quick = request.verdicts_only or route is Route.CORNERS
            self._rows_at_once = max(1, min(fitting, 4096 if quick else 256))
        self.rows_for_a_thread = 4 * self._rows_at_once if route is Route.SIGNS else 64
        bounds, decided = (0 if request.verdicts_only else judge.queries, rows), (len(judge.decisions), rows)
        self.result = Certificates(
            status=np.zeros(rows, np.uint8),
            marginals=np.empty((judge.queries, rows)),
            lower=np.empty(bounds),
            upper=np.empty(bounds),
            gap=np.zeros(bounds),
            decisions=judge.decisions,
            choices=np.zeros(decided, np.int16),
            verdicts=np.zeros(decided, np.int8),
            route=route,
            witnesses=None,
        )

    def run(self, start: int, end: int) -> list[Witnesses]:
        try:
            return self._run(start, end)
        except BaseException:  # such as Ctrl-C, which the other threads would not hear of
            self._abandoned.set()
            raise

    def _run(self, start: int, end: int) -> list[Witnesses]:
        witnesses: list[Witnesses] = []
        for first in range(start, max(end, start + 1), self._rows_at_once):
            if self._abandoned.is_set():
                break
            rows = slice(first, min(first + self._rows_at_once, end))
            scores = self._attack.scores(np.ascontiguousarray(self._values[:, rows]))
            marginals, status, _ = self._engine.run(
                scores, self._attack.given, self._method.judge.columns, threads=1
            )
            self.result.marginals[:, rows] = marginals[: len(self.result.marginals)]
            self.result.status[rows] = status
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

    def _region(self, attack: Adversary, values: Floats, scores: Floats, sizes: Floats) -> Region:
        region = attack.region(values, scores, sizes)
        return region.with_weight_lines(self._weights, self._weight_shift) if len(self._weights) else region


def _numbers(rows: slice | Ints) -> Ints:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
