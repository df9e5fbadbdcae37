"""Many groundings of a rule, judged against the evidence at once, as arrays in three-valued logic."""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np

from unswayed.arrays import Ints
from unswayed.model.language.joins import Relation
from unswayed.model.language.predicates import NO, OPEN, YES, GroundPredicate, Truths
from unswayed.model.language.scopes import Scopes
from unswayed.model.language.syntax import Branch, Connective, Equal, Leaf, Node, Term

_THREE_VALUED = {Connective.AND: np.minimum, Connective.OR: np.maximum, Connective.IFF: np.multiply}


class Screen:
    """The groundings in a relation, or all of them, laid out along the dimensions of arrays.

    Each logical variable has a dimension, except that those of the relation share one, for its rows.
    """

    def __init__(
        self, scopes: Scopes, predicates: Mapping[str, GroundPredicate], relation: Relation | None
    ) -> None:
        self._scopes = scopes
        self._predicates = predicates
        self._free = list(scopes.free.values())
        self._open = np.full([1] * len(scopes.terms), OPEN, np.int8)
        self._grid = [self._along(axis, scopes.values(axis)) for axis in range(len(scopes.terms))]
        if relation:
            for axis, column in zip(relation.axes, relation.rows.T, strict=True):
                self._grid[axis] = self._along(relation.axes[0], column)
        lengths = zip(self._open.shape, *(self._grid[axis].shape for axis in self._free), strict=True)
        self._shape = [math.prod(set(along)) for along in lengths]  # all are 1, or the same other length
        self.groundings = math.prod(self._shape)

    def verdicts(self, node: Node, *, quantifiers: bool) -> Truths:
        """NO, OPEN or YES for each grounding. Without `quantifiers`, those parts count as open."""
        return np.broadcast_to(self._judged(node, quantifiers), self._shape)

    def bindings(self, places: tuple[Ints, ...]) -> list[list[int]]:
        """The free variables' values at these indices of the verdicts, in ascending order."""
        if not self._free:
            return [[] for _ in places[0]]
        values = np.array([np.broadcast_to(self._grid[axis], self._shape)[places] for axis in self._free])
        return list(values.T[np.lexsort(values[::-1])].tolist())

    def _along(self, axis: int, values: Ints) -> Ints:
        return values.reshape([len(values) if other == axis else 1 for other in range(self._open.ndim)])

    def _positions(self, term: Term, type_name: str) -> Ints:
        """Where the term's values stand among the constants of a type, with -1 for nowhere."""
        signature = self._scopes.signature
        constants = signature.constants[type_name]
        if (axis := self._scopes.axes.get(term.offset)) is None:
            return np.full(self._open.shape, constants.get(term.name, -1))
        if (own_type := self._scopes.types[axis]) == type_name:
            places = signature.after(type_name, self._scopes.steps.get(term.offset, 0))
        else:
            places = np.array([constants.get(name, -1) for name in signature.constants[own_type]])
        return np.asarray(places[self._grid[axis]])

    def _judged(self, node: Node, quantifiers: bool) -> Truths:
        if isinstance(node, Leaf):
            if not node.arguments or (table := self._predicates[node.head.name].table) is None:
                return self._open
            types = self._scopes.signature.predicates[node.head.name]
            return np.asarray(table[tuple(map(self._positions, node.arguments, types))])
        if isinstance(node, Equal):
            if self._scopes.names_state(node):
                return self._open
            variable = node.left if node.left.offset in self._scopes.axes else node.right
            type_name = self._scopes.types[self._scopes.axes[variable.offset]]
            same = self._positions(node.left, type_name) == self._positions(node.right, type_name)
            return np.where(same, np.int8(YES), np.int8(NO))
        if node.kind is Connective.COUNT or (node.bound and not quantifiers):
            return self._open  # settled as each grounding is built
        operands = (self._judged(operand, quantifiers) for operand in node.operands)
        if node.bound:
            return self._quantified(node, next(operands))
        return -next(operands) if node.kind is Connective.NOT else reduce(_THREE_VALUED[node.kind], operands)

    def _quantified(self, node: Branch, body: Truths) -> Truths:
        axes = self._scopes.bound_by(node)
        exists = node.kind is Connective.EXIST
        if not all(self._grid[axis].size for axis in axes):  # a sequence that is too short for its steps
            return np.full_like(self._open, NO if exists else YES)
        extreme = np.max if exists else np.min
        return np.asarray(extreme(body, axis=axes, keepdims=True))
