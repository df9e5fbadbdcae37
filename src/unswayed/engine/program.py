"""Terms laid out for the kernels: values get slots, and a slot is used again once its value is dead."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.circuit import LOG_CUSHION, ONE, ZERO, Circuit, false_leaf, true_leaf
from unswayed.engine.terms import INVERSE, LINEAR, Terms, adjoints, flatten, with_tangents
from unswayed.jit import kernel

OPEN = -1  # in place of a target: more terms of the same sum follow
TANGENT_BLOCKS = 5  # of the outputs of `tangent_program`


@dataclass(frozen=True, eq=False)
class Program:
    """Leaves keep their numbers as slots. An output is `value[a] * value[b] / value[c]`."""

    code: Ints  # (terms, 3): first operand, second operand, target
    log_constants: Floats
    constants: Floats
    outputs: Ints  # (outputs, 3)
    factors_of_z: Ints
    alarm: int  # this value is finite if and only if the outputs can be trusted
    slots: int

    def roundings(self) -> float:
        """The most rounding errors that pile up in one value. No terms cancel, so errors only add."""
        return _roundings(self.code, self.log_constants, np.full(self.slots, 2.0))


def marginal_program(circuit: Circuit, roots: Ints, boolean: Bools, variable_of: Ints) -> Program:
    """Output c is the marginal of column c."""
    terms, derivative, total, alarm = _differentiated(circuit, roots, boolean, variable_of)
    leaves = true_leaf(np.arange(len(boolean)))
    return _lay_out(terms, np.stack([derivative[leaves], leaves, total], axis=1), alarm, 2 * len(boolean) + 2)


def tangent_program(circuit: Circuit, roots: Ints, boolean: Bools, variable_of: Ints) -> Program:
    """Takes, as n more columns, a direction in the logs of the n columns' true leaves.

    Its five blocks of n outputs, all divided by Z, are the derivatives of Z in the true and in the false
    leaves, the tangents of those, and the tangent of Z.
    """
    terms, derivative, total, alarm = _differentiated(circuit, roots, boolean, variable_of)
    columns = np.arange(len(boolean))
    true = true_leaf(columns)
    direction = true_leaf(len(columns) + columns)

    def moved(values: np.ndarray) -> np.ndarray:
        """Make room for the direction's leaves."""
        return np.where(values < 2 * len(columns) + 2, values, values + 2 * len(columns))

    terms = Terms.of(moved(terms.target), moved(terms.first), moved(terms.second), terms.log_constant)
    derivative = moved(derivative)
    total = moved(total)
    alarm += 2 * len(columns)
    tangent_of = np.full(alarm + 1, ZERO)
    varying = np.concatenate([true, terms.target[terms.second != INVERSE]])
    tangent_of[varying] = varying + alarm + 1
    terms = Terms.joined(Terms.of(tangent_of[true], true, direction), with_tangents(terms, tangent_of))
    both = np.concatenate([derivative[true], derivative[false_leaf(columns)]])
    numerators = np.concatenate([both, tangent_of[both], tangent_of[total]])
    outputs = np.stack([numerators, np.full_like(numerators, ONE), np.tile(total, TANGENT_BLOCKS)], axis=1)
    terms = Terms.joined(terms, Terms.of(2 * alarm + 2, np.array([alarm, tangent_of[alarm]]), LINEAR))
    return _lay_out(terms, outputs, 2 * alarm + 2, 4 * len(columns) + 2)


def _differentiated(
    circuit: Circuit, roots: Ints, boolean: Bools, variable_of: Ints
) -> tuple[Terms, Ints, Ints, int]:
    """Both passes, then each variable's sum of unnormalised marginals, then the sum of those: the alarm."""
    forward, reached = flatten(circuit, roots)
    nodes = len(reached)
    columns = np.arange(len(boolean))
    derivative = np.where(reached, np.arange(nodes) + nodes, ZERO)[: 2 * len(columns) + 2]
    total = 2 * nodes + variable_of
    alarm = int(total.max(initial=2 * nodes)) + 1
    leaves = np.concatenate([true_leaf(columns), false_leaf(columns[boolean])])
    totals = Terms.of(np.concatenate([total, total[boolean]]), derivative[leaves], leaves)
    terms = Terms.joined(
        forward,
        adjoints(forward, roots, reached),
        totals[totals.target.argsort(kind="stable")],
        Terms.of(alarm, np.append(np.unique(total), ZERO), LINEAR),
    )
    return terms, derivative, total, alarm


def _lay_out(terms: Terms, outputs: Ints, alarm: int, leaves: int) -> Program:
    factors_of_z = terms.first[terms.second == INVERSE]
    ends = np.flatnonzero(np.diff(terms.target, append=-1))
    code = np.stack([terms.first, terms.second, np.full_like(terms.target, OPEN)], axis=1)
    code[ends, 2] = terms.target[ends]
    slot_of, slots = assign_slots(code, np.concatenate([outputs.ravel(), factors_of_z, [alarm]]), leaves)
    results = slot_of[outputs], slot_of[factors_of_z], int(slot_of[alarm])
    return Program(code, terms.log_constant, np.exp(terms.log_constant), *results, slots)


def assign_slots(code: Ints, kept: Ints, leaves: int) -> tuple[Ints, int]:
    """Rewrite `code` in slots. Its last column is the target; negative entries stay as they are."""
    values = max(leaves, int(code.max(initial=0)) + 1)
    slot_of = np.full(values, -1, np.int32)
    fixed = np.concatenate([np.arange(leaves), np.setdiff1d(kept, np.arange(leaves))])
    slot_of[fixed] = np.arange(len(fixed))
    return slot_of, _assign_slots(code, slot_of, len(fixed), np.empty(values + 1, np.int32))


@kernel
def _assign_slots(code: Ints, slot_of: Ints, fixed: int, free: Ints) -> int:
    """Going backward, a value takes a slot at its last use and gives it up where it is computed."""
    slots = fixed
    available = 0
    for step in range(len(code) - 1, -1, -1):
        for place in range(code.shape[1] - 1, -1, -1):
            value = code[step, place]
            if value < 0:
                continue
            if slot_of[value] < 0 and available:
                available -= 1
                slot_of[value] = free[available]
            elif slot_of[value] < 0:
                slot_of[value] = slots
                slots += 1
            code[step, place] = slot_of[value]
            if place == code.shape[1] - 1 and slot_of[value] >= fixed:
                free[available] = slot_of[value]
                available += 1
    return slots


@kernel
def _roundings(code: Ints, log_constants: Floats, errors: Floats) -> float:
    most = worst_term = 0.0
    terms = 0
    for step in range(len(code)):
        first, second, target = code[step]
        cushion = first == ONE and second == LINEAR and log_constants[step] == LOG_CUSHION
        if second != INVERSE and not cushion:  # an inverse is a common factor of what is later divided
            operands = errors[first] + (errors[second] if second >= 0 else 0.0)
            # Two roundings for the products, and the error of exp, which grows with its argument.
            worst_term = max(worst_term, operands + 2 + 2 * abs(log_constants[step]))
        terms += 1
        if target >= 0:
            errors[target] = worst_term + terms
            most = max(most, errors[target])
            worst_term = 0.0
            terms = 0
    return most
