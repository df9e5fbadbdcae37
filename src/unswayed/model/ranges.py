"""Numeric columns. The numbers that rules compare one with cut it into ranges, which are its states.

So all comparisons of a column agree with each other, and the engine needs to know nothing of numbers.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.errors import ModelError, TooLargeError
from unswayed.model.core import Cut, Model, Role, Variable
from unswayed.model.formulas import Atom, Formula, Iff, Not, Or, atoms_of
from unswayed.model.limits import MAX_CUTS
from unswayed.model.text import shown


def numeric_variable(name: str, cuts: Iterable[Cut], role: Role = Role.SENSOR) -> Variable:
    """The variable whose states are the ranges between these cuts, named as in `(50,80]`."""
    ordered = tuple(sorted(set(cuts)))
    if len(ordered) > MAX_CUTS:
        raise TooLargeError(f"{shown(name)} is compared with over {MAX_CUTS:,} numbers. Round them.")
    if not all(math.isfinite(cut.value) for cut in ordered):
        raise ModelError(f"{shown(name)} is compared with a number that is not finite. Correct it.")
    starts = ["(-inf", *(("(" if cut.strict else "[") + _spelled(cut.value) for cut in ordered)]
    ends = [*(_spelled(cut.value) + ("]" if cut.strict else ")") for cut in ordered), "inf)"]
    return Variable(name, tuple(map("{},{}".format, starts, ends)), role, ordered)


def _spelled(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")  # the addition turns -0 into 0


def _firsts(variable: Variable) -> Floats:
    """The smallest float in each range but the lowest."""
    return np.array([math.nextafter(it.value, math.inf) if it.strict else it.value for it in variable.cuts])


def range_of(variable: Variable, numbers: Floats) -> Ints:
    """The state of a numeric variable that each number lies in. NaN counts as the highest."""
    return np.asarray(np.searchsorted(_firsts(variable), numbers, side="right"))


def touched_ranges(variable: Variable, lower: Floats, upper: Floats) -> Bools:
    """By state and row, whether the interval from `lower` to `upper` holds a number of that range."""
    states = np.arange(variable.size)[:, None]
    return np.asarray((range_of(variable, lower) <= states) & (states <= range_of(variable, upper)))


def range_scores(variable: Variable, numbers: Floats) -> Floats:
    """The variable's columns by rows: 1 for the number's range, 0 for the rest, NaN for an empty cell."""
    return np.where(np.isnan(numbers), np.nan, touched_ranges(variable, numbers, numbers))


def range_intervals(variable: Variable, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Bounds on the variable's columns that hold `range_scores` of every number from `lower` to `upper`."""
    touched = touched_ranges(variable, lower, upper)
    certain = touched & (touched.sum(axis=0) == 1)
    empty = np.isnan(lower) | np.isnan(upper)
    return np.where(empty, np.nan, certain), np.where(empty, np.nan, touched)


def with_cuts(model: Model, cuts: Mapping[str, Collection[Cut]]) -> Model:
    """The model with further cuts in these variables or predicates. Its factors keep their meaning.

    A Boolean that nothing speaks of yet becomes numeric.
    """
    for index, variable in enumerate(model.variables):
        own = cuts.get(variable.name) or cuts.get(variable.name.partition("(")[0], ())
        if set(own).difference(variable.cuts):
            model = _refined(model, index, own)
    return model


def _refined(model: Model, index: int, cuts: Collection[Cut]) -> Model:
    old = model.variables[index]
    new = numeric_variable(old.name, [*old.cuts, *cuts], old.role)
    model = replace(model, variables=(*model.variables[:index], new, *model.variables[index + 1 :]))
    if not old.cuts:
        in_rules = any(atom.variable == index for rule in model.rules for atom in atoms_of(rule.formula))
        if old.states or in_rules or any(index in table.scope for table in model.tables):
            raise ModelError(f"{shown(old.name)} is not a number, so it cannot be compared. Rename one.")
        return model
    old_state = [0, *(sum(kept <= cut for kept in old.cuts) for cut in new.cuts)]
    parts: dict[Atom, list[Formula]] = {}
    for state, before in enumerate(old_state):
        parts.setdefault(Atom(index, before), []).append(Atom(index, state))
    tables = [
        replace(it, values=it.values.take(old_state, it.scope.index(index))) if index in it.scope else it
        for it in model.tables
    ]
    rules = [replace(rule, formula=_split(rule.formula, parts)) for rule in model.rules]
    return replace(model, rules=tuple(rules), tables=tuple(tables))


def _split(formula: Formula, parts: Mapping[Atom, list[Formula]]) -> Formula:
    """The formula with each of these atoms replaced by the disjunction of its parts."""
    match formula:
        case Atom():
            return Or(tuple(parts[formula])) if formula in parts else formula
        case Not(operand):
            return Not(_split(operand, parts))
        case Iff(left, right):
            return Iff(_split(left, parts), _split(right, parts))
        case Or(operands):  # the parts join it, so that it does not nest deeper with every cut
            split = (parts.get(it, [it]) if isinstance(it, Atom) else [_split(it, parts)] for it in operands)
            return Or(tuple(part for some in split for part in some))
        case _:
            return replace(formula, operands=tuple(_split(operand, parts) for operand in formula.operands))
