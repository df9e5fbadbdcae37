"""Ground formulas over a model's variables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np

from unswayed.arrays import Bools


@dataclass(frozen=True, slots=True)
class Atom:
    """The variable at this index of the model is in this state. State 1 of a Boolean is true."""

    variable: int
    state: int = 1


@dataclass(frozen=True, slots=True)
class Not:
    """True when its operand is false."""

    operand: "Formula"


@dataclass(frozen=True, slots=True)
class And:
    """True when it has no operands."""

    operands: tuple["Formula", ...]


@dataclass(frozen=True, slots=True)
class Or:
    """False when it has no operands. `a => b` is `Or((Not(a), b))`."""

    operands: tuple["Formula", ...]


@dataclass(frozen=True, slots=True)
class Iff:
    """True when both sides agree."""

    left: "Formula"
    right: "Formula"


@dataclass(frozen=True, slots=True)
class OneOf:
    """`exactly_one(...)`, or `at_most_one(...)` when none may hold."""

    operands: tuple["Formula", ...]
    allow_none: bool = False

    @property
    def least(self) -> int:
        """The fewest operands that may hold, as in a `Cardinality`."""
        return 0 if self.allow_none else 1

    @property
    def most(self) -> int:
        """The most operands that may hold, as in a `Cardinality`."""
        return 1


@dataclass(frozen=True, slots=True)
class Cardinality:
    """True when the number of operands that hold is from `least` to `most`, both included.

    An operand that stands twice counts twice. With `most` at the number of operands or above, as in
    `at_least`, the formula never falls when an operand rises. With `least` at 0, it never rises.
    """

    operands: tuple["Formula", ...]
    least: int
    most: int


Formula: TypeAlias = Atom | Not | And | Or | Iff | OneOf | Cardinality

TRUE = And(())
FALSE = Or(())


def operands_of(formula: Formula) -> tuple[Formula, ...]:
    """The formulas directly inside this one."""
    match formula:
        case Atom():
            return ()
        case Not(operand):
            return (operand,)
        case Iff(left, right):
            return (left, right)
        case _:
            return formula.operands


def atoms_of(formula: Formula) -> Iterator[Atom]:
    """Every occurrence of an atom, from left to right."""
    if isinstance(formula, Atom):
        yield formula
    for operand in operands_of(formula):
        yield from atoms_of(operand)


def truth(formula: Formula, truth_of_atom: Callable[[Atom], Bools]) -> Bools:
    """Evaluate over arrays of worlds; the atoms' arrays broadcast against each other."""
    if isinstance(formula, Atom):
        return truth_of_atom(formula)
    parts = [truth(operand, truth_of_atom) for operand in operands_of(formula)]
    match formula:
        case Not():
            return ~parts[0]
        case Iff():
            return np.asarray(parts[0] == parts[1])
        case And():
            return reduce(np.logical_and, parts, np.array(True))
        case Or():
            return reduce(np.logical_or, parts, np.array(False))
        case OneOf() | Cardinality():
            count = reduce(np.add, parts, np.array(0))
            return np.asarray((formula.least <= count) & (count <= formula.most))
