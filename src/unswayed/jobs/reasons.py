"""Why a row has no answer."""

from collections.abc import Iterator

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.frames import Words
from unswayed.model import Model
from unswayed.model.formulas import And, Atom, Cardinality, Formula, Iff, Not, OneOf, Or, operands_of

REASON = "row:reason"
_TOGETHER = "impossible: together, the scores of exactly 0 and 1 leave no world that the model allows"
_TABLE_CELLS_AT_ONCE = 1 << 22


def can_be_impossible(model: Model) -> bool:
    return (
        any(rule.weight is None for rule in model.rules)
        or any(variable.states is not None for variable in model.variables)
        or not all(table.values.all() for table in model.tables)
    )


def _outcomes(formula: Formula, open_states: list[Bools]) -> tuple[Bools, Bools]:
    """For each row, whether the formula may still be true, and whether false. It errs towards yes."""
    if isinstance(formula, Atom):
        states = open_states[formula.variable]
        return states[formula.state], states.sum(axis=0) > states[formula.state]
    parts = [_outcomes(operand, open_states) for operand in operands_of(formula)]
    true, false = np.array(parts, bool).reshape(len(parts), 2, open_states[0].shape[1]).swapaxes(0, 1)
    match formula:
        case Not():
            return false[0], true[0]
        case And():
            return np.asarray(true.all(axis=0)), np.asarray(false.any(axis=0))
        case Or():
            return np.asarray(true.any(axis=0)), np.asarray(false.all(axis=0))
        case Iff():
            return true.all(axis=0) | false.all(axis=0), (true[0] & false[1]) | (false[0] & true[1])
        case OneOf() | Cardinality():
            fewest = (~false).sum(axis=0)
            most = true.sum(axis=0)
            may_hold = np.maximum(fewest, formula.least) <= np.minimum(most, formula.most)
            return may_hold, (fewest < formula.least) | (most > formula.most)


def _breaches(model: Model, scores: Floats, given: Ints) -> Iterator[tuple[str, Bools]]:
    """Each hard factor, with the rows whose certain scores break it outright."""
    open_states = [np.ones((variable.size, scores.shape[1]), bool) for variable in model.variables]
    atoms = list(model.columns.values())
    for column, line in zip(given, scores, strict=True):
        atom = atoms[column]
        open_states[atom.variable][atom.state] = line != 0
        if model.variables[atom.variable].states is None:
            open_states[atom.variable][0] = line != 1
    for variable, states in zip(model.variables, open_states, strict=True):
        if variable.states is not None:
            yield f"every state of {variable.name} has a score of 0", np.asarray(~states.any(axis=0))
    for rule in model.rules:
        if rule.weight is None:
            yield f"the scores break {rule.source or 'a hard rule'}", ~_outcomes(rule.formula, open_states)[0]
    for table in model.tables:
        if not table.values.all() and table.values.size * scores.shape[1] <= _TABLE_CELLS_AT_ONCE:
            allowed = table.values[..., None] > 0
            for index in reversed(table.scope):
                allowed = np.asarray((allowed & open_states[index]).any(axis=-2))
            names = ", ".join(model.variables[index].name for index in table.scope)
            yield f"the table over {names} gives this evidence probability 0", ~allowed


def reasons(model: Model, scores: Floats, given: Ints, impossible: Bools) -> Words:
    """The column that says, for each impossible row, which rule it breaks."""
    codes = np.full(len(impossible), -1)
    words = dict[str, int]()
    if impossible.any():
        found = np.full(np.count_nonzero(impossible), -1)
        for reason, broken in _breaches(model, scores[:, impossible], given):
            if (fresh := broken & (found < 0)).any():
                found[fresh] = words.setdefault(f"impossible: {reason}", len(words))
                if found.min() >= 0:
                    break
        if found.min() < 0:
            found[found < 0] = words.setdefault(_TOGETHER, len(words))
        codes[impossible] = found
    return Words(REASON, codes, list(words))
