"""The yes-or-no decisions of a fit: which atoms they are about, their thresholds, and their figures."""

from collections.abc import Iterator, Sequence

import numpy as np

from unswayed.arrays import Ints
from unswayed.errors import DataError, OptionError
from unswayed.learn.aim import Aim
from unswayed.learn.calibration import Calibration
from unswayed.learn.figures import DecisionFigures, FittedThreshold, Promise
from unswayed.learn.folds import Delivery, Folds
from unswayed.learn.goal import USUAL_CONFIDENCE, Goal
from unswayed.learn.rivals import Contest
from unswayed.learn.sample import Sample
from unswayed.model import Model
from unswayed.names import listing

_MOST_DECISIONS_SHOWN = 3
_USUAL_THRESHOLD = 0.5


def decided_lines(sample: Sample, asked: Ints | None) -> list[int]:
    """The labelled yes-or-no atoms among the columns that a query asks for, or all of them."""
    if asked is None:
        return sample.atom_lines
    lines = [line for line in sample.atom_lines if sample.columns[line] in asked]
    if not lines:
        raise OptionError(
            "The query names no atom with labels of 0 and 1. Label one, or leave the query out."
        )
    return lines


def aim_for(goal: Goal, sample: Sample, lines: Sequence[int]) -> Aim:
    """Under a threat, an atom that all the others imply is the one to defend."""
    top = sample.top_line(lines)
    return Aim(goal, (top,) if sample.attack and top is not None else tuple(lines))


def promise_of(calibration: Calibration, model: Model) -> Promise:
    """Choose the thresholds of the model that is saved."""
    goal = calibration.goal
    names = [list(model.columns)[column] for column in calibration.rows.columns]
    thresholds = {}
    left_out = [names[line] for line in calibration.left_out]
    for line, value in calibration.thresholds(model).items():
        rows = int(calibration.rows_of(line).sum())
        errors = goal.likely_limit(rows)
        if value is None:
            left_out.append(names[line])
        else:
            thresholds[names[line]] = FittedThreshold(
                value, rows, 1 - errors if goal.limits_misses else errors
            )
    if not thresholds:
        raise DataError(
            f"Only a decision that never varies keeps this operating point for {listing(left_out)}: too many "
            "rows have a marginal of 0 or 1, or none. Soften the hard rules that force it, or ask for less."
        )
    return Promise(
        max_fpr=None if goal.limits_misses else goal.asked,
        min_recall=goal.asked if goal.limits_misses else None,
        certified=calibration.rows.attack is not None,
        on_average=goal.confidence is None,
        confidence=goal.confidence or USUAL_CONFIDENCE,
        thresholds=thresholds,
        left_out=tuple(left_out),
    )


def shown_lines(sample: Sample, lines: Sequence[int]) -> list[int]:
    """The few atoms whose rates are shown: one that all the others imply, or else those most often true."""
    if (top := sample.top_line(lines)) is not None:
        return [top]
    return sorted(lines, key=lambda line: -np.count_nonzero(sample.truth[line] == 1))[:_MOST_DECISIONS_SHOWN]


def decision_figures(
    model: Model, folds: Folds, delivery: Delivery, lines: Sequence[int], calibration: Calibration | None
) -> Iterator[DecisionFigures]:
    """The held-out rates of these atoms, at the thresholds of the delivered draft."""
    models = [draft.applied(model) for draft in delivery.drafts]
    thresholds = dict(model.thresholds) | delivery.draft.thresholds
    for line in lines:
        name = list(model.columns)[folds.held_out.columns[line]]
        threshold = thresholds.get(name, _USUAL_THRESHOLD)
        contest = Contest(folds.pairs[: len(models)], line, calibration)
        yield DecisionFigures(name, threshold, contest.methods(models, threshold))
