"""Sets of classes that hold the true one at a stated rate, even under attack."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.binding.batch import Batch
from unswayed.binding.labels import LabelReader
from unswayed.binding.vocabulary import Classes
from unswayed.certify import Request, Shift, Smoothing, Threat
from unswayed.checks import real_number
from unswayed.errors import DataError, OptionError
from unswayed.frames import Numbers
from unswayed.jobs.certifying import CertifyJob
from unswayed.jobs.result_columns import impossible_rows
from unswayed.names import listing
from unswayed.reasoner import Reasoner
from unswayed.reasoner.core import Names, as_names
from unswayed.threats.exposure import Intervals, check_votes


@dataclass(frozen=True)
class Coverage:
    """Of the labelled rows: the share whose set holds the true class, and the mean size of a set."""

    rows: int
    coverage: float
    size: float


@dataclass(frozen=True, eq=False)
class ConformalSets:
    """A class is in a row's set when its marginal reaches its threshold. Picklable.

    A set may be empty. A row that breaks a hard rule gets every class, since an attack may have caused that.
    """

    reasoner: Reasoner
    classes: Classes
    thresholds: Floats  # one for each class
    alpha: float
    label: str | None
    smoothing: Smoothing | None  # if so, tables hold votes

    def predict(self, scores: Any, *, carry: Names = None) -> Any:
        """A column of 0 and 1 for each class, such as `dog:in_set`, in the kind of table that came in."""
        batch = self._read(scores, carry)
        names = tuple(f"{self.reasoner.columns[column]}:in_set" for column in self.classes.columns)
        return batch.with_results([Numbers(names, self._members(batch).view(np.int8), None)])

    def evaluate(self, scores: Any, *, carry: Names = None) -> Coverage:
        """How the sets do on labelled rows."""
        batch = self._read(scores, carry)
        names = tuple(self.reasoner.columns[column] for column in self.classes.columns)
        _, truth = _labelled_classes(self.reasoner, batch, names, self.label)
        rows, members = np.flatnonzero(truth >= 0), self._members(batch)
        return Coverage(
            len(rows), float(members[truth[rows], rows].mean()), float(members[:, rows].sum() / len(rows))
        )

    def _read(self, scores: Any, carry: Names) -> Batch:
        carried = (*as_names(carry), *as_names(self.label))
        return self.reasoner.read(scores, carry=carried, counts=self.smoothing is not None)

    def _members(self, batch: Batch) -> Bools:
        reasoner, columns = self.reasoner, np.array(self.classes.columns)
        if self.smoothing is None:
            highest, status, _ = reasoner.engine.observing(batch.facts).run(
                batch.scores, batch.given, columns, threads=reasoner.threads
            )
            impossible_rows(batch, status)
            highest = highest * (1 + reasoner.engine.rounding)
        else:  # votes only estimate the smoothed scores, so take the most that the marginal can be
            check_votes(batch, self.smoothing.votes)
            request = Request(query=columns, evidence=batch.facts, threads=reasoner.threads)
            highest = reasoner.certifier().certify(batch.scores, batch.given, self.smoothing, request).upper
        return ~(highest < self.thresholds[:, None])


def conformal_sets(
    reasoner: Reasoner,
    scores: Any,
    threat: Threat | Intervals | None = None,
    *,
    alpha: float = 0.1,
    label: str | None = None,
    query: Names = None,
    attacked: Names = None,
    budget: int | None = None,
    per_class: bool = False,
    carry: Names = None,
) -> ConformalSets:
    """Calibrate sets that hold the true class with probability at least 1 - `alpha` under the threat.

    `scores` are clean labelled rows that neither the sensors nor the rules were fitted on, and that are
    exchangeable with the rows to come before any attack. Each is scored by the least that the threat can make
    of its true class's marginal. An attacked row scores no less than its own clean row would, so the usual
    quantile covers it. The rate is over calibration and test rows together; with `per_class`, in each class.

    Under `Smoothing` the votes of a calibration row and of a new row may each mislead, so twice the threat's
    alpha is taken out of this one.
    """
    real_number(alpha, "alpha")
    threat = Shift(0.0) if threat is None else threat
    smoothing = replace(threat, radius=0.0) if isinstance(threat, Smoothing) else None
    spent = 2 * smoothing.alpha if smoothing else 0.0
    if not spent < alpha < 1:
        why = ", twice the smoothing's own alpha," if smoothing else ""
        raise OptionError(f"Alpha lies strictly between {spent:g}{why} and 1, but {alpha} was given.")
    batch = reasoner.read(scores, carry=(*as_names(carry), *as_names(label)), counts=smoothing is not None)
    classes, truth = _labelled_classes(reasoner, batch, as_names(query), label)
    job = CertifyJob(
        reasoner,
        tuple(reasoner.columns[column] for column in classes.columns),
        label,
        as_names(carry),
        threat=threat,
        attacked=None if attacked is None else as_names(attacked),
        budget=budget,
    )
    rows = np.flatnonzero(truth >= 0)
    # An impossible row is covered as it stands, but an attack may make it possible and then uncovered.
    worst = np.nan_to_num(job.certify(scores).found.lower[truth[rows], rows])
    misses = Fraction(str(alpha)) - Fraction(str(spent))
    if per_class:
        thresholds = [
            _quantile(worst[truth[rows] == at], misses, f"rows of the class {word!r}")
            for at, word in enumerate(classes.words)
        ]
    else:
        thresholds = [_quantile(worst, misses, "rows")] * len(classes.words)
    return ConformalSets(reasoner, classes, np.array(thresholds), alpha, label, smoothing)


def _quantile(worst: Floats, misses: Fraction, what: str) -> float:
    """A new score falls below the k-th smallest of n with probability at most k / (n + 1)."""
    if (rank := math.floor(misses * (len(worst) + 1))) < 1:
        raise DataError(
            f"There are {len(worst):,} labelled {what}, and this alpha needs at least "
            f"{math.ceil(1 / misses) - 1:,}. Add rows, or raise alpha."
        )
    return float(np.partition(worst, rank - 1)[rank - 1])


def _labelled_classes(
    reasoner: Reasoner, batch: Batch, query: tuple[str, ...], label: str | None
) -> tuple[Classes, Ints]:
    asked = reasoner.resolve(query)
    labels, columns = LabelReader(reasoner.vocabulary, asked, label).read(batch), set(asked.columns.tolist())
    found = dict(labels.classes)
    for classes in reasoner.vocabulary.classes.values():
        if classes not in found and labels.atoms.keys() >= set(classes.columns):
            marked = np.array([labels.atoms[column] == 1 for column in classes.columns])
            found[classes] = np.where(marked.sum(axis=0) == 1, marked.argmax(axis=0), -1)
    found = {c: truth for c, truth in found.items() if columns & set(c.columns) and (truth >= 0).any()}
    if len(found) > 1:
        raise OptionError(f"There are labels for {listing(c.name for c in found)}. Choose one with `query`.")
    if not found:
        raise DataError(
            f"{batch.place.source} has no labelled classes. Pass `label`, a column that names a member of an "
            "`exactly_one(...)` rule or a variable's state in each row."
        )
    classes, truth = found.popitem()
    if (unknown := truth == -2).any():
        raise DataError(
            f"{batch.place.source}, row {unknown.argmax() + 1}: the label is none of "
            f"{listing(classes.words)}. Correct it, or leave it empty."
        )
    return classes, truth
