"""Setting rows aside from a fit, and choosing thresholds on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools
from unswayed.errors import DataError, OptionError
from unswayed.learn.goal import Goal
from unswayed.learn.sample import Sample
from unswayed.learn.validation import BoundedScores, bounds_of
from unswayed.model import Model
from unswayed.names import listing

_FEWEST_TO_FIT = 3  # rows with each label
_SHARE_OF_ONE_LABEL = 0.6
_SHARE_OF_ALL_ROWS = 0.5
_ENOUGH_ERRORS = 200  # among the calibration rows; the rate is then within about 7% of the limit


@dataclass(frozen=True, eq=False)
class Calibration:
    """The rows that are kept from the fit.

    Attributes:
        goal: What the thresholds promise.
        rows: The rows.
        lines: The labelled atoms that get a threshold, as lines of the sample's labels.
        left_out: Those with too few labels for one.
    """

    goal: Goal
    rows: Sample
    lines: tuple[int, ...]
    left_out: tuple[int, ...]

    def rows_of(self, line: int) -> Bools:
        """Which rows decide an atom's threshold."""
        return np.asarray(self.rows.truth[line] == self.goal.label)

    def scores(self, bounds: BoundedScores, line: int) -> np.ndarray:
        """Those rows' scores. Recall is promised under the threat, and false positives on untouched rows."""
        return (bounds.lower if self.goal.limits_misses else bounds.value)[self.rows_of(line)]

    def thresholds(self, model: Model) -> dict[int, float | None]:
        """For each line, its threshold, or None if only a decision that never varies keeps the goal."""
        found = bounds_of(model, self.rows, self.lines, attacked=self.goal.limits_misses)
        pairs = zip(self.lines, found, strict=True)
        return {line: self.goal.threshold(self.scores(bounds, line)) for line, bounds in pairs}


def _count_set_aside(goal: Goal, available: int) -> int:
    """Of the rows with the goal's label. A count at which the rank steps up wastes none of the limit."""
    wanted = min(round(_SHARE_OF_ONE_LABEL * available), math.ceil(_ENOUGH_ERRORS / goal.limit))
    count = max(wanted, goal.fewest_rows)
    rank = goal.rank(count)
    while count > goal.fewest_rows and goal.rank(count - 1) == rank:
        count -= 1
    return count


def _set_aside(goal: Goal, sample: Sample, lines: Sequence[int]) -> Bools:
    """The sample is in a random order, so its first rows are a random choice."""
    if len(lines) > 1:  # a choice by one atom's label would bias the rows of another
        return np.arange(len(sample)) < _SHARE_OF_ALL_ROWS * len(sample)
    eligible = sample.truth[lines[0]] == goal.label
    return np.asarray(eligible & (eligible.cumsum() <= _count_set_aside(goal, int(eligible.sum()))))


def _too_few(goal: Goal, sample: Sample, line: int, name: str, *, alone: bool) -> DataError:
    counts = [int(np.count_nonzero(sample.truth[line] == label)) for label in (goal.label, 1 - goal.label)]
    needed = [goal.fewest_rows + _FEWEST_TO_FIT, _FEWEST_TO_FIT]
    words = f"at least {needed[0]:,} rows labelled {goal.label} and {needed[1]} labelled {1 - goal.label}"
    several = "" if alone else " With several atoms it needs about twice as many: name one in `query`."
    return DataError(
        f"Too few labels to promise this operating point for {name!r}. It needs {words}, and has "
        f"{counts[0]:,} and {counts[1]:,}.{several} Label more rows, or ask for less."
    )


def split(
    goal: Goal, sample: Sample, lines: Sequence[int], model: Model, *, all_needed: bool
) -> tuple[Sample, Calibration]:
    """The rows to fit on, and the others. The choice reads no score.

    Args:
        goal: What the thresholds are to promise.
        sample: The labelled rows, in a random order.
        lines: The labelled atoms that are to get thresholds.
        model: The model, for the atoms' names.
        all_needed: Whether to refuse if any of them has too few labels, and not only if all have.
    """
    names = [list(model.columns)[column] for column in sample.columns]
    if not lines:
        raise OptionError(
            "An operating point needs labels of 0 and 1 for a yes-or-no atom, in a column such as "
            f"'label:unsafe'. The labels here are the classes {listing(names)}."
        )
    aside = _set_aside(goal, sample, lines)
    enough = []
    for line in lines:
        fewest = min(np.count_nonzero(sample.truth[line, ~aside] == label) for label in (0, 1))
        calibrating = np.count_nonzero(sample.truth[line, aside] == goal.label)
        if fewest >= _FEWEST_TO_FIT and calibrating >= goal.fewest_rows:
            enough.append(line)
    left_out = tuple(line for line in lines if line not in enough)
    if not enough or (left_out and all_needed):
        raise _too_few(goal, sample, left_out[0], names[left_out[0]], alone=len(lines) == 1)
    return sample.rows(~aside), Calibration(goal, sample.rows(aside), tuple(enough), left_out)
