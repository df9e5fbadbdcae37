"""What a page needs beyond the summary. It adds up over chunks, and does not grow with the rows."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify import Perturbation, Purpose, Request, Verdict, Witnesses
from unswayed.jobs.certify_summary import CertifySummary
from unswayed.names import folded

if TYPE_CHECKING:
    from unswayed.jobs.certifying import Certified, CertifyJob

WEAKEST_ROWS = 8
_COLUMNS_SHOWN = 5
_CARRIED_SHOWN = 3
_LEAST_MOVE = 1e-12  # anything less is rounding
_LEAST_INFLUENCE = 1e-9
_WEAKNESS = np.array([1, 2, 0])  # by `Verdict`: refuted comes first, and certified last


@dataclass(frozen=True)
class Bound:
    """The ends are NaN if the run did not work them out."""

    column: int
    marginal: float
    lower: float
    upper: float
    verdict: Verdict


@dataclass(frozen=True)
class StrongestAttack:
    """The witness that a page shows for a row."""

    column: int
    marginal: float
    refutes: bool
    moves: list[tuple[int, float, float]]  # a column and its two scores, the most influential first
    weights_moved: int


@dataclass(frozen=True, eq=False)
class WeakRow:
    """`bounds` starts with the column that the row's weakest decision chose, or is about."""

    rank: tuple[int, float, int]
    row: int  # counted from 1
    decision: int
    choice: int
    bounds: tuple[Bound, ...]
    carried: tuple[tuple[str, str], ...]
    flip: tuple[str, str] | None  # the text, and the marked text that changes the decision
    # Enough to find a witness, once the weakest rows of the whole table are known:
    values: Floats
    scores: Floats
    given: Ints
    sensors: int
    perturbation: Perturbation
    request: Request
    witness: StrongestAttack | None = None


@dataclass(frozen=True, kw_only=True)
class Review(CertifySummary):
    """A summary that also holds the weakest rows, so that `report.of` can draw the whole page."""

    decisions: tuple[tuple[str, tuple[int, ...]], ...]  # each one's name and columns
    counts: Ints  # of rows, for each decision and `Verdict`
    weakest: tuple[WeakRow, ...]
    size: float  # of the threat, or NaN
    job: "CertifyJob | None" = field(default=None, repr=False)  # set at the end, so that no worker sends it

    def __add__(self, other: Self) -> Self:
        weakest = sorted(self.weakest + other.weakest, key=lambda row: row.rank)[:WEAKEST_ROWS]
        return replace(
            super().__add__(other),
            counts=self.counts + other.counts,
            weakest=tuple(weakest),
        )

    @property
    def summary(self) -> CertifySummary:
        """The counts alone."""
        return CertifySummary(**_counts(self))


def _counts(summary: CertifySummary) -> dict[str, Any]:
    return {field.name: getattr(summary, field.name) for field in fields(CertifySummary) if field.init}


class _Ranking:
    """A decision is weaker by its verdict, and then by how far its bounds reach toward another choice."""

    def __init__(self, certified: "Certified") -> None:
        self.certified = certified
        self.found = certified.found
        found = self.found
        self.line_of = {c: at for at, c in enumerate(certified.job.asked.columns.tolist())}
        self.verdicts = found.verdicts
        if certified.exposure.abstention:
            self.verdicts = np.where(found.verdicts == Verdict.REFUTED, Verdict.UNDECIDED, found.verdicts)
        self.lower, self.upper = (found.lower, found.upper) if len(found.lower) else (found.marginals,) * 2
        margins = np.array([self._margin(at) for at in certified.counted])
        self.margins = np.nan_to_num(margins, nan=1.0)
        self.weakness = _WEAKNESS[self.verdicts[certified.counted]]

    def _margin(self, at: int) -> Floats:
        columns = self.found.decisions[at].columns
        choices = self.found.choices[at]
        places = [place for place, column in enumerate(columns) if column in self.line_of]
        lines = [self.line_of[columns[place]] for place in places]
        lower = self.lower[lines]
        upper = self.upper[lines]
        threshold = self.certified.job.thresholds.at(columns[0])
        if len(columns) == 1:
            return np.asarray(2 * np.where(choices == 1, lower[0] - threshold, threshold - upper[0]))
        top = np.array(places)[:, None] == choices
        own = np.where(top, lower, 0).max(axis=0)
        rival = np.where(top, 0, upper).max(axis=0)
        return np.asarray(np.where(top.any(axis=0), own, 0.5) - rival)

    def weakest(self) -> tuple[WeakRow, ...]:
        least = self.weakness.min(axis=0)
        margins = np.where(self.weakness == least, self.margins, np.inf).min(axis=0)
        order = np.lexsort((margins, least))
        return tuple(map(self._row, order[self.found.status[order] == 0][:WEAKEST_ROWS].tolist()))

    def _bounds(self, row: int, decisions: list[int]) -> tuple[Bound, ...]:
        found = self.found
        bounds = list[Bound]()
        for at in decisions:
            columns = list(found.decisions[at].columns)
            if len(columns) > 1:
                top = columns.pop(found.choices[at, row])
                rivals = (column for column in columns if column in self.line_of)
                columns = [
                    top,
                    *sorted(rivals, key=lambda column: -self.upper[self.line_of[column], row])[:2],
                ]
            for column in columns:
                line = self.line_of.get(column)
                marginal, lower, upper = (
                    float(array[line, row]) if line is not None and len(array) else np.nan
                    for array in (found.marginals, found.lower, found.upper)
                )
                bounds.append(Bound(column, marginal, lower, upper, Verdict(self.verdicts[at, row])))
        return tuple(bounds[:_COLUMNS_SHOWN])

    def _row(self, row: int) -> WeakRow:
        certified = self.certified
        batch = self.certified.batch
        places = np.lexsort((self.margins[:, row], self.weakness[:, row]))[:_COLUMNS_SHOWN].tolist()
        decisions = [certified.counted[place] for place in places]
        at = decisions[0]
        number = batch.place.rows_before + row + 1
        only = np.array([row])
        frame = batch.frame if batch.frame.one_row else batch.frame.rows(only)
        carried = {frame.names[position]: position for position in batch.binding.carried}

        def cell(name: str) -> str:
            value = frame.column(carried[name]).to_list()[0]
            return "" if value is None else str(value)

        flip = (certified.flips or {}).get((at, row))
        names = sorted(carried, key=lambda name: folded(name).startswith("label:"))[:_CARRIED_SHOWN]
        cells = [(name, cell(name)) for name in names]
        return WeakRow(
            rank=(int(self.weakness[places[0], row]), float(self.margins[places[0], row]), number),
            row=number,
            decision=places[0],
            choice=int(self.found.choices[at, row]),
            bounds=self._bounds(row, decisions),
            carried=tuple((name, value) for name, value in cells if not flip or value != flip[0]),
            flip=flip,
            values=batch.scores[:, only],
            scores=certified.scores[:, row].copy(),
            given=batch.given,
            sensors=len(batch.binding.scored),
            perturbation=certified.exposure.perturbation.rows(only),
            request=certified.exposure.request,
        )


