"""What is asked of the certifier, and what it answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Literal

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.decisions import Decision
from unswayed.certify.solver import Route
from unswayed.errors import OptionError


@dataclass(frozen=True, kw_only=True)
class Request:
    """Columns are indices into `model.columns`."""

    query: Sequence[int] | Ints | None = None  # by default, every column
    attacked: Sequence[int] | Ints | None = None  # by default, every given column but the evidence
    evidence: Sequence[int] | Ints = ()  # given columns that are facts: they never move, and are not votes
    budget: int | None = None  # the worst this many sensors move; a many-valued variable is one sensor
    weight_shift: float = 0.0  # every ground soft rule's weight moves by up to this much as well
    threshold: float = 0.5  # an atom is decided true when its marginal is above it
    verdicts_only: bool = False  # no bounds: stop as soon as each decision is settled
    witnesses: Literal["none", "refutations", "all"] = "none"
    work: float = 1.0  # multiplies the default budgets, which count operations
    method: Literal["auto", "lagrangian"] = "auto"
    threads: int | None = None

    def __post_init__(self) -> None:
        whole = self.budget is None or (self.budget >= 0 and self.budget == int(self.budget))
        for name, valid, expected in (
            ("budget", whole, "a whole number of sensors, 0 or more"),
            ("weight_shift", 0 <= self.weight_shift <= 30, "between 0 and 30"),
            ("threshold", 0 < self.threshold < 1, "strictly between 0 and 1"),
            ("work", 0 <= self.work < math.inf, "a number, 0 or more"),
            ("witnesses", self.witnesses in ("none", "refutations", "all"), "none, refutations or all"),
            ("method", self.method in ("auto", "lagrangian"), "auto or lagrangian"),
        ):
            if not valid:
                raise OptionError(f"The option {name} is {getattr(self, name)!r}, but must be {expected}.")


class Purpose(IntEnum):
    LOWER_BOUND = 0
    UPPER_BOUND = 1
    REFUTATION = 2


@dataclass(frozen=True, eq=False)
class Witnesses:
    """Scores within the threat. The last axis of each array runs over the witnesses, in order of row."""

    row: Ints
    column: Ints  # the atom that is bounded, or the one that stands for the refuted choice
    purpose: Ints
    marginal: Floats  # of that column at these scores
    scores: Floats  # one line for each given column
    influence: Floats  # how far each score's move, alone, takes the log-odds the attacker's way
    weight_changes: Floats  # with a weight shift, one line for each soft rule of the model

    @staticmethod
    def joined(parts: Sequence["Witnesses"]) -> "Witnesses":
        arrays = [
            np.concatenate([getattr(part, f.name) for part in parts], axis=-1) for f in fields(Witnesses)
        ]
        order = arrays[0].argsort(kind="stable")
        return Witnesses(*(array[..., order] for array in arrays))


@dataclass(frozen=True, eq=False)
class Certificates:
    """The last axis of each array runs over the rows. Rows whose status is not OK are NaN and undecided."""

    status: Ints
    marginals: Floats  # one line for each queried column
    # These three have no lines if only verdicts were asked for. Bounds are rounded outward. The gap is the
    # most that either lies beyond a value that a witness reaches, and is 0 if rounding explains all of that.
    lower: Floats
    upper: Floats
    gap: Floats
    decisions: tuple[Decision, ...]
    choices: Ints  # one line for each decision: 1 or 0, or the top class's place among its columns
    verdicts: Ints
    route: Route
    witnesses: Witnesses | None
