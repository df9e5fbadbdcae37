"""A weak row as a card: its intervals, and the attack that does the most to it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from unswayed.certify import Request, Verdict, Witnesses
from unswayed.certify.results import Purpose
from unswayed.jobs.certifying import CertifyJob
from unswayed.jobs.summaries import counted
from unswayed.report import plots
from unswayed.report.page import Block, Card, Chart, Grid, Quote
from unswayed.report.review import Review, WeakRow
from unswayed.report.wording import number, shortened

_MOVES_SHOWN = 6
_OPEN_CARDS = 2


@dataclass(frozen=True)
class _Witness:
    column: int
    marginal: float
    refutes: bool
    moves: list[tuple[int, float, float]]  # a column and its two scores, the most influential first
    weights_moved: int


def against_notes(job: CertifyJob) -> bool:
    return hasattr(job, "sensors")


def _chosen_witness(found: Witnesses, weak: WeakRow, is_class: bool) -> _Witness | None:
    first = weak.bounds[0]
    adverse = Purpose.LOWER_BOUND if is_class or weak.choice else Purpose.UPPER_BOUND
    own = found.column == first.column
    refuting = (found.purpose == Purpose.REFUTATION) & (own | is_class) & (first.verdict == Verdict.REFUTED)
    for at in [*np.flatnonzero(refuting), *np.flatnonzero(own & (found.purpose == adverse))]:
        scores = found.scores[:, at]
        moved = np.flatnonzero((abs(scores - weak.scores) > 1e-12) & (found.influence[:, at] > 1e-9))
        moved = moved[np.argsort(-found.influence[moved, at], kind="stable")]
        moves = [(int(weak.given[line]), float(weak.scores[line]), float(scores[line])) for line in moved]
        weights = int(np.count_nonzero(found.weight_changes[:, at]))
        return _Witness(int(found.column[at]), float(found.marginal[at]), bool(refuting[at]), moves, weights)
    return None


def _examined(job: CertifyJob, weak: WeakRow, columns: tuple[int, ...]) -> tuple[WeakRow, _Witness | None]:
    """Certify the weakest decision again, for its witness and for any bounds that the run left out."""
    query = [bound.column for bound in weak.bounds if bound.column in columns]
    request = Request(
        query=query, attacked=None if job.attacked is None else weak.given[weak.attacked],
        evidence=weak.given[weak.sensors :], budget=job.budget, weight_shift=job.weight_shift,
        threshold=job.threshold, witnesses="all", work=job.work, method=job.method,
    )  # fmt: skip
    found = job.reasoner.certifier(job.asked).certify(weak.values, weak.given, weak.threat, request)
    bounds = list(weak.bounds)
    for line, bound in enumerate(bounds[: len(query)]):
        if math.isnan(bound.lower):
            marginal, lower, upper = (float(a[line, 0]) for a in (found.marginals, found.lower, found.upper))
            bounds[line] = replace(bound, marginal=marginal, lower=lower, upper=upper)
    witness = _chosen_witness(found.witnesses, weak, len(columns) > 1) if found.witnesses else None
    return replace(weak, bounds=tuple(bounds)), witness


def _attack(witness: _Witness, names: list[str]) -> list[Block]:
    result = f"{names[witness.column]} comes to {number(witness.marginal)}"
    moved = counted(len(witness.moves), "score")
    moved += f" and {counted(witness.weights_moved, 'rule weight')}" if witness.weights_moved else ""
    words = (
        f"A witness moves {moved}. Then {result}, and the decision changes."
        if witness.refutes
        else f"The strongest attack found moves {moved}. Then {result}."
    )
    if len(witness.moves) > _MOVES_SHOWN:
        words += f" These {_MOVES_SHOWN} matter most."
    rows = [
        (shortened(names[column], 120), f"{old:.6g}", f"{new:.6g}", f"{new - old:+.3g}")
        for column, old, new in witness.moves[:_MOVES_SHOWN]
    ]
    return [words, Grid(("Sensor", "Score", "Under attack", "Change"), rows)] if rows else [words]


def _card(job: CertifyJob, review: Review, weak: WeakRow, *, is_open: bool) -> Card:
    name, columns = review.decisions[weak.decision]
    names, witness = list(job.asked.engine.model.columns), None
    if not against_notes(job):
        weak, witness = _examined(job, weak, columns)

    def word(verdict: Verdict) -> str:
        return "abstained" if review.votes_needed and verdict != Verdict.CERTIFIED else verdict.name.lower()

    scores = dict(zip(weak.given[: weak.sensors].tolist(), weak.scores.tolist(), strict=False))
    spans = [
        plots.Span(
            names[bound.column], bound.marginal, bound.lower, bound.upper, word(bound.verdict),
            scores.get(bound.column),
            witness.marginal if witness and witness.column == bound.column else None,
        )
        for bound in weak.bounds
        if not math.isnan(bound.lower)
    ]  # fmt: skip
    blocks: list[Block] = []
    if weak.flip:
        blocks.append(Quote.of(*weak.flip, "The highlighted note changes the decision."))
    if spans:
        blocks.append(
            Chart(f"row {weak.row}", plots.intervals(spans, job.threshold if len(columns) == 1 else None))
        )
    blocks += _attack(witness, names) if witness else []
    choice = (
        names[columns[weak.choice]] if len(columns) > 1 else f"{name} is {'true' if weak.choice else 'false'}"
    )
    carried = [f"{shortened(key, 30)}: {shortened(value, 60)}" for key, value in weak.carried]
    title = f"Row {weak.row:,}: {shortened(choice, 80)}"
    return Card(title, word(weak.bounds[0].verdict), " · ".join(carried), blocks, is_open)


def cards(job: CertifyJob, review: Review) -> list[Block]:
    return [_card(job, review, weak, is_open=at < _OPEN_CARDS) for at, weak in enumerate(review.weakest)]
