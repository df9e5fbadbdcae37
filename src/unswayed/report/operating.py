"""Recall and false positives on a page, and the page for a run of `infer` with labels."""

from collections.abc import Iterator, Sequence

from unswayed.jobs.operating_points import OperatingPoint, rates_table
from unswayed.jobs.summaries import Summary
from unswayed.reasoner.estimating import EstimateSummary
from unswayed.report import plots
from unswayed.report.page import Block, Chart, Grid, Report, Section, Tile, page_of
from unswayed.wording import counted, floored_percent, percent, shortened

_LONGEST_NAME = 40
_LONGEST_LIST = 800
_OF_INTERVALS = (
    "Each interval, in percent, covers the rate among all such rows with 95% confidence, if these rows were "
    "drawn at random and the model was not fitted to them. A row with no answer counts as wrong."
)
_OF_CERTIFIED = (
    "The certified figures are the worst case: every decision that is not certified counts as wrong."
)
_OF_BASELINES = (
    "Stacking is logistic regression on the sensors, and each row's score comes from a fit to the other four "
    "fifths. The thresholds, the best sensor and each baseline's variant are chosen on these same rows."
)


def operating_tiles(points: Sequence[OperatingPoint]) -> Iterator[Tile]:
    """The figures that lead a page about one decision."""
    if len(points) != 1:
        return
    point = points[0]
    atom = shortened(point.atom, _LONGEST_NAME)
    # The common answer is the one baseline that is not held to the rules' false positives.
    recalls = [(one.certified_recall or one.recall).value or 0.0 for one in point.baselines[1:]]
    beside = f"best baseline: {floored_percent(max(recalls))}" if recalls else ""
    name = "certified recall" if point.certified else "recall"
    yield Tile(floored_percent((point.certified or point.plain).recall.value), f"{name}, {atom}", beside)
    yield Tile(percent(point.plain.false_positive_rate.value), "false positives", "on untouched rows")


def operating_sections(points: Sequence[OperatingPoint]) -> Iterator[Section]:
    if not points:
        return
    head, *rows = rates_table(points)
    notes = f"{_OF_CERTIFIED} {_OF_INTERVALS}" if points[0].certified else _OF_INTERVALS
    blocks: list[Block] = [Grid([title.capitalize() for title in head], rows), notes]
    for point in points:
        if not point.compared:
            continue
        head, *rows = point.comparison()
        figure = plots.recall_curves(
            shortened(point.atom, _LONGEST_NAME),
            point.curves,
            point.compared.false_positive_rate.value or 0.0,
        )
        blocks += [
            f"{point.comparison_heading()}. {_OF_BASELINES}",
            Grid([title.capitalize() for title in head], rows),
            Chart(f"recall of {point.atom}", figure, "Each curve is traced by moving the threshold."),
        ]
    yield Section("Recall and false positives", blocks)


def _claim(summary: Summary) -> str:
    if len(summary.operating_points) > 1:
        atoms = counted(len(summary.operating_points), "atom")
        return f"These are the decisions on {atoms} in {counted(summary.rows, 'row')}, against their labels."
    point = summary.operating_points[0]
    counts = point.plain
    return (
        f"{shortened(point.atom, _LONGEST_NAME)} is flagged on {counts.true_positives:,} of "
        f"{counted(counts.positives, 'positive')}, and on {counts.false_positives:,} of "
        f"{counted(counts.negatives, 'negative')}."
    )


@page_of.register
def _inference_report(summary: Summary) -> Report | None:
    if not summary.operating_points:
        return None
    warnings = [shortened(line, _LONGEST_LIST) for line in summary.caution_lines()]
    if summary.impossible:
        warnings.append(f"{counted(summary.impossible, 'row')} had no answer.")
    if isinstance(summary, EstimateSummary):
        warnings.extend(summary.estimate_lines())
    return Report(
        kind="Evaluation",
        claim=_claim(summary),
        tiles=list(operating_tiles(summary.operating_points)),
        warnings=warnings,
        assumptions=[
            ("No threat", "The scores are taken as they stand. Nothing on this page is a certificate."),
            ("The columns", " ".join(shortened(line, _LONGEST_LIST) for line in summary.column_lines())),
        ],
        sections=list(operating_sections(summary.operating_points)),
    )
