"""Implications and exclusions that hold in the labels, and that the model does not enforce yet."""

import numpy as np
from scipy.special import gammaln

from unswayed.arrays import Bools, Floats
from unswayed.engine import Engine
from unswayed.learn.additions import Spelling
from unswayed.learn.results import Suggestion
from unswayed.learn.sample import Sample
from unswayed.model import Model

MOST_ATOMS = 2000  # those that are true most often; the search takes the square of this
_MOST_SUGGESTIONS = 50
_CHANCE = 0.05


def _log_chance_of_no_overlap(rows: Floats, first: Floats, second: Floats) -> Floats:
    """Fisher's exact test, for sets of these sizes that are drawn independently from the rows."""
    room = np.maximum(rows - first - second, 0)
    return np.asarray(
        gammaln(rows - first + 1) + gammaln(rows - second + 1) - gammaln(rows + 1) - gammaln(room + 1)
    )


def _truths(sample: Sample) -> tuple[Bools, Bools]:
    true = sample.truth == 1
    false = sample.truth == 0
    for subject in sample.subjects:
        if subject.is_class:
            false[subject.span] = ~true[subject.span] & true[subject.span].any(axis=0)
    return true, false


def suggest(model: Model, spelling: Spelling, sample: Sample) -> tuple[Suggestion, ...]:
    """A pair is suggested if no row breaks it, and independent atoms would show any such pair in under 5% of
    tables. What follows from the model's hard rules, or from another suggestion, is left out."""
    true, false = _truths(sample)
    lines = np.sort(np.argsort(-true.sum(axis=1), kind="stable")[:MOST_ATOMS])
    true_ = true[lines].astype(np.float32)
    false_ = false[lines].astype(np.float32)
    columns = sample.columns[lines]
    both, only_first, neither = (
        (a @ b.T).astype(float) for a, b in ((true_, true_), (true_, false_), (false_, false_))
    )
    rows = both + only_first + only_first.T + neither
    first = both + only_first
    level = np.log(_CHANCE / (1.5 * len(lines) ** 2))
    implies = (only_first == 0) & (_log_chance_of_no_overlap(rows, first, neither) < level)
    excludes = (both == 0) & (_log_chance_of_no_overlap(rows, first, first.T) < level)

    # Row i supposes atom i, and says nothing of the others.
    supposed = np.where(np.eye(len(lines), dtype=bool), np.inf, np.nan)
    atoms = list(model.columns.values())
    for line, column in enumerate(columns):
        if model.variables[atoms[column].variable].states is not None:
            rivals = [atoms[other].variable == atoms[column].variable for other in columns]
            supposed[rivals, line] = columns[rivals] == column
    given_that = Engine(model).run_odds(supposed, columns, columns).marginals.T
    forced = given_that >= 1 - 1e-12
    forbidden = given_that <= 1e-300

    above = ((implies | forced) & ~(implies | forced).T).astype(np.float32)
    apart = (excludes | forbidden).astype(np.float32)
    implies &= ~forced & (above @ above == 0)
    excludes &= ~forbidden & (above @ apart + apart @ above.T == 0)
    names = [spelling.ground(atoms[column]) for column in columns]
    found = [Suggestion(f"{names[a]} => {names[b]}.", int(first[a, b])) for a, b in np.argwhere(implies)]
    found += [
        Suggestion(f"at_most_one({names[a]}, {names[b]}).", int(first[a, b] + first[b, a]))
        for a, b in np.argwhere(np.triu(excludes))
    ]
    return tuple(sorted(found, key=lambda suggestion: -suggestion.rows)[:_MOST_SUGGESTIONS])
