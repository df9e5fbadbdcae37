"""What a run of `certify` found. Like every summary, it adds up over chunks."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, Context
from typing import Self

from unswayed.jobs.operating_points import operating_lines
from unswayed.jobs.summaries import Summary, added
from unswayed.names import listing
from unswayed.wording import aligned, counted, percent, share

_MOST_SUBJECTS_SHOWN = 8


@dataclass(frozen=True)
class Verdicts:
    """The decisions of one kind. Those of impossible rows, and abstentions, are undecided."""

    subject: str
    certified: int
    refuted: int
    undecided: int
    sensors_certified: int | None  # None if these decisions have no sensors of their own

    @property
    def total(self) -> int:
        return self.certified + self.refuted + self.undecided

    def __add__(self, other: Self) -> Self:
        return added(self, other, keep="subject")


@dataclass(frozen=True)
class CertifiedCurve:
    """For each shift or radius, the rows on which every queried decision is certified.

    `right` counts those whose labels all agree as well, out of `labelled`. The sensors' figures are empty
    unless every decision has sensors of its own.
    """

    sizes: tuple[float, ...]
    certified: tuple[int, ...]
    labelled: int
    right: tuple[int, ...]
    sensors_certified: tuple[int, ...] = ()
    sensors_right: tuple[int, ...] = ()

    def __add__(self, other: Self) -> Self:
        return added(self, other, keep="sizes")


@dataclass(frozen=True, kw_only=True)
class CertifySummary(Summary):
    """The summary of a run under a threat. It has the attributes of `Summary` too.

    Attributes:
        threat: The threat, in words.
        route: The algorithm that gave the certificates.
        verdicts: The counts of verdicts, for each kind of decision.
        rows_certified: The rows on which every queried decision is certified.
        certified_share: Their share of all rows, or None if there are no rows.
        bounds: The number of intervals.
        exact_bounds: How many of them have no gap.
        largest_gap: The largest gap.
        largest_error: For a model too wide for exact inference, the most that a marginal can be off by.
        from_votes: Whether a bound is exact only for the intervals that the votes give.
        abstention: Why the votes are too few, if they are.
        votes_needed: The votes that would be enough.
        curve: With `largest`, the rows that are certified at each size of the threat.
        outages_not_covered: Under a takeover, the columns for which the bounds may fail if the sensor is
            down instead. It is None under any other threat, which promises nothing about outages.
    """

    threat: str
    route: str
    verdicts: tuple[Verdicts, ...]
    rows_certified: int
    bounds: int
    exact_bounds: int
    largest_gap: float
    largest_error: float | None = None
    from_votes: bool = False
    abstention: str | None = None
    votes_needed: int | None = None
    curve: CertifiedCurve | None = None
    outages_not_covered: tuple[str, ...] | None = None
    certified_share: float | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "certified_share", share(self.rows_certified, self.rows))

    def __add__(self, other: Self) -> Self:
        return replace(
            super().__add__(other),
            verdicts=tuple(map(operator.add, self.verdicts, other.verdicts)),
            rows_certified=self.rows_certified + other.rows_certified,
            bounds=self.bounds + other.bounds,
            exact_bounds=self.exact_bounds + other.exact_bounds,
            largest_gap=max(self.largest_gap, other.largest_gap),
            largest_error=None
            if self.largest_error is None
            else max(self.largest_error, other.largest_error or 0.0),
            curve=self.curve + other.curve if self.curve and other.curve else None,
        )

    def _verdict_lines(self) -> Iterator[str]:
        table = [["", "certified", "refuted", "undecided", "sensors alone"]]
        for part in self.verdicts[:_MOST_SUBJECTS_SHOWN]:
            counts = part.certified, part.refuted, part.undecided, part.sensors_certified
            title = f"Decisions, {part.subject} ({part.total:,})"
            table.append([title, *(percent(share(count, part.total)) for count in counts)])
        yield from aligned(table)
        rows = counted(self.rows_certified, "row")
        yield f"Every decision is certified on {rows} ({percent(self.certified_share)})."

    def _curve_lines(self, curve: CertifiedCurve) -> Iterator[str]:
        title, total = (
            ("Certified accuracy", curve.labelled) if curve.labelled else ("Rows certified", self.rows)
        )
        ours = curve.right if curve.labelled else curve.certified
        sensors = curve.sensors_right if curve.labelled else curve.sensors_certified
        table = [[f"{title} at", *(f"{size:.3g}" for size in curve.sizes[::4])]]
        for name, counts in (("  with rules", ours), ("  sensors alone", sensors)):
            if counts:
                table.append([name, *(percent(share(count, total)) for count in counts[::4])])
        yield from aligned(table)

    def tightness(self) -> str:
        """How far the bounds may lie beyond the truth, in words; nothing if there are no bounds."""
        if not self.bounds:
            return ""
        exact = "exact for the intervals that the votes give" if self.from_votes else "exact"
        if self.exact_bounds == self.bounds:
            return f"Every bound is {exact}."
        gap = Context(prec=2, rounding=ROUND_CEILING).create_decimal(repr(self.largest_gap))
        return (
            f"{self.exact_bounds:,} of {self.bounds:,} intervals are {exact}. The others hold too, "
            f"and the largest gap is {float(gap):g}."
        )

    def outage_cover(self) -> str:
        """That a takeover covers outages too, in words; nothing if it does not."""
        covered = self.outages_not_covered == ()
        return "A sensor that may be taken over may also be down instead." if covered else ""

    def caution_lines(self) -> Iterator[str]:
        yield from super().caution_lines()
        if self.largest_error is not None:
            error = Context(prec=2, rounding=ROUND_CEILING).create_decimal(repr(self.largest_error))
            yield (
                "The model is too wide for exact inference. Bounds and verdicts are proved, but each "
                f"marginal is known only to within its :error column, which is at most {float(error):g}."
            )
        if self.outages_not_covered:
            yield (
                f"The takeover does not cover an outage of {listing(self.outages_not_covered)}, since no "
                "score counts as an empty cell does. A sensor's `trust` line can give it an `empty=`."
            )
        if self.empty_cells:
            yield "No attack moves an empty cell. A decision on empty cells alone is never certified."

    def __str__(self) -> str:
        route = f"Route: {self.route}. {self.tightness()}".rstrip()
        if self.exact_bounds < self.bounds and self.route.endswith("branching"):  # no other takes more work
            route += " More `work` may narrow it."
        lines = [*self.row_lines(), f"Threat: {self.threat}. {self.outage_cover()}".rstrip(), route]
        lines += [*filter(None, [self.abstention]), *self._verdict_lines(), *self.accuracy_lines()]
        lines += self._curve_lines(self.curve) if self.curve else ()
        return "\n".join([*lines, *operating_lines(self.operating_points)])
