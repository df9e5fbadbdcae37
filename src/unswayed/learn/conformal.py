"""Sets of classes that hold the true one at a stated rate, even under attack."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.binding.batch import Batch
from unswayed.binding.labels import LabelReader
from unswayed.binding.options import Names, Options, as_names
from unswayed.binding.vocabulary import Classes
from unswayed.checks import real_number
from unswayed.errors import DataError, OptionError, Place
from unswayed.frames import Numbers
from unswayed.jobs.certifying import CertifyJob
from unswayed.jobs.result_columns import run_engine
from unswayed.names import listing
from unswayed.reasoner import Reasoner
from unswayed.threats import Shift, Threat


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
    The two classes of a yes-or-no atom such as `spam` are `spam=false` and `spam=true`.
    """

    reasoner: Reasoner
    classes: Classes
    thresholds: Floats  # one for each class
    alpha: float
    label: str | None
    doubt: Threat | None  # what remains of the threat with no attacker

    def predict(self, scores: Any, *, carry: Names = None) -> Any:
        """Give each row's set.

        Args:
            scores: A table of scores, or one row.
            carry: Columns that are not evidence, whatever they are called.

        Returns:
            The same kind of table, with a column of 0 and 1 for each class, such as `dog:in_set`,
            or `spam=true:in_set` and `spam=false:in_set`.
        """
        batch, members = self._members(scores, carry)
        names = self._names
        if _is_atom(self.classes):
            names = tuple(f"{self.classes.name}={word}" for word in self.classes.words)
        names = tuple(f"{name}:in_set" for name in names)
        return batch.with_results([Numbers(names, members.view(np.int8), None)])

    def evaluate(self, scores: Any, *, carry: Names = None) -> Coverage:
        """Measure the sets on labelled rows.

        Args:
            scores: A table of scores and labels.
            carry: Columns that are not evidence, whatever they are called.

        Returns:
            How often a set holds the true class, and the mean size of a set.

        Raises:
            DataError: No row has a known class as its label.
        """
        batch, members = self._members(scores, carry)
        _, truth = _labelled_classes(self.reasoner, batch, self._names, self.label)
        rows = np.flatnonzero(truth >= 0)
        return Coverage(
            len(rows), float(members[truth[rows], rows].mean()), float(members[:, rows].sum() / len(rows))
        )

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(self.reasoner.columns[column] for column in self.classes.columns)

    def _members(self, scores: Any, carry: Names) -> tuple[Batch, Bools]:
        reasoner = self.reasoner
        options = Options(query=self._names, label=self.label, carry=as_names(carry))
        if self.doubt is None:
            batch = reasoner.read(scores, carry=options.carried)
            _, answer, _ = run_engine(
                reasoner.engine, batch, np.array(self.classes.columns), False, reasoner.threads
            )
            lowest = answer.marginals * (1 - reasoner.engine.rounding)
            highest = answer.marginals * (1 + reasoner.engine.rounding)
        else:  # votes only estimate the smoothed scores, so take the most that the marginal can be
            certified = CertifyJob(reasoner, options, self.doubt).certify(scores)
            batch = certified.batch
            lowest = certified.found.lower
            highest = certified.found.upper
        if _is_atom(self.classes):
            highest = np.vstack([1 - lowest, highest])
        return batch, ~(highest < self.thresholds[:, None])


def conformal_sets(
    reasoner: Reasoner,
    scores: Any,
    threat: Threat | None = None,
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

    Args:
        reasoner: The compiled model.
        scores: The calibration rows, with their labels.
        threat: What may happen to the scores. By default, nothing.
        alpha: The share of rows whose set may miss the true class.
        label: The column of true classes. By default it is `label`.
        query: The classes, or the yes-or-no atom, to make sets of, if several have labels.
        attacked: The sensors that may move. By default, all.
        budget: Only the worst this many of them move.
        per_class: Keep the rate within each class.
        carry: Columns that are not evidence, whatever they are called.

    Returns:
        The calibrated sets.

    Raises:
        DataError: There are too few labelled rows for this alpha, or a label is unknown.
        OptionError: Alpha is out of range, or several groups of classes or atoms have labels.

    Examples:
        >>> from unswayed import load
        >>> rows = {"spam": [0.8, 0.2] * 20, "label:spam": [1, 0] * 20}
        >>> conformal_sets(load("sensor spam"), rows).predict({"spam": 0.9})
        {'spam=false:in_set': 0, 'spam=true:in_set': 1}
    """
    job = CertifyJob(reasoner, Options.among(locals(), query=None), Shift(0.0) if threat is None else threat)
    spent = 2 * job.threat.failure_chance
    if not spent < real_number(alpha, "alpha") < 1:
        why = ", twice the smoothing's own alpha," if spent else ""
        raise OptionError(f"Alpha lies strictly between {spent:g}{why} and 1, but {alpha} was given.")
    exposure = job.threat.expose(scores, Place(), job)
    job.threat.check_values(exposure.batch)
    classes, truth = _labelled_classes(reasoner, exposure.batch, as_names(query), label)
    request = replace(exposure.request, query=classes.columns)
    found, _ = replace(exposure, request=request).certify(reasoner.certifier())
    rows = np.flatnonzero(truth >= 0)
    # Subtracting from 1 rounds, but keeps the order of any two numbers, which is all that coverage needs.
    lowest = np.vstack([1 - found.upper, found.lower]) if _is_atom(classes) else found.lower
    # An impossible row is covered as it stands, but an attack may make it possible and then uncovered.
    worst = np.nan_to_num(lowest[truth[rows], rows])
    misses = Fraction(str(alpha)) - Fraction(str(spent))
    if per_class:
        thresholds = [
            _quantile(worst[truth[rows] == at], misses, f"rows of the class {word!r}")
            for at, word in enumerate(classes.words)
        ]
    else:
        thresholds = [_quantile(worst, misses, "rows")] * len(classes.words)
    return ConformalSets(reasoner, classes, np.array(thresholds), alpha, label, job.threat.at_rest())


def _is_atom(classes: Classes) -> bool:
    """Whether these are the two values of one Boolean, which has a column only for being true."""
    return len(classes.columns) < len(classes.words)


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
    labels = LabelReader(reasoner.vocabulary, asked, label).read(batch)
    columns = set(asked.columns.tolist())
    found = dict(labels.classes)
    for classes in reasoner.vocabulary.classes.values():
        if (marked := labels.class_of(classes.columns)) is not None:
            found.setdefault(classes, marked)
    found = {c: truth for c, truth in found.items() if columns & set(c.columns) and (truth >= 0).any()}
    atoms = {
        Classes(reasoner.columns[column], (column,), ("false", "true"), False): truth
        for column, truth in labels.atoms.items()
        if column in columns and (truth >= 0).any()
    }
    found = found or atoms  # where classes have labels too, it takes a query to choose an atom
    if len(found) > 1:
        raise OptionError(f"There are labels for {listing(c.name for c in found)}. Choose one with `query`.")
    if not found:
        raise DataError(
            f"{batch.place.source} has no labelled classes. Pass `label`, a column that names a member of an "
            "`exactly_one(...)` rule or a variable's state in each row, or give 0 or 1 for an atom in a "
            f"column such as 'label:{reasoner.columns[max(columns)]}'."
        )
    classes, truth = found.popitem()
    if (unknown := truth == -2).any():
        raise DataError(
            f"{batch.place.source}, row {unknown.argmax() + 1}: the label is none of "
            f"{listing(classes.words)}. Correct it, or leave it empty."
        )
    return classes, truth
