"""Weights such as 1e30, which people write for a rule that is all but hard."""

import math
from dataclasses import replace

from unswayed.errors import ModelError
from unswayed.model.core import Model, Rule
from unswayed.model.formulas import TRUE, Not

# In a world that pays a weight of this size, float64 still holds the small weights to five decimal places.
LARGEST_SOFT_WEIGHT = 1e11


def with_large_weights_hard(model: Model) -> Model:
    """The model with a hard rule for each weight that no other weights and no uncertain scores can outweigh.

    Wherever some world obeys those rules, the other worlds have probability 0 in float64, so no answer
    changes. Where none does, rounding would swallow the small weights. Hard rules turn that wrong answer
    into a refusal that names them.

    Raises:
        ModelError: The weights overflow.
    """
    if not math.isfinite(sum(abs(rule.weight) for rule in model.rules if rule.weight)):
        raise ModelError("The weights overflow when they are added up. Make the largest rules hard.")
    smaller = 0.0
    for size in sorted(abs(rule.weight) for rule in model.rules if rule.weight and rule.formula != TRUE):
        if size > max(LARGEST_SOFT_WEIGHT, 2 * smaller):
            return replace(model, rules=_hard_from(size, model.rules))
        smaller += size
    return model


def _hard_from(size: float, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    changed = []
    gained = 0.0  # by every world that is still possible, which log Z must go on counting
    for rule in rules:
        if rule.weight is None or abs(rule.weight) < size or rule.formula == TRUE:
            changed.append(rule)
        else:
            changed.append(Rule(rule.formula if rule.weight > 0 else Not(rule.formula), None, rule.source))
            gained += max(rule.weight, 0.0)
    return (*changed, Rule(TRUE, gained)) if gained else tuple(changed)
