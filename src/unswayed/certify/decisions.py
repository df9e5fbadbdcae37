"""The decisions that a pipeline makes, and the verdicts on them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.goals import LOWER, RAISE, STRONGEST, Goals
from unswayed.certify.rounding import UNDERFLOW
from unswayed.engine import Engine
from unswayed.engine.factors import Kind
from unswayed.jit import kernel

_TIE = 0.5  # a rival's share of its own marginal and the chosen class's, when the two are equal


class Verdict(IntEnum):
    """What was shown about a decision.

    Attributes:
        UNDECIDED: Neither was shown within the work allowed, or the row is a tie or has no answer.
        CERTIFIED: No scores within the threat change the decision.
        REFUTED: Some do, and they were found.
    """

    UNDECIDED = 0
    CERTIFIED = 1
    REFUTED = 2


@dataclass(frozen=True, slots=True)
class Decision:
    """With one column, whether its marginal is above the threshold. With several, which has the greatest.

    Attributes:
        columns: Indices into `model.columns`.
        variable: The variable that is decided, or None for the atoms of an `exactly_one` group.
    """

    columns: tuple[int, ...]
    variable: str | None


def decisions_on(engine: Engine, query: Ints, apart: tuple[int, ...] = ()) -> tuple[Decision, ...]:
    """List the decisions that involve some columns.

    Args:
        engine: The compiled model.
        query: The columns.
        apart: Classes that are decided by a threshold. Their choice stays if another class is queried.

    Returns:
        Each decision once, in the order of the columns.
    """
    names = [engine.model.variables[variable].name for variable in engine.variable_of.tolist()]
    classes = {}
    for site in engine.graph.sites:
        if len(site.columns) == site.size > 1:  # exactly one of the columns holds
            name = names[site.columns[0]] if site.kind is Kind.STATES else None
            classes.update(dict.fromkeys(site.columns, Decision(site.columns, name)))
    if apart:
        own_names = list(engine.model.columns)
        classes |= {column: Decision((column,), own_names[column]) for column in apart}
    found = (classes.get(column) or Decision((column,), names[column]) for column in query.tolist())
    # Hashing a decision reads all its columns, which would be quadratic in the number of classes.
    return tuple({(decision.columns[0], len(decision.columns)): decision for decision in found}.values())


class Judge:
    """Decides rows, and settles what bounds on single marginals can settle.

    Args:
        decisions: The decisions to make.
        query: The queried columns.
        columns: The number of the model's columns.
        threshold: An atom is decided true when its marginal is above this: one number for all, or one for
            each of the model's columns.

    Attributes:
        thresholds: Each decision's threshold. It has no meaning for a choice among classes.
        columns: All columns whose marginals are needed, the queried ones first. Marginals and bounds are
            passed as (these columns, rows).
        position_of: The place among those of each of the model's columns.
        class_columns: The columns of the choices among classes.
        choice_type: The integer type of choices.
    """

    def __init__(
        self, decisions: tuple[Decision, ...], query: Ints, columns: int, threshold: float | Floats
    ) -> None:
        self.decisions = decisions
        self.queries = len(query)
        members = np.array([column for decision in decisions for column in decision.columns], np.int64)
        self.columns = np.append(query, np.setdiff1d(members, query))
        self.position_of = np.zeros(columns, np.int64)
        self.position_of[self.columns] = np.arange(len(self.columns))
        self.by_threshold = np.array([len(decision.columns) == 1 for decision in decisions], bool)
        self.first_columns = np.array([decision.columns[0] for decision in decisions], np.int64)
        each = np.asarray(threshold, np.float64)
        self.thresholds = each[self.first_columns] if each.ndim else np.full(len(decisions), each)
        self._first_positions = self.position_of[self.first_columns]
        self._classes = [(at, np.array(decisions[at].columns)) for at in np.flatnonzero(~self.by_threshold)]
        self.class_columns = np.concatenate([members[:0], *(own for _, own in self._classes)])
        self.choice_type = np.int16 if len(self.class_columns) <= np.iinfo(np.int16).max else np.int32

    def choices(self, marginals: Floats) -> Ints:
        """Make the decisions.

        Args:
            marginals: Those of `columns`.

        Returns:
            (decisions, rows): 1 or 0 for a threshold, or the top class's place among the decision's columns.
        """
        choices = np.empty((len(self.decisions), marginals.shape[1]), self.choice_type)
        _decide_thresholds(self._first_positions, self.thresholds, marginals, choices)
        for at, members in self._classes:
            choices[at] = marginals[self.position_of[members]].argmax(axis=0)
        return choices

    def verdicts(
        self, choices: Ints, lower: Floats, upper: Floats, lowest: Floats, highest: Floats, margin: Floats
    ) -> Ints:
        """Settle what bounds can settle.

        Args:
            choices: The decisions as they were made.
            lower: Lower bounds on the marginals.
            upper: Upper bounds.
            lowest: The least marginals that witnesses reach.
            highest: The greatest.
            margin: For each row, the relative error of `lowest` and `highest`.

        Returns:
            A `Verdict` for each choice.
        """
        verdicts = np.empty(choices.shape, np.int8)
        _judge_thresholds(
            self._first_positions, self.thresholds, choices, lower, upper, lowest, highest, margin, verdicts
        )
        for at, members in self._classes:
            positions = self.position_of[members]
            chosen = choices[at] == np.arange(len(members))[:, None]
            certified = (lower[positions] * chosen).max(axis=0) > (upper[positions] * ~chosen).max(axis=0)
            # A class whose share falls below an equal one has lost to some other.
            refuted = (lowest[positions] * chosen).max(axis=0) < (1 - margin) / len(members)
            verdicts[at] = certified * Verdict.CERTIFIED + refuted * Verdict.REFUTED
        return verdicts

    def chosen_columns(self, choices: Ints, decisions: Ints, rows: Ints) -> tuple[Ints, Bools]:
        """Find what an attacker aims at.

        Args:
            choices: The decisions as they were made.
            decisions: Some decisions, by their places.
            rows: The row of each.

        Returns:
            The column that stands for each choice, and whether an attacker wants it higher.
        """
        columns = self.first_columns[decisions]
        raising = choices[decisions, rows] == 0
        for at, members in self._classes:
            these = decisions == at
            columns[these] = members[choices[at, rows[these]]]
            raising[these] = False
        return columns, raising

    def challenges(self, choices: Ints, decisions: Ints, rows: Ints, *, each_rival: bool) -> Goals:
        """List the goals that would change some decisions.

        Args:
            choices: The decisions as they were made.
            decisions: Some decisions, by their places.
            rows: The row of each, never decreasing.
            each_rival: Whether to list the rivals of a class, or to leave the route to find the strongest.

        Returns:
            A family for each decision: one goal for a threshold, and for a class one or more.
        """
        columns, raising = self.chosen_columns(choices, decisions, rows)
        rivals = np.where(self.by_threshold[decisions], np.where(raising, RAISE, LOWER), STRONGEST)
        target = np.where(rivals == STRONGEST, _TIE, np.where(raising, 1, -1) * self.thresholds[decisions])
        goals = Goals(rows, columns, rivals, target, np.arange(len(rows)))
        if not each_rival:
            return goals
        counts = np.array([max(len(decision.columns) - 1, 1) for decision in self.decisions])
        goals = goals[goals.family.repeat(counts[decisions])]
        for at, members in self._classes:
            others = np.arange(len(members) - 1)
            chosen = choices[at, rows[decisions == at], None]
            these = decisions[goals.family] == at
            goals.rival[these] = members[others + (others >= chosen)].ravel()  # all but the chosen class
        return goals


@kernel
def _decide_thresholds(positions: Ints, thresholds: Floats, marginals: Floats, choices: Ints) -> None:
    for at in range(len(positions)):
        own = marginals[positions[at]]
        chosen = choices[at]
        threshold = thresholds[at]
        for row in range(len(own)):
            chosen[row] = own[row] > threshold


@kernel
def _judge_thresholds(
    positions: Ints,
    thresholds: Floats,
    choices: Ints,
    lower: Floats,
    upper: Floats,
    lowest: Floats,
    highest: Floats,
    margin: Floats,
    verdicts: Ints,
) -> None:
    """The inner loop has no branches, so that it runs in vector lanes."""
    for at in range(len(positions)):
        lows, highs = lower[positions[at]], upper[positions[at]]
        least, most = lowest[positions[at]], highest[positions[at]]
        threshold = thresholds[at]
        chosen = choices[at]
        found = verdicts[at]
        for row in range(len(margin)):
            certified = (lows[row] > threshold) | (highs[row] <= threshold)
            falls = (least[row] + UNDERFLOW < threshold * (1 - margin[row])) & (chosen[row] == 1)
            rises = (most[row] - UNDERFLOW > threshold * (1 + margin[row])) & (chosen[row] == 0)
            found[row] = certified * Verdict.CERTIFIED.value + (falls | rises) * Verdict.REFUTED.value
