"""The decisions that a pipeline makes, and the verdicts on them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.goals import LOWER, RAISE, UNDERFLOW, Goals
from unswayed.engine import Engine
from unswayed.engine.factors import Kind
from unswayed.jit import kernel


class Verdict(IntEnum):
    UNDECIDED = 0  # neither was shown within the work allowed, or the row is a tie or has no answer
    CERTIFIED = 1  # no scores within the threat change the decision
    REFUTED = 2  # some do, and they were found


@dataclass(frozen=True, slots=True)
class Decision:
    """With one column, whether its marginal is above the threshold. With several, which has the greatest."""

    columns: tuple[int, ...]
    variable: str | None  # None for the atoms of an `exactly_one` group


def decisions_on(engine: Engine, query: Ints) -> tuple[Decision, ...]:
    """The decisions that involve the queried columns, in their order."""
    atoms, found = list(engine.model.columns.values()), {}
    for site in engine.plan.graph.sites:
        names = [engine.model.variables[atoms[column].variable].name for column in site.columns]
        if len(site.columns) == site.size > 1:
            found.update(
                dict.fromkeys(
                    site.columns, Decision(site.columns, names[0] if site.kind is Kind.STATES else None)
                )
            )
        else:
            found.update(
                {column: Decision((column,), name) for column, name in zip(site.columns, names, strict=True)}
            )
    return tuple(dict.fromkeys(found[column] for column in query.tolist()))


class Judge:
    """Decides rows, and settles what bounds on single marginals can settle."""

    def __init__(self, decisions: tuple[Decision, ...], query: Ints, columns: int, threshold: float) -> None:
        self.decisions, self.threshold, self.queries = decisions, threshold, len(query)
        members = np.array([column for decision in decisions for column in decision.columns], np.int64)
        self.columns = np.append(query, np.setdiff1d(members, query))  # all whose marginals are needed
        self.position_of = np.zeros(columns, np.int64)
        self.position_of[self.columns] = np.arange(len(self.columns))
        self.line_of = self.position_of
        self._first = np.array([decision.columns[0] for decision in decisions], np.int64)
        self._contests = [(at, np.array(d.columns)) for at, d in enumerate(decisions) if len(d.columns) > 1]
        self.by_threshold = np.array([len(decision.columns) == 1 for decision in decisions], bool)
        self.first_lines = self.position_of[self._first]

    def choices(self, marginals: Floats) -> Ints:
        """1 or 0 for a threshold, and the place of the top class among a decision's columns."""
        choices = (marginals > self.threshold)[self.first_lines].astype(np.int16)
        for at, columns in self._contests:
            choices[at] = marginals[self.position_of[columns]].argmax(axis=0)
        return choices

    def verdicts(
        self, choices: Ints, lower: Floats, upper: Floats, lowest: Floats, highest: Floats, margin: Floats
    ) -> Ints:
        """From the bounds, and the marginals that witnesses reach to within each row's relative `margin`."""
        verdicts = np.empty(choices.shape, np.int8)
        _judge_thresholds(
            self.first_lines, self.threshold, choices, lower, upper, lowest, highest, margin, verdicts
        )
        for at, columns in self._contests:
            lines, chosen = self.position_of[columns], choices[at] == np.arange(len(columns))[:, None]
            certified = (lower[lines] * chosen).max(axis=0) > (upper[lines] * ~chosen).max(axis=0)
            # A class whose share falls below an equal one has lost to some other.
            refuted = (lowest[lines] * chosen).max(axis=0) < (1 - margin) / len(columns)
            verdicts[at] = certified * Verdict.CERTIFIED + refuted * Verdict.REFUTED
        return verdicts

    def chosen_columns(self, choices: Ints, decisions: Ints, rows: Ints) -> tuple[Ints, np.ndarray]:
        """The column that stands for each choice, and whether an attacker wants it higher."""
        columns, raising = self._first[decisions], choices[decisions, rows] == 0
        for at, members in self._contests:
            these = decisions == at
            columns[these], raising[these] = members[choices[at, rows[these]]], False
        return columns, raising

    def challenges(self, choices: Ints, decisions: Ints, rows: Ints) -> Goals:
        """The goals that would change these decisions, each of which is a family."""
        columns, raising = self.chosen_columns(choices, decisions, rows)
        counts = np.array([max(len(decision.columns) - 1, 1) for decision in self.decisions])[decisions]
        family = np.arange(len(rows)).repeat(counts)
        rivals, target = (
            np.where(raising, RAISE, LOWER)[family],
            np.where(raising, 1, -1)[family] * self.threshold,
        )
        for at, members in self._contests:
            others = np.arange(len(members) - 1)
            these = decisions[family] == at
            rivals[these] = members[others + (others >= choices[at, rows[decisions == at], None])].ravel()
            target[these] = 0.5
        return Goals(rows[family], columns[family], rivals, target, family)


@kernel
def _judge_thresholds(
    lines: Ints,
    threshold: float,
    choices: Ints,
    lower: Floats,
    upper: Floats,
    lowest: Floats,
    highest: Floats,
    margin: Floats,
    verdicts: Ints,
) -> None:
    for at in range(len(lines)):
        lows, highs, least, most = lower[lines[at]], upper[lines[at]], lowest[lines[at]], highest[lines[at]]
        chosen, found = choices[at], verdicts[at]
        for row in range(len(margin)):
            certified = (lows[row] > threshold) | (highs[row] <= threshold)
            falls = (least[row] + UNDERFLOW < threshold * (1 - margin[row])) & (chosen[row] == 1)
            rises = (most[row] - UNDERFLOW > threshold * (1 + margin[row])) & (chosen[row] == 0)
            found[row] = certified * Verdict.CERTIFIED.value + (falls | rises) * Verdict.REFUTED.value
