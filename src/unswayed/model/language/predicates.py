"""A predicate's ground atoms, and what the evidence says of them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from unswayed.arrays import Ints
from unswayed.model.core import Role
from unswayed.model.language.statements import Predicate
from unswayed.model.limits import MAX_IMPLIED_ATOMS, MAX_VARIABLES

Truths: TypeAlias = NDArray[np.int8]
Constants: TypeAlias = tuple[str, ...]
# With these values, not, and, or and iff are minus, minimum, maximum and product.
NO, OPEN, YES = range(-1, 2)


@dataclass(eq=False)
class GroundPredicate:
    """A predicate over its constants.

    Attributes:
        declaration: Its line in the rules.
        domains: For each argument, the constants of its type with their positions.
        closed: Whether its atoms are false unless the evidence says otherwise.
        stated: NO, OPEN or YES for the atoms that some line names.
    """

    declaration: Predicate
    domains: Sequence[Mapping[str, int]]
    closed: bool
    stated: dict[Constants, int]

    @property
    def size(self) -> int:
        """The number of its ground atoms."""
        return math.prod(map(len, self.domains))

    @property
    def sparse(self) -> bool:
        """Whether only the stated atoms become variables, because the rest are false and many."""
        needs_columns = self.declaration.role is Role.SENSOR
        return self.closed and not needs_columns and self.size - len(self.stated) > MAX_IMPLIED_ATOMS

    @cached_property
    def table(self) -> Truths | None:
        """The truth of every atom, with an axis for each argument; None if there are too many."""
        if self.size > MAX_VARIABLES:
            return None
        truths = np.full([*map(len, self.domains)], NO if self.closed else OPEN, np.int8)
        truths[tuple(self._positions(self.stated).T)] = list(self.stated.values())
        if marked := self.declaration.marked:  # one true value rules out its alternatives
            truths[(truths == YES).any(axis=marked, keepdims=True) & (truths == OPEN)] = NO
        return truths

    @cached_property
    def possible(self) -> Ints:
        """Of a closed predicate: the atoms that may hold, as rows of their constants' positions."""
        return self._positions(atom for atom, truth in self.stated.items() if truth != NO)

    def atoms(self) -> Iterator[tuple[Constants, int]]:
        """The atoms that become variables, in order, each with its truth."""
        if self.sparse or self.table is None:
            stated = list(self.stated.items())
            return (stated[row] for row in np.lexsort(self._positions(self.stated).T[::-1]))
        return zip(product(*self.domains), self.table.ravel().tolist(), strict=True)

    def alternatives(self) -> Iterator[list[Constants]]:
        """For each choice of the unmarked arguments, the atoms among which the marked ones choose.

        Of the choices for which a sparse predicate states no atom, only the first is given, with one atom.
        """
        unmarked = [axis for axis, mark in enumerate(self.declaration.marks) if not mark]
        groups: dict[Constants, list[Constants]] = {}
        for atom, _ in self.atoms():
            groups.setdefault(tuple(atom[axis] for axis in unmarked), []).append(atom)
        yield from groups.values()
        choices = [it if axis in unmarked else [next(iter(it))] for axis, it in enumerate(self.domains)]
        unstated = (atom for atom in product(*choices) if tuple(atom[at] for at in unmarked) not in groups)
        if first := next(unstated, None):
            yield [first]

    def _positions(self, atoms: Iterable[Constants]) -> Ints:
        rows = [[domain[name] for domain, name in zip(self.domains, atom, strict=True)] for atom in atoms]
        return np.array(rows, np.int64).reshape(-1, len(self.domains))