def review_of(certified: "Certified", summary: CertifySummary) -> Review:
    """One batch's summary, with its weakest rows."""
    ranking = _Ranking(certified)
    decisions = [certified.found.decisions[at] for at in certified.counted]
    verdicts = ranking.verdicts[certified.counted]
    return Review(
        **_counts(summary),
        decisions=tuple((certified.name_of(decision), decision.columns) for decision in decisions),
        counts=np.stack([(verdicts == verdict).sum(axis=1) for verdict in Verdict], axis=1),
        weakest=ranking.weakest(),
        size=certified.exposure.perturbation.size,
    )


def _strongest(found: Witnesses, weak: WeakRow, is_class: bool) -> StrongestAttack | None:
    first = weak.bounds[0]
    adverse = Purpose.LOWER_BOUND if is_class or weak.choice else Purpose.UPPER_BOUND
    own = found.column == first.column
    refuting = (found.purpose == Purpose.REFUTATION) & (own | is_class) & (first.verdict == Verdict.REFUTED)
    candidates = [*np.flatnonzero(refuting), *np.flatnonzero(own & (found.purpose == adverse))]
    if not candidates:
        return None
    at = candidates[0]
    scores = found.scores[:, at]
    influence = found.influence[:, at]
    moved = np.flatnonzero((abs(scores - weak.scores) > _LEAST_MOVE) & (influence > _LEAST_INFLUENCE))
    moved = moved[np.argsort(-influence[moved], kind="stable")]
    moves = [(int(weak.given[line]), float(weak.scores[line]), float(scores[line])) for line in moved]
    weights = int(np.count_nonzero(found.weight_changes[:, at]))
    return StrongestAttack(
        int(found.column[at]), float(found.marginal[at]), bool(refuting[at]), moves, weights
    )


def _witnessed(weak: WeakRow, columns: tuple[int, ...], job: "CertifyJob") -> WeakRow:
    """Certify the weakest decision again, for its witness and for any bounds that the run left out."""
    query = [bound.column for bound in weak.bounds if bound.column in columns]
    request = replace(weak.request, query=query, verdicts_only=False, witnesses="all")
    found = job.reasoner.certifier(job.asked).certify(weak.values, weak.given, weak.perturbation, request)
    bounds = list(weak.bounds)
    for line, bound in enumerate(bounds[: len(query)]):
        if math.isnan(bound.lower):
            marginal, lower, upper = (float(a[line, 0]) for a in (found.marginals, found.lower, found.upper))
            bounds[line] = replace(bound, marginal=marginal, lower=lower, upper=upper)
    witness = _strongest(found.witnesses, weak, len(columns) > 1) if found.witnesses else None
    return replace(weak, bounds=tuple(bounds), witness=witness)


def examined(review: Review, job: "CertifyJob") -> Review:
    """The review of a whole table, with a witness for each of its weakest rows."""
    if not job.threat.has_witnesses:
        return replace(review, job=job)
    weakest = (_witnessed(weak, review.decisions[weak.decision][1], job) for weak in review.weakest)
    return replace(review, weakest=tuple(weakest), job=job)
