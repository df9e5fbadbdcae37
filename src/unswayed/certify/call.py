"""One call to the certifier, cut into chunks of rows that stay in the cache."""

from dataclasses import replace
from functools import cached_property, partial
from threading import Event

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.adversary import Adversary
from unswayed.certify.bounds import exact_bounds
from unswayed.certify.chunk import Chunk
from unswayed.certify.decisions import Judge
from unswayed.certify.region import Region
from unswayed.certify.results import Certificates, Request, Witnesses
from unswayed.certify.routes import ExactRoute, OuterRoute, Router
from unswayed.certify.witnesses import described
from unswayed.engine import Engine, Status
from unswayed.engine.execution import spread_rows

_VALUES_IN_CACHE = 1 << 17
_MOST_VALUES = 1 << 18  # in a chunk of a very large model, which holds several arrays of this size
_CORNER_CODES_AT_ONCE = 1 << 23
_ROWS_IN_STEP = 32  # the engine runs rows side by side, and a multiple of this leaves no lane idle
_FEW_ROWS = 256
_MANY_ROWS = 4096
_COSTLY_ROWS_FOR_A_THREAD = 64
_CHEAP_CHUNKS_FOR_A_THREAD = 4


class CertifierCall:
    """The arrays of one call's result, and the work that fills them in.

    Args:
        engine: The user's model.
        router: For that model, with an indicator column added for each weight that may move.
        adversary: The threat, and the columns that it reaches.
        judge: The decisions, and the columns that they need.
        request: The options.
        values: Scores or votes, as (given columns, rows).
        sizes: The shift or radius: one for all rows, or one for each.
    """

    def __init__(
        self,
        engine: Engine,
        router: Router,
        adversary: Adversary,
        judge: Judge,
        request: Request,
        values: Floats,
        sizes: Floats,
    ) -> None:
        self._engine = engine
        self._router = router
        self._adversary = adversary
        self._judge = judge
        self._request = request
        self._values = values
        self._sizes = sizes
        self._indicators = np.arange(len(engine.model.columns), len(router.engine.model.columns))
        self._abandoned = Event()
        self._shape = self._region(slice(0), values[:, :0])
        self._route = router.first(self._shape, judge.columns, request)
        rows = values.shape[1]
        bounded = (0 if request.verdicts_only else judge.queries, rows)
        self._result = Certificates(
            status=np.zeros(rows, np.uint8),
            marginals=np.empty((judge.queries, rows)),
            lower=np.empty(bounded),
            upper=np.empty(bounded),
            gap=np.zeros(bounded),
            decisions=judge.decisions,
            choices=np.zeros((len(judge.decisions), rows), judge.choice_type),
            verdicts=np.zeros((len(judge.decisions), rows), np.int8),
            route=self._route.name,
            witnesses=None,
        )

    def run(self) -> Certificates:
        """Certify every row, on as many threads as the work is worth."""
        rows = self._values.shape[1]
        at_once, for_a_thread = self._row_counts()
        parts = spread_rows(partial(self._run, at_once), rows, rows // for_a_thread, self._request.threads)
        if self._request.witnesses == "none":
            return self._result
        return replace(self._result, witnesses=Witnesses.joined([found for part in parts for found in part]))

    # An outer route can be slow to prepare, and after an exact one it is seldom needed.
    @cached_property
    def _route_for_missed_rows(self) -> OuterRoute:
        return self._router.first_outer(self._shape, self._judge.columns, self._request)

    @cached_property
    def _route_for_classes(self) -> OuterRoute:
        request = replace(self._request, verdicts_only=True)
        return self._router.first_outer(self._shape, self._judge.class_columns, request)

    def _row_counts(self) -> tuple[int, int]:
        """The rows in a chunk, and the fewest that are worth a thread."""
        columns = len(self._router.engine.model.columns)
        cheap = self._route.cheap
        if isinstance(self._route, ExactRoute) or self._route.finds_rivals:
            wanted = min(max(_FEW_ROWS, _VALUES_IN_CACHE // columns), _MOST_VALUES // columns)
            at_once = max(wanted // _ROWS_IN_STEP, 1) * _ROWS_IN_STEP
            return at_once, _CHEAP_CHUNKS_FOR_A_THREAD * at_once if cheap else _COSTLY_ROWS_FOR_A_THREAD
        fitting = _CORNER_CODES_AT_ONCE // (2 * len(self._judge.columns) * columns)
        wanted = _MANY_ROWS if cheap or self._request.verdicts_only else _FEW_ROWS
        return max(1, min(fitting, wanted)), _COSTLY_ROWS_FOR_A_THREAD

    def _run(self, at_once: int, start: int, end: int) -> list[Witnesses]:
        witnesses: list[Witnesses] = []
        try:
            # A table with no rows still makes one chunk, which gives the empty witnesses their shapes.
            for first in range(start, max(end, start + 1), at_once):
                if self._abandoned.is_set():
                    break
                witnesses += self._certify(slice(first, min(first + at_once, end)))
        except BaseException:  # such as Ctrl-C, which the other threads would not hear of
            self._abandoned.set()
            raise
        return witnesses

    def _certify(self, rows: slice) -> list[Witnesses]:
        result = self._result
        scores = self._adversary.scores(np.ascontiguousarray(self._values[:, rows]))
        marginals, status, _ = self._engine.run(scores, self._adversary.given, self._judge.columns, threads=1)
        result.marginals[:, rows] = marginals[: self._judge.queries]
        result.status[rows] = status
        if not status.any():
            return self._fill(self._route, rows, scores, marginals)
        valid = status == Status.OK
        for bounds in (result.lower, result.upper, result.gap):
            bounds[:, _numbers(rows)[~valid]] = np.nan
        return self._fill(self._route, _numbers(rows)[valid], scores[:, valid], marginals[:, valid])

    def _fill(
        self, route: ExactRoute | OuterRoute, rows: slice | Ints, scores: Floats, marginals: Floats
    ) -> list[Witnesses]:
        """Write the results of some valid rows, and return their witnesses."""
        request = self._request
        region = self._region(rows, scores)
        chunk = Chunk(request, self._judge, region, marginals)
        if isinstance(route, ExactRoute):
            bounds = exact_bounds(route.extremes(region, self._judge.columns))
            if (missed := bounds.unanswered).any():
                found = self._fill(route, _numbers(rows)[~missed], scores[:, ~missed], marginals[:, ~missed])
                outer = self._route_for_missed_rows
                return found + self._fill(
                    outer, _numbers(rows)[missed], scores[:, missed], marginals[:, missed]
                )
            findings = chunk.judged(bounds, lambda: self._route_for_classes)
        else:
            findings = chunk.judged(None if request.verdicts_only else chunk.bounded(route), lambda: route)
        self._result.choices[:, rows] = findings.choices
        self._result.verdicts[:, rows] = findings.verdicts
        if findings.bounds and not request.verdicts_only:
            queried = slice(self._judge.queries)
            self._result.lower[:, rows] = findings.bounds.lower[queried]
            self._result.upper[:, rows] = findings.bounds.upper[queried]
            if findings.bounds.gap is not None:
                self._result.gap[:, rows] = findings.bounds.gap[queried]
        sensors = len(self._adversary.given)
        parts = [described(self._router.engine, region, corners, sensors) for corners in findings.corners]
        return [replace(part, row=_numbers(rows)[part.row]) for part in parts]

    def _region(self, rows: slice | Ints, scores: Floats) -> Region:
        values = self._values[:, rows] if self._adversary.perturbation.uncertain_at_rest else scores
        sizes = self._sizes if len(self._sizes) == 1 else self._sizes[rows]
        region = self._adversary.rows(rows).region(values, scores, sizes)
        if len(self._indicators):
            return region.with_weights(self._indicators, self._request.weight_shift)
        return region


def _numbers(rows: slice | Ints) -> Ints:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
