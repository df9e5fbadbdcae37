"""Rules for which a sensor's silence is an argument.

Under `4 toxic => unsafe`, a low score satisfies the rule and leaves `unsafe` alone. With no score, `toxic` is
as likely true as false, so the rule raises `unsafe`: an outage of the sensor sounds the alarm.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from unswayed.arrays import Ints
from unswayed.diagnostics.rule_checks import Finding, by_name
from unswayed.engine import Engine
from unswayed.model import Model, Role, Rule
from unswayed.model.formulas import And, Atom, Cardinality, Formula, Iff, Not, Or, atoms_of
from unswayed.names import listing

_QUIET_SCORE = 0.01
_NOTABLE_RISE = 0.05  # in the conclusion's log-odds
_MOST_WORK = 2e9  # multiply-adds
_CHECK_COST = 1e5  # what one check costs beyond the engine's two rows

Literal = tuple[Atom, bool]


def _literals(formula: Formula, positive: bool) -> Iterator[Literal]:
    """Each atom, with the truth value that helps the formula to be `positive`. In `<=>`, both values do."""
    match formula:
        case Atom():
            yield formula, positive
        case Not(operand):
            yield from _literals(operand, not positive)
        case And(operands) | Or(operands):
            for operand in operands:
                yield from _literals(operand, positive)
        case Cardinality(operands, least, most):
            for operand in operands:
                if least > 0:
                    yield from _literals(operand, positive)
                if most < len(operands):
                    yield from _literals(operand, not positive)
        case Iff():
            yield from product(atoms_of(formula), (True, False))


def _premises(model: Model, rule: Rule, silent: set[Atom]) -> tuple[list[Atom], list[Atom]]:
    """The rule's silent premises and the atoms that it concludes, however it was spelled."""
    literals = dict.fromkeys(_literals(rule.formula, rule.weight is None or rule.weight > 0))
    one_sided = [(atom, helps) for atom, helps in literals if (atom, not helps) not in literals]
    premises = [atom for atom, helps in one_sided if not helps and atom in silent]
    concluded = [atom for atom, helps in one_sided if helps]
    if rule.weight is None:  # between sensors, a hard rule states a hierarchy and argues for nothing
        concluded = [atom for atom in concluded if model.variables[atom.variable].role is Role.LATENT]
    return premises, concluded


def _rises(engine: Engine, given: Ints, silenced: list[int], conclusions: list[int]) -> bool:
    """Whether a conclusion is likelier with no score in these columns than with a low one."""
    scores = np.full((len(given), 2), np.nan)
    scores[engine.trust.boolean[given]] = _QUIET_SCORE
    scores[np.isin(given, silenced)] = _QUIET_SCORE, np.nan
    marginals = engine.run(scores, given, np.array(conclusions, np.int64), threads=1).marginals
    with np.errstate(divide="ignore", invalid="ignore"):
        quiet, silent = np.log(marginals / (1 - marginals)).T
        return bool((silent - quiet > _NOTABLE_RISE).any())


def alarming_silences(engine: Engine, given: Ints, empty: Ints) -> list[Finding]:
    """The rules that argue for their conclusion when the `empty` ones of the `given` columns have no score.

    Each is confirmed by the engine, with all other sensors low. A large model has its first rules checked.
    """
    model = engine.model
    names = list(model.columns)
    position = {atom: column for column, atom in enumerate(model.columns.values())}
    unfilled = empty[np.isnan(engine.trust.empty_odds[empty, 0])]
    silent = {model.columns[names[column]] for column in unfilled}
    checks_left = int(_MOST_WORK / (2 * engine.cost + len(given) + _CHECK_COST))
    findings = []
    for name, groundings in by_name(model).items():
        parts = (_premises(model, model.rules[index], silent) for index in groundings)
        premises, concluded = next((part for part in parts if all(part)), ([], []))
        if not premises or checks_left <= 0:
            continue
        checks_left -= 1
        sensors = [position[atom] for atom in premises]
        conclusions = [position[atom] for atom in concluded]
        if _rises(engine, given, sensors, conclusions):
            cause = listing([names[column] for column in sensors])
            effect = listing([names[column] for column in conclusions])
            findings.append(Finding(f"With no score for {cause}, it argues for {effect}", (name,)))
    return findings


REMEDY = (
    "Say what an empty cell counts as, with a line such as `trust SENSOR empty=0.01`; `unswayed fit` learns "
    "those lines. Or write the rule with `<=>`, so that silence favours neither side."
)
