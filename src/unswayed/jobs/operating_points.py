"""How a yes-or-no decision does against its labels, and how the baselines do at the same false positives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.jobs.rates import Confusion, Rate, threshold_allowing
from unswayed.wording import aligned, counted, shortened

if TYPE_CHECKING:
    from unswayed.jobs.baselines import Ranked
    from unswayed.jobs.labelled_rows import LabelledRows

WITH_RULES = "with rules"
MOST_ATOMS_COMPARED = 3
MOST_ATOMS_SHOWN = 12
_LONGEST_NAME = 40
_CURVE_RATES = np.linspace(0, 1, 41) ** 2  # closest at few false positives, where users operate


@dataclass(frozen=True)
class Contender:
    """The rules or a baseline, on the rows that are compared. With no threat, nothing is certified.

    Attributes:
        name: What it is, such as "stacking on scores".
        recall: The share of the positives that it flags.
        false_positive_rate: The share of the negatives that it flags.
        precision: The share of its flags that are right. It is None for a sample, which favours rare labels.
        certified_recall: The share of the positives that it flags under every attack.
        certified_false_positive_rate: The share of the negatives that it may flag under some attack.
    """

    name: str
    recall: Rate
    false_positive_rate: Rate
    precision: Rate | None
    certified_recall: Rate | None
    certified_false_positive_rate: Rate | None


@dataclass(frozen=True)
class RecallCurve:
    """Recall as the threshold moves, at each limit on the false-positive rate of untouched rows."""

    name: str
    false_positive_rates: tuple[float, ...]
    recall: tuple[float, ...]
    certified_recall: tuple[float, ...] | None


@dataclass(frozen=True)
class OperatingPoint:
    """One atom's decisions against its labels. A row with no answer counts as wrong.

    The counts add up over tables. The baselines and curves belong to one run, and a sum has none.

    Attributes:
        atom: The atom's name.
        threshold: It is flagged when its marginal is above this.
        plain: The decisions as they were made.
        certified: Their worst case under the threat, in which each one that is not certified is wrong.
        compared: The rules, on the rows that are compared: up to 2,000 positives and 2,000 negatives.
        baselines: The common answer, and then those that are held to the rules' false positives.
        curves: Those of the rules and of stacking, on those rows.
    """

    atom: str
    threshold: float
    plain: Confusion
    certified: Confusion | None = None
    compared: Contender | None = field(default=None, compare=False)
    baselines: tuple[Contender, ...] = field(default=(), compare=False)
    curves: tuple[RecallCurve, ...] = field(default=(), compare=False, repr=False)
    _rows: "LabelledRows | None" = field(default=None, compare=False, repr=False)

    def __add__(self, other: Self) -> "OperatingPoint":
        return OperatingPoint(
            self.atom,
            self.threshold,
            self.plain + other.plain,
            self.certified + other.certified if self.certified and other.certified else None,
            _rows=self._rows + other._rows if self._rows and other._rows else None,
        )

    def with_baselines(self) -> "OperatingPoint":
        """Fit the baselines to the sampled rows, once all chunks are added up, and let go of the rows."""
        from unswayed.jobs.baselines import FOLDS, baseline_families

        rows = self._rows
        if rows is None or min(self.plain.positives, self.plain.negatives) < FOLDS:
            return replace(self, _rows=None)
        rules = self._contender(WITH_RULES, rows.truth, rows.flagged, rows.worst)
        common = np.full(len(rows.truth), self.plain.positives > self.plain.negatives)
        baselines = [self._contender("the common answer", rows.truth, common, common)]
        for family in baseline_families(rows.region, rows.truth, rows.sensors):
            variants = [(self._matched(ranked, rows.truth, rules), ranked) for ranked in family]
            best, ranked = max(variants, key=lambda variant: _merit(variant[0]))
            baselines.append(best)
        curves = (
            _curve(WITH_RULES, rows.truth, rows.marginals, rows.lower),
            _curve(ranked.name, rows.truth, ranked.scores, ranked.lower if self.certified else None),
        )
        return replace(self, compared=rules, baselines=tuple(baselines), curves=curves, _rows=None)

    def _contender(self, name: str, truth: Ints, flagged: Bools, worst: Bools) -> Contender:
        plain = Confusion.of(truth, flagged)
        is_whole = len(truth) == self.plain.positives + self.plain.negatives
        certified = Confusion.of(truth, worst) if self.certified else None
        return Contender(
            name,
            plain.recall,
            plain.false_positive_rate,
            plain.precision if is_whole else None,
            certified.recall if certified else None,
            certified.false_positive_rate if certified else None,
        )

    def _matched(self, ranked: "Ranked", truth: Ints, rules: Contender) -> Contender:
        threshold = threshold_allowing(ranked.scores[truth == 0], rules.false_positive_rate.hits)
        worst = np.where(truth == 1, ranked.lower, ranked.upper) > threshold
        return self._contender(ranked.name, truth, ranked.scores > threshold, worst)

    def heading(self) -> str:
        """The decision and its labels, in words."""
        positives = counted(self.plain.positives, "positive")
        negatives = counted(self.plain.negatives, "negative")
        return f"{shortened(self.atom, _LONGEST_NAME)} above {self.threshold:g} ({positives}, {negatives})"

    def comparison_heading(self) -> str:
        """What the baselines were measured on, in words."""
        rows = "these rows"
        if self.compared and self.compared.precision is None:
            count = self.compared.recall.of + self.compared.false_positive_rate.of
            rows = f"a sample of {count:,} of these rows"
        atom = shortened(self.atom, _LONGEST_NAME)
        return f"Baselines for {atom}, tuned on {rows} to no more false positives than the rules"

    def comparison(self) -> list[list[str]]:
        """The rules beside the baselines, as a table with a header. It has no rows if there are none."""
        if self.compared is None:
            return []
        table = [["", "certified recall", "recall", "false positives"]]
        for one in (self.compared, *self.baselines):
            rates = (one.certified_recall, one.recall, one.false_positive_rate)
            table.append([shortened(one.name, _LONGEST_NAME), *map(str, rates)])
        return table if self.certified else [[row[0], *row[2:]] for row in table]


def _merit(contender: Contender) -> tuple[int, int]:
    return (contender.certified_recall or contender.recall).hits, contender.recall.hits


def _curve(name: str, truth: Ints, scores: Floats, lower: Floats | None) -> RecallCurve:
    negatives = scores[truth == 0]
    thresholds = [threshold_allowing(negatives, int(rate * len(negatives))) for rate in _CURVE_RATES]

    def recalls(values: Floats) -> tuple[float, ...]:
        return tuple(float(np.mean(values[truth == 1] > threshold)) for threshold in thresholds)

    certified = None if lower is None else recalls(lower)
    return RecallCurve(name, tuple(_CURVE_RATES.tolist()), recalls(scores), certified)


def merged_points(points: Sequence[OperatingPoint]) -> tuple[OperatingPoint, ...]:
    totals: dict[str, OperatingPoint] = {}
    for point in points:
        totals[point.atom] = totals[point.atom] + point if point.atom in totals else point
    return tuple(totals.values())


def rates_table(points: Sequence[OperatingPoint]) -> list[list[str]]:
    """With a header, and a line for each atom's plain figures and for its certified ones."""
    table = [["With 95% intervals", "recall", "false positives", "precision"]]
    for point in points[:MOST_ATOMS_SHOWN]:
        for title, counts in ((point.heading(), point.plain), ("  certified", point.certified)):
            if counts:
                table.append(
                    [title, *map(str, (counts.recall, counts.false_positive_rate, counts.precision))]
                )
    return table


def operating_lines(points: Sequence[OperatingPoint]) -> Iterator[str]:
    if points:
        yield from aligned(rates_table(points))
    if len(points) > MOST_ATOMS_COMPARED:
        yield f"Of these {len(points)} atoms, query up to {MOST_ATOMS_COMPARED} to see baselines beside them."
    for point in points:
        if table := point.comparison():
            yield f"{point.comparison_heading()}:"
            yield from (f"  {line}" for line in aligned(table))
