"""The page for a run of `certify`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from unswayed.binding.options import BoundMethod, Names, Options, Threshold
from unswayed.binding.thresholds import EVEN_ODDS
from unswayed.certify import Verdict
from unswayed.jobs.certify_summary import CertifiedCurve, CertifySummary
from unswayed.jobs.certifying import CertifyJob
from unswayed.jobs.review import Review
from unswayed.reasoner import Reasoner
from unswayed.report import plots
from unswayed.report.canvas import BLUE, GREY
from unswayed.report.cases import cards
from unswayed.report.operating import operating_sections, operating_tiles
from unswayed.report.page import Block, Chart, Grid, Report, Section, Tile, page_of
from unswayed.report.rules import rules_section
from unswayed.threats import Threat
from unswayed.wording import counted, floored_percent, share, shortened

_SUBJECTS_SHOWN = 4
_DECISIONS_SHOWN = 12
_ROWS_MARKED = 4
_LONGEST_THREAT_IN_A_CLAIM = 90
_LONGEST_LIST = 800


def chance_in_words(alpha: float, rows: int) -> str:
    return (
        f"The certificates rest on random draws. Each row's is wrong with probability at most {alpha:g} "
        f"(alpha), so on average at most {alpha * rows:.3g} of {counted(rows, 'row')} are. They are about "
        "the smoothed models, not the raw ones, and assume Gaussian noise that the attacker does not know."
    )


def _claim(summary: CertifySummary, job: CertifyJob | None) -> str:
    if not summary.rows:
        return "The table has no rows, so nothing is claimed."
    threat = job.threat.headline() + job.limits_in_words if job else summary.threat
    when = f"when {threat}" if len(threat) <= _LONGEST_THREAT_IN_A_CLAIM else "under the threat below"
    if not summary.rows_certified:
        return f"Of {counted(summary.rows, 'row')}, none is certified on every decision {when}."
    rows = f"{summary.rows_certified:,} of {counted(summary.rows, 'row')}"
    claim = f"On {rows} ({floored_percent(summary.certified_share)}), every decision holds {when}."
    if job and job.threat.failure_chance:
        claim += f" A row's certificate fails with probability at most {job.threat.failure_chance:g}."
    return claim


def _tiles(summary: CertifySummary) -> Iterator[Tile]:
    if not summary.rows:
        return
    leading = list(operating_tiles(summary.operating_points))
    yield from leading
    yield Tile(floored_percent(summary.certified_share), "of rows certified", "on every decision")
    if summary.accuracies and not leading:
        part = summary.accuracies[0]
        alone = part.sensors_certified_accuracy
        beside = "" if alone is None else f"sensors alone: {floored_percent(alone)}"
        yield Tile(
            floored_percent(part.certified_accuracy),
            f"certified accuracy, {shortened(part.subject, 40)}",
            beside,
        )
    total = sum(part.total for part in summary.verdicts)
    refuted = sum(part.refuted for part in summary.verdicts)
    undecided = sum(part.undecided for part in summary.verdicts)
    yield Tile(f"{refuted:,}", "decisions refuted", f"of {total:,}")
    yield Tile(f"{undecided:,}", "decisions undecided", "not settled either way")


def _warnings(summary: CertifySummary) -> Iterator[str]:
    yield from filter(None, [summary.abstention])
    if summary.impossible:
        reason = max(summary.reasons, key=summary.reasons.__getitem__, default="").removeprefix(
            "impossible: "
        )
        yield (
            f"{counted(summary.impossible, 'row')} had impossible scores, and no answer or certificate. "
            f"For example: {shortened(reason, 300)}"
        )
    yield from (shortened(line, _LONGEST_LIST) for line in summary.caution_lines())
    if any(part.rules_lose for part in summary.accuracies):
        yield "On some labels the sensors do better alone. Fitting the rules may mend that."


def _threshold_in_words(job: CertifyJob) -> str:
    thresholds = job.thresholds
    if isinstance(thresholds.levels, float):
        return f"{thresholds.levels:g}"
    names = job.asked.names
    own = [f"{thresholds.at(job.asked.columns[at]):g} for {names[at]}" for at in thresholds.stated]
    if len(own) < len(names):
        own.append(f"{EVEN_ODDS:g} by default")
    return f"its threshold ({shortened(', '.join(own), 300)})"


def _assumptions(summary: CertifySummary, job: CertifyJob | None) -> Iterator[tuple[str, str]]:
    threat = shortened(summary.threat, 600)
    scope = job.threat.scope(job.options.budget) if job else "Nothing is claimed about any other change."
    yield "The threat", f"{threat[:1].upper()}{threat[1:]}. {scope} {summary.outage_cover()}".rstrip()
    if job and job.threat.failure_chance:
        yield "Chance of error", chance_in_words(job.threat.failure_chance, summary.rows)
    threshold = _threshold_in_words(job) if job else "the threshold"
    asked = (
        f" Only these were asked about: {shortened(', '.join(job.options.query), 300)}."
        if job and job.options.query
        else ""
    )
    yield (
        "A decision",
        f"Whether an atom's probability is above {threshold}, or which class leads its group.{asked}",
    )
    yield (
        "Certified",
        "Nothing within the threat changes the decision. That does not make it right: certified accuracy "
        "counts only the decisions that also match their labels, on these rows.",
    )
    yield "Refuted", job.threat.refutation if job else Threat.refutation
    if columns := [shortened(line, _LONGEST_LIST) for line in summary.column_lines()]:
        yield "The columns", " ".join(columns)
    tightness = summary.tightness() or "The results hold no intervals."
    yield "The bounds", f"{tightness} The rules are taken as given. Route: {summary.route}."


def _curve(curve: CertifiedCurve, rows: int, across: str, claimed: float | None) -> Chart:
    total = curve.labelled or rows
    counts = (
        (curve.right, curve.sensors_right) if curve.labelled else (curve.certified, curve.sensors_certified)
    )
    ours, theirs = ([share(count, total) for count in line] for line in counts)
    series = [plots.Series("with rules", BLUE, ours), plots.Series("sensors alone", GREY, theirs)]
    up = "rows right and certified" if curve.labelled else "rows certified"
    figure = plots.curves(curve.sizes, series, across, up, claimed=claimed)
    return Chart("curve", figure, "A row counts only if all of its decisions do.")


def _comparison(summary: CertifySummary, job: CertifyJob | None) -> Section:
    lines: list[tuple[str, float | None, float | None]] = []
    for part in summary.accuracies[:_SUBJECTS_SHOWN]:
        lines.append((f"accuracy, {part.subject}", part.accuracy, part.sensors_accuracy))
        if part.certified is not None:
            rates = part.certified_accuracy, part.sensors_certified_accuracy
            lines.append((f"certified accuracy, {part.subject}", *rates))
    if not lines:
        for kind in summary.verdicts[:_SUBJECTS_SHOWN]:
            rates = share(kind.certified, kind.total), share(kind.sensors_certified, kind.total)
            lines.append((f"certified, {kind.subject}", *rates))
    names, ours, theirs = zip(*lines, strict=True)
    series = [plots.Series("with rules", BLUE, ours), plots.Series("sensors alone", GREY, theirs)]
    caption = "“Sensors alone” reads each decision straight from its own scores, under the same threat."
    if not summary.accuracies:
        caption += " These decisions have no labels, so this shows how steady they are, not how right."
    blocks: list[Block] = [Chart("accuracy", plots.bars("With rules, and without", names, series), caption)]
    if summary.curve:
        across = job.threat.size_name if job else Threat.size_name
        claimed = summary.size if isinstance(summary, Review) else None
        blocks.append(_curve(summary.curve, summary.rows, across, claimed))
    return Section("With rules, against the sensors alone", blocks)


def _decisions(summary: CertifySummary) -> Section:
    blocks: list[Block] = []
    if isinstance(summary, Review):
        order = np.argsort(summary.counts[:, Verdict.CERTIFIED], kind="stable")[:_DECISIONS_SHOWN]
        verdicts = Verdict.CERTIFIED, Verdict.UNDECIDED, Verdict.REFUTED
        shares = {v.name.lower(): (summary.counts[order, v] / summary.rows).tolist() for v in verdicts}
        total = len(summary.decisions)
        caption = (
            f"The {len(order)} least often certified of {total:,} decisions." if total > len(order) else ""
        )
        figure = plots.verdict_bars([summary.decisions[at][0] for at in order], shares)
        blocks.append(Chart("verdicts", figure, caption))
    rows = [
        (
            shortened(part.subject, 80),
            *(f"{count:,}" for count in (part.total, part.certified, part.refuted, part.undecided)),
            "n/a" if part.sensors_certified is None else f"{part.sensors_certified:,}",
        )
        for part in summary.verdicts[:_DECISIONS_SHOWN]
    ]
    head = ("Decisions", "In all", "Certified", "Refuted", "Undecided", "Certified by sensors alone")
    return Section("Verdicts", [*blocks, Grid(head, rows)])


@page_of.register(CertifySummary)
def _summary_report(summary: CertifySummary, job: CertifyJob | None = None) -> Report:
    return Report(
        kind="Certificate",
        claim=_claim(summary, job),
        tiles=list(_tiles(summary)),
        warnings=list(_warnings(summary)),
        assumptions=list(_assumptions(summary, job)),
        sections=[
            *operating_sections(summary.operating_points),
            _comparison(summary, job),
            _decisions(summary),
        ]
        if summary.rows and summary.verdicts
        else [],
    )


@page_of.register
def _review_report(found: Review) -> Report:
    job = found.job
    page = _summary_report(found, job)
    if job is None:
        return page
    model = job.asked.engine.model
    weakest = cards(job, found)
    if weakest:
        weakest.insert(
            0,
            "Refuted rows come first, then undecided ones, then the certified ones with the least room. "
            "Each is named for its weakest decision. A bar holds every value that the answer can take.",
        )
    atoms = list(model.columns.values())
    marked = [atoms[row.bounds[0].column].variable for row in found.weakest[:_ROWS_MARKED]]
    rules = rules_section(model, marked, "carry the weakest decisions of the weakest rows")
    return replace(page, sections=[*page.sections, Section("The weakest rows", weakest), rules])


def certify(
    reasoner: Reasoner,
    scores: Any,
    threat: Threat,
    *,
    label: str | None = None,
    title: str = "",
    query: Names = None,
    attacked: Names = None,
    budget: int | None = None,
    weight_shift: float = 0.0,
    threshold: Threshold = None,
    verdicts_only: bool = False,
    largest: bool = False,
    work: float = 1.0,
    method: BoundMethod = "auto",
    carry: Names = None,
) -> Report:
    """Certify a table in memory, and make the page for a reviewer.

    Args:
        reasoner: The compiled model.
        scores: A table of scores, or one row. Under `Smoothing` it holds votes, and under `Notes` texts.
        threat: What may happen to the scores.
        label: The column of true classes. By default it is `label`.
        title: What the page is about, for its heading.
        query: Atoms, variables, predicates or formulas. By default, every atom.
        attacked: The sensors or sources that may move. By default, all. State names never move.
        budget: Only the worst this many of them move. A source counts once.
        weight_shift: Each soft rule's weight may also move by this much.
        threshold: An atom is decided true when its marginal is above this: one number, or a dict by name.
            By default it is the model's own threshold, or else 0.5.
        verdicts_only: Leave out the bounds, and stop as soon as each decision is settled.
        largest: Find each row's `row:largest`, a shift or radius at which all of its decisions hold.
        work: Scales the allowance for closing gaps, which counts operations so that results repeat.
        method: "lagrangian" gives that bound alone, in place of the cheapest exact route.
        carry: Columns that are not evidence, whatever they are called.

    Returns:
        The page. For a file, pass `report.of` the result of `Reasoner.stream` with `review=True`.

    Raises:
        DataError: A column is missing or holds an invalid value, or an interval misses its score.
        OptionError: A name is unknown, or an option is out of range or does not suit the threat.
    """
    job = CertifyJob(reasoner, Options.among(locals(), review=True), threat)
    review = cast(Review, job.finished(job.summarise(job.certify(scores))))
    return replace(_review_report(review), subject=title)
