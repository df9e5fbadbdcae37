"""What a page needs beyond the summary. It adds up over chunks, and does not grow with the rows."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify import Threat, Verdict
from unswayed.errors import Place
from unswayed.jobs.certify_summary import CertifySummary
from unswayed.jobs.certifying import Certified, CertifyJob
from unswayed.jobs.inferring import Job, Outcome
from unswayed.jobs.summaries import Summary
from unswayed.names import folded

WEAKEST_ROWS = 8
_COLUMNS_SHOWN, _CARRIED_SHOWN = 5, 3
_WEAKNESS = np.array([1, 2, 0])  # by `Verdict`: refuted comes first, and certified last


@dataclass(frozen=True)
class Bound:
    """The ends are NaN if the run did not work them out."""

    column: int
    marginal: float
    lower: float
    upper: float
    verdict: Verdict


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
    attacked: Bools
    sensors: int
    threat: Threat


@dataclass(frozen=True, kw_only=True)
class Review(CertifySummary):
    decisions: tuple[tuple[str, tuple[int, ...]], ...]  # each one's name and columns
    counts: Ints  # of rows, for each decision and `Verdict`
    weakest: tuple[WeakRow, ...]

    def __add__(self, other: Summary) -> "Review":
        if not isinstance(other, Review):
            return NotImplemented
        weakest = sorted(self.weakest + other.weakest, key=lambda row: row.rank)[:WEAKEST_ROWS]
        return Review(
            **_counts(CertifySummary.__add__(self, other)),
            decisions=self.decisions,
            counts=self.counts + other.counts,
            weakest=tuple(weakest),
        )

    @property
    def summary(self) -> CertifySummary:
        return CertifySummary(**_counts(self))


def _counts(summary: CertifySummary) -> dict[str, Any]:
    return {field.name: getattr(summary, field.name) for field in fields(CertifySummary) if field.init}


class _Ranking:
    """A decision is weaker by its verdict, and then by how far its bounds reach toward another choice."""

    def __init__(self, certified: Certified) -> None:
        self.certified, self.found = certified, certified.found
        found, self.line_of = self.found, {c: at for at, c in enumerate(certified.job.asked.columns.tolist())}
        self.verdicts = found.verdicts
        if certified.votes_needed:
            self.verdicts = np.where(found.verdicts == Verdict.REFUTED, Verdict.UNDECIDED, found.verdicts)
        self.lower, self.upper = (found.lower, found.upper) if len(found.lower) else (found.marginals,) * 2
        margins = np.array([self._margin(at) for at in range(len(found.decisions))])
        self.margins, self.weakness = np.nan_to_num(margins, nan=1.0), _WEAKNESS[self.verdicts]

    def _margin(self, at: int) -> Floats:
        columns, choices = self.found.decisions[at].columns, self.found.choices[at]
        places = [place for place, column in enumerate(columns) if column in self.line_of]
        lines = [self.line_of[columns[place]] for place in places]
        lower, upper, threshold = self.lower[lines], self.upper[lines], self.certified.job.threshold
        if len(columns) == 1:
            return np.asarray(2 * np.where(choices == 1, lower[0] - threshold, threshold - upper[0]))
        top = np.array(places)[:, None] == choices
        own, rival = np.where(top, lower, 0).max(axis=0), np.where(top, 0, upper).max(axis=0)
        return np.asarray(np.where(top.any(axis=0), own, 0.5) - rival)

    def weakest(self) -> tuple[WeakRow, ...]:
        least = self.weakness.min(axis=0)
        margins = np.where(self.weakness == least, self.margins, np.inf).min(axis=0)
        order = np.lexsort((margins, least))
        return tuple(map(self._row, order[self.found.status[order] == 0][:WEAKEST_ROWS].tolist()))

    def _bounds(self, row: int, decisions: list[int]) -> tuple[Bound, ...]:
        found, bounds = self.found, list[Bound]()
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
        certified, batch = self.certified, self.certified.batch
        decisions = np.lexsort((self.margins[:, row], self.weakness[:, row]))[:_COLUMNS_SHOWN].tolist()
        at, number, only = decisions[0], batch.place.rows_before + row + 1, np.array([row])
        frame = batch.frame if batch.frame.one_row else batch.frame.rows(only)
        carried = {frame.names[position]: position for position in batch.binding.carried}

        def cell(name: str) -> str:
            value = frame.column(carried[name]).to_list()[0]
            return "" if value is None else str(value)

        # A job whose threat is a note has texts, and real notes for witnesses.
        flips: Mapping[tuple[int, int], str] = getattr(certified, "flips", {})
        flip = (getattr(certified, "texts", [])[row], flips[at, row]) if (at, row) in flips else None
        names = sorted(carried, key=lambda name: folded(name).startswith("label:"))[:_CARRIED_SHOWN]
        cells = [(name, cell(name)) for name in names]
        return WeakRow(
            rank=(int(self.weakness[at, row]), float(self.margins[at, row]), number),
            row=number,
            decision=at,
            choice=int(self.found.choices[at, row]),
            bounds=self._bounds(row, decisions),
            carried=tuple((name, value) for name, value in cells if not flip or value != flip[0]),
            flip=flip,
            values=batch.scores[:, only],
            scores=certified.scores[:, row].copy(),
            given=batch.given,
            attacked=certified.attacked,
            sensors=len(batch.binding.scored),
            threat=certified.threat.rows(only),
        )


def review(certified: Certified) -> Review:
    ranking, decisions = _Ranking(certified), certified.found.decisions
    return Review(
        **_counts(certified.job.summarise(certified)),
        decisions=tuple((certified.name_of(decision), decision.columns) for decision in decisions),
        counts=np.stack([(ranking.verdicts == verdict).sum(axis=1) for verdict in Verdict], axis=1),
        weakest=ranking.weakest(),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class ReviewJob(Job):
    """Runs `inner`, here or on a cluster, with a `Review` for its summary."""

    inner: CertifyJob

    @property
    def rows_at_once(self) -> int:
        return self.inner.rows_at_once

    def __call__(self, scores: Any, place: Place | None = None) -> Outcome[Review]:
        certified = self.inner.certify(scores, place)
        table = certified.table(reasons=self.inner.gives_reasons)
        return Outcome(table, review(certified), certified.witness_table())

    def within(self, lower: Any, upper: Any, places: tuple[Place, Place]) -> "ReviewJob":
        return replace(self, inner=self.inner.within(lower, upper, places))
