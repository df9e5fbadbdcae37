"""A formula with logical variables, turned into ground formulas against the evidence.

All groundings are first judged at once, as arrays in three-valued logic. Only those that the evidence
leaves open are built.
"""

from collections.abc import Mapping
from functools import reduce
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from unswayed.model.formulas import FALSE, TRUE, And, Formula, Iff, Not, OneOf, Or
from unswayed.model.language.scopes import Scopes
from unswayed.model.language.statements import ground_name
from unswayed.model.language.syntax import Branch, Connective, Equal, Leaf, Node, Term
from unswayed.model.text import no_such_atom

Truths: TypeAlias = NDArray[np.int8]
# With these values, not, and, or and iff are minus, minimum, maximum and product.
NO, OPEN, YES = range(-1, 2)
_THREE_VALUED = {Connective.AND: np.minimum, Connective.OR: np.maximum, Connective.IFF: np.multiply}


def negation(operand: Formula) -> Formula:
    return FALSE if operand is TRUE else TRUE if operand is FALSE else Not(operand)


def one_of(operands: list[Formula], *, allow_none: bool) -> Formula:
    holding = sum(operand is TRUE for operand in operands)
    rest = [operand for operand in operands if operand is not TRUE and operand is not FALSE]
    if holding:
        return _junction([Not(operand) for operand in rest], conjunctive=True) if holding == 1 else FALSE
    if not rest:
        return TRUE if allow_none else FALSE
    return OneOf(tuple(rest), allow_none)


def _junction(operands: list[Formula], *, conjunctive: bool) -> Formula:
    neutral, deciding = (TRUE, FALSE) if conjunctive else (FALSE, TRUE)
    rest = []
    for operand in operands:
        if operand is deciding:
            return deciding
        if operand is not neutral:
            rest.append(operand)
    if len(rest) < 2:
        return rest[0] if rest else neutral
    return And(tuple(rest)) if conjunctive else Or(tuple(rest))


def _equivalence(left: Formula, right: Formula) -> Formula:
    for known, other in ((left, right), (right, left)):
        if known is TRUE or known is FALSE:
            return other if known is TRUE else negation(other)
    return Iff(left, right)


class Grounder:
    """`meanings` holds each column's atom, or TRUE or FALSE where the evidence fixes it."""

    def __init__(self, scopes: Scopes, meanings: Mapping[str, Formula]) -> None:
        self._scopes = scopes
        self._meanings = meanings
        self._domains = [list(scopes.domain(axis)) for axis in range(len(scopes.terms))]
        self._values = [""] * len(self._domains)

    def bind(self, positions: list[int]) -> None:
        """Give each free variable the constant at this position of its type."""
        for axis, position in zip(self._scopes.free.values(), positions, strict=True):
            self._values[axis] = self._domains[axis][position]

    def binding(self) -> str:
        return ", ".join(f"{name} = {self._values[axis]}" for name, axis in self._scopes.free.items())

    def ground(self, node: Node) -> Formula:
        if isinstance(node, Leaf):
            return self._meaning(node.head, ground_name(node.head.name, [*map(self._value, node.arguments)]))
        if isinstance(node, Equal):
            if self._names_state(node):
                return self._meaning(node.left, f"{node.left.name}={node.right.name}")
            return TRUE if self._value(node.left) == self._value(node.right) else FALSE
        if node.bound:
            return self._expand(node)
        operands = [self.ground(operand) for operand in node.operands]
        match node.kind:
            case Connective.NOT:
                return negation(operands[0])
            case Connective.AND | Connective.OR:
                return _junction(operands, conjunctive=node.kind is Connective.AND)
            case Connective.IFF:
                return _equivalence(*operands)
            case _:
                return one_of(operands, allow_none=node.kind is Connective.AT_MOST_ONE)

    def screen(self, node: Node, evidence: Mapping[str, Truths]) -> Truths:
        """NO, OPEN or YES for every grounding, with one axis for each free variable."""
        free = list(self._scopes.free.values())
        shape = [len(domain) if axis in free else 1 for axis, domain in enumerate(self._domains)]
        verdicts = np.broadcast_to(self._screen(node, evidence), shape)
        return verdicts.reshape([shape[axis] for axis in free])

    def _names_state(self, node: Equal) -> bool:
        return node.left.offset not in self._scopes.axes and node.right.offset not in self._scopes.axes

    def _meaning(self, term: Term, column: str) -> Formula:
        if column not in self._meanings:
            raise self._scopes.error(term, no_such_atom(column, self._meanings))
        return self._meanings[column]

    def _value(self, term: Term) -> str:
        axis = self._scopes.axes.get(term.offset)
        return term.name if axis is None else self._values[axis]

    def _expand(self, node: Branch) -> Formula:
        axes = [self._scopes.axes[term.offset] for term in node.bound]
        copies = []
        for constants in product(*(self._domains[axis] for axis in axes)):
            for axis, constant in zip(axes, constants, strict=True):
                self._values[axis] = constant
            copies.append(self.ground(node.operands[0]))
        return _junction(copies, conjunctive=node.kind is Connective.FORALL)

    def _positions(self, term: Term, constants: Mapping[str, int]) -> NDArray[np.intp]:
        """Where the term's values stand among the constants (-1 for nowhere), along the term's own axis."""
        axis = self._scopes.axes.get(term.offset)
        names = [term.name] if axis is None else self._domains[axis]
        shape = [-1 if other == axis else 1 for other in range(len(self._domains))]
        return np.array([constants.get(name, -1) for name in names], np.intp).reshape(shape)

    def _screen(self, node: Node, evidence: Mapping[str, Truths]) -> Truths:
        signature = self._scopes.signature
        if isinstance(node, Leaf) and node.arguments:
            types = signature.predicates[node.head.name]
            domains = [signature.constants[type_name] for type_name in types]
            return evidence[node.head.name][tuple(map(self._positions, node.arguments, domains))]
        if isinstance(node, Equal) and not self._names_state(node):
            variable = node.left if node.left.offset in self._scopes.axes else node.right
            domain = self._scopes.domain(self._scopes.axes[variable.offset])
            same = self._positions(node.left, domain) == self._positions(node.right, domain)
            return np.where(same, np.int8(YES), np.int8(NO))
        if not isinstance(node, Branch) or node.kind in (Connective.EXACTLY_ONE, Connective.AT_MOST_ONE):
            return np.full([1] * len(self._domains), OPEN, np.int8)  # settled as each grounding is built
        operands = (self._screen(operand, evidence) for operand in node.operands)
        if node.bound:
            axes = tuple(self._scopes.axes[term.offset] for term in node.bound)
            extreme = np.max if node.kind is Connective.EXIST else np.min
            return np.asarray(extreme(next(operands), axis=axes, keepdims=True))
        if node.kind is Connective.NOT:
            return -next(operands)
        return reduce(_THREE_VALUED[node.kind], operands)
