"""Formulas as atoms, so that the engine can weigh them and tell their probability row by row."""

from collections.abc import Sequence
from dataclasses import replace

from unswayed.model.core import Model, Role, Rule, Variable
from unswayed.model.formulas import Atom, Formula, Iff


def with_indicators(model: Model, formulas: Sequence[Formula], names: Sequence[str] = ()) -> Model:
    """The model with one more last column for each formula, true exactly when the formula holds.

    That changes no other answer. Log-odds given for such a column add to the formula's weight.
    """
    names = names or [f"\0rule {index}" for index in range(len(formulas))]
    atoms = tuple(Variable(name, role=Role.OPTIONAL) for name in names)
    ties = tuple(
        Rule(Iff(Atom(index), formula)) for index, formula in enumerate(formulas, len(model.variables))
    )
    return replace(model, variables=model.variables + atoms, rules=model.rules + ties)
