"""A Bayesian network as it is read: variables, then one conditional table for each."""

import logging
import math
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from unswayed.arrays import Floats
from unswayed.errors import ModelError
from unswayed.model.checks import check_names, check_table, check_variable, table_shape
from unswayed.model.core import Model, Role, Source, Table, Variable
from unswayed.model.text import shown, suggestion, within
from unswayed.names import listing

_LOG = logging.getLogger("unswayed")
_TOLERANCE = 0.02  # on the sum of a row: enough for a table rounded to two digits


class Network:
    """Its errors carry no place; the reader adds that."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.variables: list[Variable] = []
        self._indices: dict[str, int] = {}
        self._tables: dict[int, Table] = {}
        self._entries = 0
        self._with_empty_rows: list[str] = []

    def declare(self, name: str, states: Sequence[str]) -> None:
        if name in self._indices:
            raise ModelError(f"{shown(name)} is declared twice. Remove one declaration.")
        variable = Variable(name, tuple(states), Role.OPTIONAL)
        check_variable(variable)
        self._indices[name] = len(self.variables)
        self.variables.append(variable)

    def knows(self, names: Sequence[str]) -> bool:
        return all(name in self._indices for name in names)

    def scope(self, names: Sequence[str]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The indices of these variables, and the shape of a table over them."""
        for name in names:
            if name not in self._indices:
                raise ModelError(
                    f"the variable {shown(name)} is not declared.{suggestion(name, self._indices)}"
                )
        scope = tuple(self._indices[name] for name in names)
        return scope, table_shape(scope, self.variables, self._entries)

    def define(self, scope: tuple[int, ...], values: Floats, line: int) -> None:
        """Add the table of the scope's last variable, given the others."""
        *parents, child = (self.variables[index].name for index in scope)
        if scope[-1] in self._tables:
            raise ModelError(f"{shown(child)} has two tables. Remove one.")
        given = f" | {', '.join(parents)}" if parents else ""
        table = Table(scope, np.ascontiguousarray(values), Source(self.file, line, f"P({child}{given})"))
        check_table(table, self.variables)
        sums = np.minimum(values, 1e6).sum(axis=-1)
        if (wrong := (abs(sums - 1) > _TOLERANCE) & (sums > 0)).any():
            raise ModelError(
                f"a row of the table of {shown(child)} adds up to {sums[wrong][0]:.6g}, not 1. "
                "Check its numbers and their order."
            )
        if parents and not sums.all():
            self._with_empty_rows.append(child)
        self._entries += values.size
        self._tables[scope[-1]] = table

    def model(self) -> Model:
        tables = {child: table for child, table in self._tables.items() if table.values.any()}
        connected = {index for table in self._tables.values() if table.scope[1:] for index in table.scope}
        lone = [index for index in range(len(self.variables)) if index not in tables]
        with within(self.file):
            for index in lone:
                if index in connected or not tables:
                    name = shown(self.variables[index].name)
                    raise ModelError(
                        f"{name} has no probabilities. Add its table; the file may be cut short."
                    )
            try:
                TopologicalSorter({child: table.scope[:-1] for child, table in tables.items()}).prepare()
            except CycleError as cycle:
                names = listing(self.variables[index].name for index in cycle.args[1][1:])
                raise ModelError(f"the arcs through {names} form a cycle. Remove one.") from None
            uniform = [
                Table((index,), np.full(size := self.variables[index].size, 1 / size)) for index in lone
            ]
            model = check_names(Model(tuple(self.variables), tables=(*tables.values(), *uniform)))
        if lone:
            names = listing(self.variables[index].name for index in lone)
            _LOG.warning(f"{self.file}: no probabilities for {names}. Taken as uniform.")
        if self._with_empty_rows:
            names = listing(self._with_empty_rows)
            _LOG.warning(
                f"{self.file}: rows are missing or all zero in the tables of {names}. "
                "Those states of the parents count as impossible together. If they are not, fill them in."
            )
        return model


def shaped(values: Floats, shape: tuple[int, ...]) -> Floats:
    if values.size != math.prod(shape):
        raise ModelError(f"this holds {values.size:,} numbers and needs {math.prod(shape):,}. Correct it.")
    return values.reshape(shape)
