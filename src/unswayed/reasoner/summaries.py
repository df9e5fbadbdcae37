"""What a run found. Summaries are counts, so those of chunks or partitions add up to that of the whole."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.display import Displayed
from unswayed.frames import Words
from unswayed.reasoner.batch import Batch
from unswayed.reasoner.labels import Labels
from unswayed.reasoner.vocabulary import Classes

_MOST_REASONS_KEPT = 20


def share(count: float | None, total: int) -> float | None:
    return count / total if count is not None and total else None


@dataclass(frozen=True)
class Accuracy:
    """Labelled decisions of one kind. The sensors' figures are None where a decision has no sensor.

    A certified decision counts only if it is also right. A row with no answer counts as wrong.
    """

    subject: str
    cases: int
    right: int
    sensors_right: int | None = None
    certified: int | None = None
    sensors_certified: int | None = None
    accuracy: float | None = field(init=False)
    sensors_accuracy: float | None = field(init=False)
    certified_accuracy: float | None = field(init=False)
    sensors_certified_accuracy: float | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "accuracy", share(self.right, self.cases))
        for count, rate in (
            (self.sensors_right, "sensors_accuracy"),
            (self.certified, "certified_accuracy"),
            (self.sensors_certified, "sensors_certified_accuracy"),
        ):
            object.__setattr__(self, rate, share(count, self.cases))

    def __add__(self, other: Self) -> "Accuracy":
        names = [counted.name for counted in fields(self) if counted.init][1:]
        pairs = [(getattr(self, name), getattr(other, name)) for name in names]
        return Accuracy(self.subject, *(None if None in pair else sum(pair) for pair in pairs))  # type: ignore[arg-type]

    @property
    def rules_lose(self) -> bool:
        return self.right < (self.sensors_right or 0) or (self.certified or 0) < (self.sensors_certified or 0)


def merged(accuracies: tuple[Accuracy, ...]) -> tuple[Accuracy, ...]:
    totals: dict[str, Accuracy] = {}
    for part in accuracies:
        totals[part.subject] = totals[part.subject] + part if part.subject in totals else part
    # Classes first, in an order that does not depend on which chunk had the first label.
    order = sorted(totals, key=lambda subject: (subject.startswith(("atoms", "variables")), subject))
    return tuple(totals[subject] for subject in order if totals[subject].cases)


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.2%}"


def aligned(table: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for title, *cells in table:
        yield "  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class Summary(Displayed):
    """Of a run over a table. `str` gives it in words."""

    rows: int = 0
    impossible: int = 0
    reasons: dict[str, int] = field(default_factory=dict)  # the first few kinds, with their rows
    empty_cells: int = 0
    unread_labels: int = 0
    accuracies: tuple[Accuracy, ...] = ()

    def __add__(self, other: "Summary") -> "Summary":
        kinds = list(self.reasons | other.reasons)[:_MOST_REASONS_KEPT]
        return Summary(
            self.rows + other.rows,
            self.impossible + other.impossible,
            {kind: self.reasons.get(kind, 0) + other.reasons.get(kind, 0) for kind in kinds},
            self.empty_cells + other.empty_cells,
            self.unread_labels + other.unread_labels,
            merged(self.accuracies + other.accuracies),
        )

    def row_lines(self) -> Iterator[str]:
        yield f"Answered {counted(self.rows - self.impossible, 'row')}."
        if self.impossible:
            yield f"Left {counted(self.impossible, 'impossible row')} empty; the column row:reason says why."
            for reason, rows in sorted(self.reasons.items(), key=lambda item: -item[1])[:3]:
                yield f"  {counted(rows, 'row')}: {reason.removeprefix('impossible: ')}"
        if self.empty_cells:
            yield f"Took {counted(self.empty_cells, 'empty cell')} for a sensor that says nothing."
        if self.unread_labels:
            yield f"Accuracy leaves out {counted(self.unread_labels, 'label')}: not 0, 1 or a known class."

    def accuracy_lines(self) -> Iterator[str]:
        table = [["", "with rules", "sensors alone"]]
        for part in self.accuracies:
            title = f"Accuracy, {part.subject} ({counted(part.cases, 'label')})"
            table.append([title, percent(part.accuracy), percent(part.sensors_accuracy)])
            if part.certified is not None:
                rates = part.certified_accuracy, part.sensors_certified_accuracy
                table.append(["  certified accuracy", *map(percent, rates)])
        if self.accuracies:
            yield from aligned(table)
        if any(part.rules_lose for part in self.accuracies):
            yield "The sensors do better alone. `unswayed fit` learns how far to trust each sensor and rule."

    def __str__(self) -> str:
        return "\n".join([*self.row_lines(), *self.accuracy_lines()])


def summarise(batch: Batch, reasons: Words | None, labels: Labels, accuracies: list[Accuracy]) -> Summary:
    rows = np.bincount(reasons.codes[reasons.codes >= 0]).tolist() if reasons else []
    return Summary(
        batch.frame.height,
        sum(rows),
        dict(zip(reasons.words if reasons else (), rows, strict=True)),
        int(np.count_nonzero(np.isnan(batch.scores[: len(batch.binding.scored)]))),
        labels.unread,
        merged(tuple(accuracies)),
    )


@dataclass(frozen=True, eq=False)
class Lines:
    """Values of some of a model's columns, such as the marginals or the sensors' own scores."""

    values: Floats
    line_of: dict[int, int]

    @staticmethod
    def of(values: Floats, columns: Ints) -> "Lines":
        return Lines(values, {column: line for line, column in enumerate(columns.tolist())})

    def has(self, *columns: int) -> bool:
        return all(column in self.line_of for column in columns)

    def __getitem__(self, column: int) -> Floats:
        return np.asarray(self.values[self.line_of[column]])

    def atom_is_right(self, column: int, truth: Ints, threshold: float) -> Bools:
        return np.asarray(
            np.where(truth == 1, self[column] > threshold, (truth == 0) & (self[column] <= threshold))
        )

    def of_classes(self, classes: Classes) -> Floats:
        return np.asarray(self.values[[self.line_of[column] for column in classes.columns]])

    def class_is_right(self, classes: Classes, truth: Ints) -> Bools:
        values = np.nan_to_num(self.of_classes(classes), nan=-1.0)
        return np.asarray((values.argmax(axis=0) == truth) & (values.max(axis=0) >= 0))


def subject_of(classes: Classes | None, has_sensors: bool) -> str:
    kind = "atoms" if classes is None else classes.name if classes.is_group else "variables"
    return kind if has_sensors else f"{kind} with no sensor"


def count(cases: Bools) -> int:
    return int(np.count_nonzero(cases))


def accuracies(labels: Labels, marginals: Lines, sensors: Lines, threshold: float = 0.5) -> list[Accuracy]:
    found = []
    for column, truth in labels.atoms.items():
        own = count(sensors.atom_is_right(column, truth, threshold)) if sensors.has(column) else None
        right = count(marginals.atom_is_right(column, truth, threshold))
        found.append(Accuracy(subject_of(None, own is not None), count(truth >= 0), right, own))
    for classes, truth in labels.classes.items():
        own = count(sensors.class_is_right(classes, truth)) if sensors.has(*classes.columns) else None
        found.append(
            Accuracy(
                subject_of(classes, own is not None),
                count(truth >= 0),
                count(marginals.class_is_right(classes, truth)),
                own,
            )
        )
    return found
