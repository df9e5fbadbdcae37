"""A ground model: variables, and the rules and tables that weigh their worlds."""

import math
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from unswayed.arrays import Floats
from unswayed.model.formulas import Atom, Formula


class Role(Enum):
    SENSOR = "sensor"  # must have a column
    OPTIONAL = "optional"  # may have one: network variables and ground atoms
    LATENT = "latent"  # never has one


@dataclass(frozen=True, slots=True)
class Trust:
    """How a score is read: `clamp(scale * x, -clip, clip) + bias`.

    x is the log-odds of a Boolean's score, or the log of a state's likelihood. An empty cell counts as
    the score `empty`, and so does a column that is left out. With no `empty`, they say nothing.
    """

    scale: float = 1.0
    bias: float = 0.0
    clip: float = math.inf
    empty: float | None = None


@dataclass(frozen=True, slots=True)
class Variable:
    """A Boolean atom when `states` is None, and otherwise a variable with those named states."""

    name: str
    states: tuple[str, ...] | None = None
    role: Role = Role.SENSOR

    @property
    def size(self) -> int:
        return 2 if self.states is None else len(self.states)


@dataclass(frozen=True, slots=True)
class Source:
    """Where a rule was written. All groundings of one rule share it."""

    file: str
    line: int
    text: str
    weight_span: tuple[int, int] | None = None  # the slice of that line that holds a soft rule's weight

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.text}"


@dataclass(frozen=True, slots=True)
class Rule:
    """A world that satisfies the formula gains the finite weight. With none, the others are impossible."""

    formula: Formula
    weight: float | None = None
    source: Source | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """A finite, non-negative factor with one axis for each (distinct) variable of its scope."""

    scope: tuple[int, ...]
    values: Floats
    source: Source | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """Evidence from a file is held as hard rules on single atoms."""

    variables: tuple[Variable, ...]
    rules: tuple[Rule, ...] = ()
    tables: tuple[Table, ...] = ()
    trust: tuple[tuple[str, Trust], ...] = ()  # by column name; the other columns are taken as they are
    # For each type with a declared domain, the constants that only facts name. They may be misspellings.
    added_constants: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @cached_property
    def columns(self) -> dict[str, Atom]:
        """Each column's name and meaning, in order: `dog` for a Boolean, `VAR=state` for each named state."""
        columns: dict[str, Atom] = {}
        for index, variable in enumerate(self.variables):
            if variable.states is None:
                columns[variable.name] = Atom(index)
            else:
                for state, label in enumerate(variable.states):
                    columns[f"{variable.name}={label}"] = Atom(index, state)
        return columns
