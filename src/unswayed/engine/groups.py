"""Finding the sets of atoms that hard rules make mutually exclusive."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from unswayed.model import Model
from unswayed.model.formulas import And, Atom, Formula, Not, OneOf, Or


@dataclass(frozen=True, slots=True)
class ExclusiveGroup:
    """Boolean variables of which at most one holds: exactly one, unless `allow_none`."""

    members: tuple[int, ...]
    allow_none: bool


def conjuncts(formula: Formula) -> Iterator[Formula]:
    """Smaller formulas that all hold exactly when this one does."""
    match formula:
        case And(operands):
            for operand in operands:
                yield from conjuncts(operand)
        case Or((Not(Atom()) as unless, And(operands))):
            for operand in operands:
                yield from conjuncts(Or((unless, operand)))
        case _:
            yield formula


def exclusive_groups(model: Model) -> list[ExclusiveGroup]:
    """Disjoint groups: the declared ones, largest first, and then cliques of pairwise exclusions."""
    declared = []
    rivals = defaultdict(set)
    hard = (formula for rule in model.rules if rule.weight is None for formula in conjuncts(rule.formula))
    for formula in hard:
        match formula:
            case OneOf(operands, allow_none) if members := _plain_atoms(model, operands):
                declared.append(ExclusiveGroup(members, allow_none))
            case Not(And((first, second))) | Or((Not(first), Not(second))):
                if members := _plain_atoms(model, (first, second)):
                    rivals[members[0]].add(members[1])
                    rivals[members[1]].add(members[0])
    groups = []
    taken = set[int]()
    for group in sorted(declared, key=lambda group: (group.allow_none, -len(group.members))):
        if taken.isdisjoint(group.members):
            groups.append(group)
            taken.update(group.members)
    for seed in sorted(rivals, key=lambda variable: -len(rivals[variable])):
        clique = [seed]
        candidates = set() if seed in taken else rivals[seed] - taken
        for candidate in sorted(candidates, key=lambda other: (-len(rivals[other] & candidates), other)):
            if rivals[candidate].issuperset(clique):
                clique.append(candidate)
        if len(clique) > 2:  # a pair is as cheap as an ordinary factor
            groups.append(ExclusiveGroup(tuple(sorted(clique)), allow_none=True))
            taken.update(clique)
    return groups


def _plain_atoms(model: Model, operands: tuple[Formula, ...]) -> tuple[int, ...]:
    """The operands' variables if they are two or more distinct, unnegated Booleans, and otherwise nothing."""
    members = tuple(
        operand.variable
        for operand in operands
        if isinstance(operand, Atom)
        and operand.state == 1
        and model.variables[operand.variable].states is None
    )
    return members if len(set(members)) == len(operands) > 1 else ()
