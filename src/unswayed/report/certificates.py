"""The page for a run of `certify`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from unswayed.certify import LogitShift, Smoothing, Threat, Verdict
from unswayed.jobs.certify_summary import CertifySummary, Curve
from unswayed.jobs.certifying import CertifyJob
from unswayed.jobs.summaries import counted, share
from unswayed.reasoner import Reasoner
from unswayed.reasoner.core import CertifyOptions
from unswayed.report import plots
from unswayed.report.canvas import BLUE, GREY
from unswayed.report.cases import against_notes, cards
from unswayed.report.page import Block, Chart, Grid, Report, Section, Tile
from unswayed.report.review import Review, review
from unswayed.report.rules import rules_section
from unswayed.report.wording import percent, shortened
from unswayed.threats.exposure import Intervals

_SUBJECTS_SHOWN, _DECISIONS_SHOWN, _ROWS_MARKED = 4, 12, 4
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
    smoothing = job.threat if job and isinstance(job.threat, Smoothing) else None
    threat = re.sub(r" \(sigma [^)]*\)", "", summary.threat) if smoothing else summary.threat
    when = f"when {threat}" if len(threat) <= _LONGEST_THREAT_IN_A_CLAIM else "under the threat below"
    if not summary.rows_certified:
        return f"Of {counted(summary.rows, 'row')}, none is certified on every decision {when}."
    rows = f"{summary.rows_certified:,} of {counted(summary.rows, 'row')}"
    claim = f"On {rows} ({percent(summary.certified_share)}), every decision holds {when}."
    return claim + (
        f" A row's certificate fails with probability at most {smoothing.alpha:g}." if smoothing else ""
    )


def _tiles(summary: CertifySummary) -> Iterator[Tile]:
    if not summary.rows:
        return
    yield Tile(percent(summary.certified_share), "of rows certified", "on every decision")
    for part in summary.accuracies[:1]:
        alone = part.sensors_certified_accuracy
        beside = "" if alone is None else f"sensors alone: {percent(alone)}"
        yield Tile(
            percent(part.certified_accuracy), f"certified accuracy, {shortened(part.subject, 40)}", beside
        )
    total = sum(part.total for part in summary.verdicts)
    refuted, undecided = (
        sum(getattr(p, name) for p in summary.verdicts) for name in ("refuted", "undecided")
    )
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


def _assumptions(summary: CertifySummary, job: CertifyJob | None) -> Iterator[tuple[str, str]]:
    threat = shortened(summary.threat, 600)
    if job is None:
        scope = "Nothing is claimed about any other change."
    elif against_notes(job):
        scope = (
            "Every text sensor reads that same note. Two notes at once, or other wording, are not covered."
        )
    elif isinstance(job.threat, Smoothing):
        scope = "Other changes to the input, such as a rotation, count only by their L2 size."
    else:
        scope = "All may move at once. " if job.budget is None else ""
        scope += "The proof is about the scores: it assumes that no real attack moves them further."
    yield "The threat", f"{threat[:1].upper()}{threat[1:]}. {scope}"
    if job and isinstance(job.threat, Smoothing):
        yield "Chance of error", chance_in_words(job.threat.alpha, summary.rows)
    threshold = f"{job.threshold:g}" if job else "the threshold"
    asked = (
        f" Only these were asked about: {shortened(', '.join(job.query), 300)}." if job and job.query else ""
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
    yield (
        "Refuted",
        "A real note was found that changes the decision."
        if job and against_notes(job)
        else "Scores within the threat were found that change the decision. No real input need produce them.",
    )
    if columns := [shortened(line, _LONGEST_LIST) for line in summary.column_lines()]:
        yield "The columns", " ".join(columns)
    tightness = summary.tightness() or "The results hold no intervals."
    yield "The bounds", f"{tightness} The rules are taken as given. Route: {summary.route}."


def _curve(curve: Curve, rows: int, job: CertifyJob | None) -> Chart:
    total = curve.labelled or rows
    counts = (
        (curve.right, curve.sensors_right) if curve.labelled else (curve.certified, curve.sensors_certified)
    )
    ours, theirs = ([share(count, total) for count in line] for line in counts)
    threat = job.threat if job and isinstance(job.threat, Threat) else None
    across = {Smoothing: "L2 radius", LogitShift: "shift in log-odds"}.get(type(threat), "size of the threat")  # type: ignore[arg-type]
    series = [plots.Series("with rules", BLUE, ours), plots.Series("sensors alone", GREY, theirs)]
    up = "rows right and certified" if curve.labelled else "rows certified"
    figure = plots.curves(curve.sizes, series, across, up, claimed=threat.size if threat else None)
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
        blocks.append(_curve(summary.curve, summary.rows, job))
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


def summary_report(summary: CertifySummary, job: CertifyJob | None = None) -> Report:
    return Report(
        kind="Certificate",
        claim=_claim(summary, job),
        tiles=list(_tiles(summary)),
        warnings=list(_warnings(summary)),
        assumptions=list(_assumptions(summary, job)),
        sections=[_comparison(summary, job), _decisions(summary)]
        if summary.rows and summary.verdicts
        else [],
    )


def review_report(job: CertifyJob, found: Review, subject: str = "") -> Report:
    page, model = summary_report(found, job), job.asked.engine.model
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
    return replace(
        page, subject=subject, sections=[*page.sections, Section("The weakest rows", weakest), rules]
    )


def certify(
    reasoner: Reasoner,
    scores: Any,
    threat: Threat | Intervals,
    *,
    label: str | None = None,
    title: str = "",
    **options: Unpack[CertifyOptions],
) -> Report:
    """The page of `unswayed certify --report`, in memory. Options are as for `Reasoner.evaluate`."""
    job = reasoner._certify_job(threat, options, label=label)
    return review_report(job, review(job.certify(scores)), title)
