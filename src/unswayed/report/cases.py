"""A weak row as a card: its intervals, and the attack that does the most to it."""

import math

from unswayed.certify import Verdict
from unswayed.jobs.certifying import CertifyJob
from unswayed.jobs.review import Review, StrongestAttack, WeakRow
from unswayed.report import plots
from unswayed.report.page import Block, Card, Chart, Grid, Quote
from unswayed.wording import counted, number, shortened

_MOVES_SHOWN = 6
_OPEN_CARDS = 2


def _attack(witness: StrongestAttack, names: list[str]) -> list[Block]:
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
    names = list(job.asked.engine.model.columns)
    witness = weak.witness

    def word(verdict: Verdict) -> str:
        return "abstained" if review.votes_needed and verdict != Verdict.CERTIFIED else verdict.name.lower()

    scores = dict(zip(weak.given[: weak.sensors].tolist(), weak.scores.tolist(), strict=False))
    spans = [
        plots.Span(
            names[bound.column],
            bound.marginal,
            bound.lower,
            bound.upper,
            word(bound.verdict),
            scores.get(bound.column),
            witness.marginal if witness and witness.column == bound.column else None,
        )
        for bound in weak.bounds
        if not math.isnan(bound.lower)
    ]
    blocks: list[Block] = []
    if weak.flip:
        blocks.append(Quote.of(*weak.flip, "The highlighted note changes the decision."))
    if spans:
        blocks.append(
            Chart(
                f"row {weak.row}",
                plots.intervals(spans, job.thresholds.at(columns[0]) if len(columns) == 1 else None),
            )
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
