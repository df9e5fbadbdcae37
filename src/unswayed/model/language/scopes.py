"""Which terms of a formula are logical variables, and over which constants each one ranges."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from unswayed.errors import ModelError, TooLargeError, UnswayedError
from unswayed.model.language.syntax import Branch, Equal, Leaf, Node, Term
from unswayed.model.limits import MAX_SCOPE
from unswayed.model.text import Text, shown
from unswayed.names import listing, suggestion

_DECLARE_STATES = "Declare states as in `sensor species = {dog, cat}`."


@dataclass
class Signature:
    """The names that a formula may use."""

    predicates: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the type of each argument
    constants: dict[str, dict[str, int]] = field(default_factory=dict)  # by type, with their positions
    states: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of many-valued variables
    marked: bool = False  # variables are spelled `?x`, so that lower-case names are constants

    def add(self, type_name: str, constant: str) -> None:
        constants = self.constants.setdefault(type_name, {})
        constants.setdefault(constant, len(constants))


def leaves(node: Node) -> Iterator[Leaf | Equal]:
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, Branch):
            pending.extend(reversed(node.operands))
        else:
            yield node


@dataclass
class Scopes:
    """The logical variables of one formula, numbered as axes. Two quantifiers over `x` make two axes."""

    signature: Signature
    text: Text
    start: int
    axes: dict[int, int] = field(default_factory=dict)  # by the offset of each term that is a variable
    terms: list[Term] = field(default_factory=list)  # by axis: where it first stands
    types: dict[int, str] = field(default_factory=dict)  # by axis
    free: dict[str, int] = field(default_factory=dict)
    constants: list[tuple[str, Term]] = field(default_factory=list)  # arguments, with their types

    def error(self, term: Term, message: str, kind: type[UnswayedError] = ModelError) -> UnswayedError:
        return self.text.error(self.start + term.offset, message, kind)

    def resolve(self, node: Node) -> "Scopes":
        self._visit(node, {})
        for axis, term in enumerate(self.terms):
            if axis not in self.types:
                hint = suggestion(term.name, self.signature.states, _DECLARE_STATES)
                problem = "is neither an argument of a predicate nor a variable with states."
                raise self.error(term, f"{shown(term.name)} {problem} {hint}")
            if self.free.get(term.name, axis) != axis:
                raise self.error(
                    term,
                    f"{shown(term.name)} also stands outside this quantifier. "
                    "Put all that the quantifier covers in one pair of brackets, or rename the variable.",
                )
        return self

    def check_spelling(self) -> None:
        """Once all constants are known: refuse a variable that could as well be one of them."""
        for axis in self.free.values():
            term = self.terms[axis]
            if term.name in self.signature.constants.get(self.types[axis], ()):
                raise self.error(
                    term,
                    f"{shown(term.name)} is spelled as a variable, and is also a constant. "
                    "Put it in quotes for the constant, or rename the variable.",
                )

    def domain(self, axis: int) -> Mapping[str, int]:
        return self.signature.constants[self.types[axis]]

    def groundings(self) -> int:
        return math.prod(len(self.domain(axis)) for axis in self.free.values())

    def size(self, node: Node) -> int:
        """The number of atoms in one grounding."""
        if not isinstance(node, Branch):
            return 1
        copies = math.prod(len(self.domain(self.axes[term.offset])) for term in node.bound)
        return copies * sum(self.size(operand) for operand in node.operands)

    def _new_axis(self, term: Term) -> int:
        if len(self.terms) == MAX_SCOPE:
            raise self.error(
                term, f"a rule has at most {MAX_SCOPE} logical variables. Split it.", TooLargeError
            )
        self.axes[term.offset] = len(self.terms)
        self.terms.append(term)
        return len(self.terms) - 1

    def _axis(self, term: Term, bound: dict[str, int]) -> int | None:
        if term.quoted:
            return None
        if term.name in bound:
            return self.axes.setdefault(term.offset, bound[term.name])
        if not (term.name[0] == "?" or (term.name[0].islower() and not self.signature.marked)):
            return None
        if term.name not in self.free:
            self.free[term.name] = self._new_axis(term)
        return self.axes.setdefault(term.offset, self.free[term.name])

    def _visit(self, node: Node, bound: dict[str, int]) -> None:
        if isinstance(node, Branch):
            if node.bound:
                bound = bound | {term.name: self._new_axis(term) for term in node.bound}
            for operand in node.operands:
                self._visit(operand, bound)
        elif isinstance(node, Equal):
            self._visit_equal(node, bound)
        elif node.arguments:
            self._visit_call(node, bound)
        elif (name := node.head.name) in self.signature.predicates:
            raise self.error(node.head, f"{shown(name)} is a predicate. Give its arguments.")
        elif name in self.signature.states:
            example = shown(f"{name}={self.signature.states[name][0]}")
            raise self.error(node.head, f"{shown(name)} has named states. Name one, as in {example}.")

    def _visit_equal(self, node: Equal, bound: dict[str, int]) -> None:
        name = node.left.name
        if name in self.signature.states and name not in bound:
            if node.right.name not in (states := self.signature.states[name]):
                message = f"{shown(name)} has no state {shown(node.right.name)}."
                raise self.error(node.right, f"{message} Use one of {listing(states)}.")
        elif [self._axis(node.left, bound), self._axis(node.right, bound)] == [None, None]:
            hint = suggestion(name, self.signature.states, _DECLARE_STATES)
            raise self.error(node.left, f"{shown(name)} is not a variable with states. {hint}")

    def _visit_call(self, node: Leaf, bound: dict[str, int]) -> None:
        name = node.head.name
        if (types := self.signature.predicates.get(name)) is None:
            known = [*self.signature.predicates, "exactly_one", "at_most_one"]
            remedy = "Declare it with the types of its arguments, as in `Friends(person, person)`."
            hint = suggestion(name, known, remedy)
            raise self.error(node.head, f"the predicate {shown(name)} is not declared. {hint}")
        if len(types) != len(node.arguments):
            message = f"{shown(name)} takes {len(types)} argument(s), not {len(node.arguments)}."
            raise self.error(node.head, f"{message} Follow its declaration.")
        for type_name, term in zip(types, node.arguments, strict=True):
            if (axis := self._axis(term, bound)) is None:
                self.constants.append((type_name, term))
            elif self.types.setdefault(axis, type_name) != type_name:
                raise self.error(
                    term,
                    f"{shown(term.name)} has the type {shown(type_name)} here and "
                    f"{shown(self.types[axis])} before. Use two variables.",
                )
