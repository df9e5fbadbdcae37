"""The charts. Each takes plain numbers and gives a figure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from unswayed.jobs.operating_points import RecallCurve
from unswayed.report.canvas import (
    BLUE,
    GREY,
    INK,
    MUTED,
    ORANGE,
    VERDICT_COLOURS,
    Plot,
    legend_above,
    name_rows,
    new_plot,
    quiet,
    write,
)
from unswayed.wording import floored_percent, interval


@dataclass(frozen=True)
class Series:
    """None stands for a value that does not exist."""

    name: str
    colour: str
    values: Sequence[float | None]


@dataclass(frozen=True)
class Span:
    """A probability and its bounds. `score` is its own sensor's, and `reached` is a witness's value."""

    name: str
    value: float
    lower: float
    upper: float
    verdict: str
    score: float | None = None
    reached: float | None = None


def _share_axis(axes: Axes, end: float) -> None:
    axes.set(xlim=(0, end), xticks=np.linspace(0, 1, 5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def bars(description: str, names: Sequence[str], series: Sequence[Series]) -> Plot:
    """Shares, side by side for each name."""
    series = [one for one in series if any(value is not None for value in one.values)]
    plot = new_plot(description, 0.65 + len(names) * (0.2 + 0.21 * len(series)))
    axes = quiet(plot.subplots())
    step = 0.72 / len(series)
    for index, one in enumerate(series):
        offset = (index - (len(series) - 1) / 2) * step
        known = {row + offset: value for row, value in enumerate(one.values) if value is not None}
        axes.barh(list(known), list(known.values()), 0.88 * step, color=one.colour, label=one.name)
        for y, value in known.items():
            write(axes, value + 0.008, y, floored_percent(value), fontsize=9)
    name_rows(axes, names)
    _share_axis(axes, 1.08)
    legend_above(axes)
    return plot


def verdict_bars(names: Sequence[str], shares: Mapping[str, Sequence[float]]) -> Plot:
    plot = new_plot("Each decision's share of rows with each verdict", 0.7 + 0.29 * len(names))
    axes = quiet(plot.subplots())
    left = np.zeros(len(names))
    for verdict, values in shares.items():
        axes.barh(range(len(names)), values, 0.7, left, color=VERDICT_COLOURS[verdict], label=verdict)
        for y, value in enumerate(values):
            if value >= 0.09:
                colour = INK if VERDICT_COLOURS[verdict] == GREY else "white"
                write(
                    axes,
                    left[y] + value / 2,
                    y,
                    floored_percent(value),
                    ha="center",
                    color=colour,
                    fontsize=8.5,
                )
        left = left + values
    name_rows(axes, names)
    _share_axis(axes, 1.02)
    legend_above(axes)
    return plot


def draw_curves(axes: Axes, sizes: Sequence[float], series: Sequence[Series], across: str, up: str) -> None:
    """Steps that drop at once: between two sizes, only the larger one's share is known to hold."""
    quiet(axes, grid="y")
    for one in series:
        if values := [value or 0.0 for value in one.values]:
            axes.step(sizes, values, where="pre", color=one.colour, linewidth=2, label=one.name)
            axes.fill_between(sizes, values, step="pre", color=one.colour, alpha=0.09, linewidth=0)
    axes.set(ylim=(-0.01, 1.02), xlim=(0, max(sizes) or 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(across, fontsize=9, color=MUTED)
    axes.set_ylabel(up, fontsize=9, color=MUTED)
    legend_above(axes)


def curves(
    sizes: Sequence[float], series: Sequence[Series], across: str, up: str, *, claimed: float | None = None
) -> Plot:
    plot = new_plot(f"{up} against {across}", 3.2)
    axes = plot.subplots()
    if claimed:
        axes.axvline(claimed, color=INK, linewidth=0.9, linestyle=":", label="this report's threat")
    draw_curves(axes, sizes, series, across, up)
    return plot


def recall_curves(atom: str, curves: Sequence[RecallCurve], operating_rate: float) -> Plot:
    """Steps that rise late: between two limits, only the lower one's recall is known to be reached."""
    plot = new_plot(f"Recall of {atom} against the false-positive rate", 3.6)
    axes = quiet(plot.subplots(), grid="y")
    for curve, colour in zip(curves, (BLUE, ORANGE), strict=False):
        rates = curve.false_positive_rates
        axes.step(rates, curve.recall, where="post", color=colour, lw=2, label=curve.name)
        if curve.certified_recall:
            axes.step(rates, curve.certified_recall, "--", where="post", color=colour, label="certified")
    axes.axvline(operating_rate, color=INK, linewidth=0.9, linestyle=":", label="the threshold")
    axes.set(xlim=(-0.005, 1), ylim=(-0.01, 1.02))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("false positives on untouched rows", fontsize=9, color=MUTED)
    axes.set_ylabel("recall", fontsize=9, color=MUTED)
    legend_above(axes)
    return plot


def draw_spans(axes: Axes, spans: Sequence[Span], threshold: float | None) -> None:
    quiet(axes)
    marks: dict[str, Line2D] = {}
    for y, span in enumerate(spans):
        colour = VERDICT_COLOURS[span.verdict]
        axes.plot([span.lower, span.upper], [y, y], color=colour, alpha=0.45, lw=9, solid_capstyle="butt")
        marks[span.verdict] = Line2D([], [], color=colour, alpha=0.45, lw=7, label=span.verdict)
        write(axes, 1.03, y, interval(span.lower, span.upper), color=MUTED, fontsize=9)
    for label, marker, fill, values in (
        ("sensor", "o", "white", [span.score for span in spans]),
        ("answer", "o", INK, [span.value for span in spans]),
        ("witness", "x", INK, [span.reached for span in spans]),
    ):
        if known := {y: value for y, value in enumerate(values) if value is not None}:
            (marks[label],) = axes.plot(
                list(known.values()), list(known), marker, ms=5.5, mfc=fill, mec=INK, mew=1.1, label=label
            )
    if threshold is not None:
        axes.axvline(threshold, color=INK, linewidth=0.9, linestyle=":")
    axes.set(xlim=(-0.015, 1.015), xticks=np.linspace(0, 1, 5))
    name_rows(axes, [span.name for span in spans])
    legend_above(axes, list(marks.values()))


def intervals(spans: Sequence[Span], threshold: float | None) -> Plot:
    plot = new_plot("Guaranteed intervals around the answers", 0.75 + 0.3 * len(spans))
    draw_spans(plot.subplots(), spans, threshold)
    return plot


def relearning(
    steps: Sequence[int], paths: Mapping[str, Sequence[float]], worst: str, floor: float | None
) -> Plot:
    """`floor` is where the model stood before its repair."""
    plot = new_plot("The overall score during later training", 3.3)
    axes = quiet(plot.subplots(), grid="y")
    positions = range(len(steps))
    others = [path for name, path in paths.items() if name != worst]
    for index, path in enumerate(others):
        axes.plot(positions, path, color=GREY, lw=1.1, label=None if index else f"other runs ({len(others)})")
    axes.plot(positions, paths[worst], "o-", color=BLUE, lw=2.2, ms=4.5, label=f"worst run: {worst}")
    if floor is not None:
        axes.axhline(floor, color=ORANGE, linewidth=1.4, linestyle="--", label="before the repair")
    lowest = min(min(map(min, paths.values())), 1 if floor is None else floor)
    axes.set_xticks(positions, map(str, steps))
    axes.set_ylim(max(min(lowest - 0.08, 0.5), -0.02), 1.02)
    axes.set_xlabel("updates toward the model that had the shortcut", fontsize=9, color=MUTED)
    axes.set_ylabel("overall score (higher is better)", fontsize=9, color=MUTED)
    legend_above(axes)
    return plot
