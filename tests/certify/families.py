"""Small random models with the structure that each special route needs."""

from contextlib import suppress
from itertools import combinations

from tests.enumeration import Enumeration, booleans, implies
from unswayed.errors import ModelError
from unswayed.model import Model, Role, Rule, Variable
from unswayed.model.formulas import And, Atom, Cardinality, Iff, Not, OneOf, Or


def satisfiable(make):
    def retrying(*arguments, **options):
        while True:
            with suppress(ModelError):
                Enumeration(model := make(*arguments, **options))
                return model

    return retrying


def literal(rng, variable):
    return Not(Atom(variable)) if rng.random() < 0.3 else Atom(variable)


def weight(rng, scale, hard=0.4):
    return None if rng.random() < hard else float(rng.normal() * scale)


def pair_rule(rng, first, second, scale):
    return Rule(
        [Or((first, second)), Or((Not(first), second)), Iff(first, second)][rng.integers(3)],
        weight(rng, scale),
    )


def priors(rng, atoms, scale):
    return [Rule(atom, weight(rng, scale, hard=0.1)) for atom in atoms if rng.random() < 0.2]


@satisfiable
def pair_forest(rng, count, scale=2.0):
    rules = [
        pair_rule(rng, Atom(child), literal(rng, int(rng.integers(child))), scale)
        for child in range(1, count)
        if rng.random() < 0.9
    ]
    return Model(booleans(count), (*rules, *priors(rng, map(Atom, range(count)), scale)))


@satisfiable
def sibling_blocks(rng, scale=2.0):
    """Two blocks that share an atom, in each of which every pair has a rule."""
    pairs = [*combinations((0, 1, 2, 3), 2), *combinations((2, 4, 5), 2)]
    rules = [pair_rule(rng, Atom(first), literal(rng, second), scale) for first, second in pairs]
    return Model(booleans(6), tuple(rules))


def with_classes(rng, classes, others, many_valued, allow_none=False):
    """Variables, each class's atom, and the rule that joins them. The classes' columns come last."""
    if many_valued and rng.random() < 0.5:
        variable = Variable("class", tuple(f"c{state}" for state in range(classes)), Role.OPTIONAL)
        return (*booleans(others), variable), [Atom(others, state) for state in range(classes)], []
    atoms = [Atom(others + state) for state in range(classes)]
    return booleans(others + classes), atoms, [Rule(OneOf(tuple(atoms), allow_none))]


@satisfiable
def taxonomy(rng, classes, ancestors, scale=2.0, *, closed=True, many_valued=True, allow_none=False):
    """A child implies its parent. If `closed`, a parent implies one of its children too."""
    variables, atoms, rules = with_classes(rng, classes, ancestors, many_valued, allow_none)
    children = {node: [] for node in range(ancestors)}
    for node in range(1, ancestors):
        children[int(rng.integers(node))].append(Atom(node))
    for atom in atoms:
        children[int(rng.integers(ancestors))].append(atom)
    for node, own in children.items():
        rules += [Rule(Or((Not(child), Atom(node)))) for child in own]
        if closed:
            rules.append(Rule(Or((Not(Atom(node)), *own))))
    soft = [
        Rule(atom, weight(rng, scale, hard=0)) for atom in (*atoms, Atom(ancestors - 1)) if rng.random() < 0.3
    ]
    return Model(variables, (*rules, *soft))


@satisfiable
def attributes(rng, classes, count, scale=2.0, *, nested=False, many_valued=True):
    """Atoms that depend only on the class. If `nested`, each hangs on a prefix of the classes or on one."""
    variables, atoms, rules = with_classes(rng, classes, count, many_valued)
    for attribute in range(count):
        if nested:
            members = (
                atoms[: rng.integers(1, classes)] if rng.random() < 0.7 else [atoms[rng.integers(classes)]]
            )
            rules.append(pair_rule(rng, Or(tuple(members)), literal(rng, attribute), scale))
        else:
            rules += [
                Rule(Or((Not(atom), literal(rng, attribute))), weight(rng, scale))
                for atom in atoms
                if rng.random() < 0.7
            ]
    return Model(variables, (*rules, *priors(rng, [*atoms, Atom(0)], scale)))


@satisfiable
def counted(rng, members, scale=2.0, *, hard=None):
    """A count of the first atoms, and two more atoms: one perhaps for its result, and one beside a member."""
    operands = tuple(literal(rng, member) for member in range(members))
    number = int(rng.integers(1, members))
    one_sided = [Cardinality(operands, number, members), Cardinality(operands, 0, number)][rng.integers(2)]
    if hard or (hard is None and rng.random() < 0.4):
        ranged = Cardinality(operands, number, int(rng.integers(number, members + 1)))
        rule = Rule([one_sided, ranged, Not(one_sided)][rng.integers(3)])
    else:
        soft = Rule(one_sided, weight(rng, scale, hard=0))
        rule = soft if rng.random() < 0.2 else pair_rule(rng, one_sided, Atom(members), scale)
    beside = [
        Rule(implies(members + 1, 0), weight(rng, scale)),
        Rule(And((Atom(0), Atom(members + 1))), scale),
    ]
    return Model(booleans(members + 2), (rule, beside[rng.integers(2)], *priors(rng, [Atom(1)], scale)))
