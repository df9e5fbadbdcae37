"""Which terms of a formula are logical variables, and over which constants each one ranges."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from unswayed.arrays import Ints
from unswayed.errors import ModelError, TooLargeError, UnswayedError
from unswayed.model.core import Cut
from unswayed.model.language.signature import Signature
from unswayed.model.language.syntax import COUNTS, Branch, Connective, Equal, Leaf, Node, Term
from unswayed.model.limits import MAX_SCOPE
from unswayed.model.text import Text, shown
from unswayed.names import listing, suggestion

_DECLARE_STATES = "Declare states as in `sensor species = {dog, cat}`."
_STEP_BACK = re.compile(r"(\w+)(-[0-9]{1,9})")  # a name may hold a hyphen, so the parser takes this for one


def leaves(node: Node) -> Iterator[Leaf | Equal]:
    """The atoms and equalities of a formula, from left to right."""
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, Branch):
            pending.extend(reversed(node.operands))
        else:
            yield node


def compared_cuts(node: Node) -> dict[str, set[Cut]]:
    """The cuts that a formula's comparisons make, by the name of the column or predicate."""
    cuts: dict[str, set[Cut]] = {}
    for leaf in leaves(node):
        if isinstance(leaf, Leaf) and leaf.comparison:
            cuts.setdefault(leaf.head.name, set()).add(leaf.comparison.cut)
    return cuts


class Scopes:
    """The logical variables of one formula, numbered as axes. Two quantifiers over `x` make two axes.

    Attributes:
        axes: The axis of each term that is a variable, by the term's offset.
        steps: The step of each term such as `t+1`, by its offset.
        terms: By axis, where the variable first stands.
        types: By axis, the variable's type.
        free: The axes of the variables that no quantifier binds, by name.
        constants: The arguments that are constants, with their types.
        counts_predicate: Whether a count runs over all atoms of a predicate.
    """

    def __init__(self, signature: Signature, text: Text, start: int, node: Node) -> None:
        self.signature = signature
        self.text = text
        self.start = start
        self.axes: dict[int, int] = {}
        self.steps: dict[int, int] = {}
        self.terms: list[Term] = []
        self.types: dict[int, str] = {}
        self.free: dict[str, int] = {}
        self.constants: list[tuple[str, Term]] = []
        self.counts_predicate = False
        self._node = node
        self._values: dict[int, Ints] = {}
        self._visit(node, {})
        if self.terms:
            self._check_variables()

    def error(self, term: Term, message: str, kind: type[UnswayedError] = ModelError) -> UnswayedError:
        """An error that points at a term."""
        return self.text.error(self.start + term.offset, message, kind)

    def _check_variables(self) -> None:
        compared = compared_cuts(self._node)
        for axis, term in enumerate(self.terms):
            if axis not in self.types:
                hint = suggestion(term.name, self.signature.states, _DECLARE_STATES)
                problem = "is neither an argument of a predicate nor a variable with states."
                raise self.error(term, f"{shown(term.name)} {problem} {hint}")
            if term.name in compared:
                message = "comparisons are of numeric columns, and this is a logical variable."
                raise self.error(term, f"{message} List the constants that pass as a closed predicate.")
            if self.free.get(term.name, axis) != axis:
                raise self.error(
                    term,
                    f"{shown(term.name)} also stands outside this quantifier. "
                    "Put all that the quantifier covers in one pair of brackets, or rename the variable.",
                )

    def check_constants(self) -> None:
        """Once all constants are known: refuse a variable that could be one, and a step with no meaning."""
        for offset, step in self.steps.items():
            self._check_step(self.axes[offset], step)
        for axis in self.free.values():
            term = self.terms[axis]
            if term.name in self.signature.constants.get(self.types[axis], ()):
                raise self.error(
                    term,
                    f"{shown(term.name)} is spelled as a variable, and is also a constant. "
                    "Put it in quotes for the constant, or rename the variable.",
                )

    def values(self, axis: int) -> Ints:
        """The positions of the constants that a variable takes: those from which none of its steps leaves."""
        if axis not in self._values:
            steps = {0, *(step for offset, step in self.steps.items() if self.axes[offset] == axis)}
            stays = [self.signature.after(self.types[axis], step) >= 0 for step in steps]
            self._values[axis] = np.flatnonzero(np.all(stays, axis=0))
        return self._values[axis]

    def groundings(self, axes: Iterable[int]) -> int:
        """The number of values that these variables take together."""
        return math.prod(len(self.values(axis)) for axis in axes)

    def bound_by(self, node: Branch) -> tuple[int, ...]:
        """The axes of a quantifier's variables."""
        return tuple(self.axes[term.offset] for term in node.bound)

    def names_state(self, node: Equal) -> bool:
        """Whether this is `VAR=state`, and not the equality of two terms."""
        return node.left.offset not in self.axes and node.right.offset not in self.axes

    def _check_step(self, axis: int, step: int) -> None:
        type_name = self.types[axis]
        places = self.signature.after(type_name, step)
        if type_name in self.signature.unordered and not self.signature.is_numbered(type_name):
            raise self.error(
                self.terms[axis],
                f"a step needs an order, and the constants of {shown(type_name)} have none. "
                f"Number them, or list them all in order, as in `{type_name} = {{A, B}}`.",
            )
        if len(places) > abs(step) and places.max() < 0:
            raise self.error(
                self.terms[axis],
                f"no constants of {shown(type_name)} differ by {abs(step)}, so this rule never applies. "
                "Change the step, or number them without gaps.",
            )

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
            if node.kind is Connective.COUNT:
                self._visit_count(node, bound)
                return
            for operand in node.operands:
                self._visit(operand, bound)
        elif isinstance(node, Equal):
            self._visit_equal(node, bound)
        elif node.arguments:
            self._visit_call(node, bound)
        elif (name := node.head.name) in self.signature.predicates:
            raise self.error(node.head, f"{shown(name)} is a predicate. Give its arguments.")
        elif name in self.signature.states and name not in self.signature.numeric and not node.comparison:
            example = shown(f"{name}={self.signature.states[name][0]}")
            raise self.error(node.head, f"{shown(name)} has named states. Name one, as in {example}.")

    def _visit_count(self, node: Branch, bound: dict[str, int]) -> None:
        for operand in node.operands:
            match operand:
                case Leaf(head, (), None) if head.name in self.signature.predicates:
                    self.counts_predicate = True
                case _:
                    self._visit(operand, bound)
        match node.operands:
            case [Leaf(head, arguments)] if max(node.least, node.most or 0) > 1 and arguments:
                message = (
                    f"this counts one atom at a time. To count them all, write {shown(head.name)} alone."
                )
                raise self.error(head, message)

    def _stepped(self, term: Term, type_name: str, bound: dict[str, int]) -> Term:
        """Read `t-1` as a step if its type is numbered, or if the formula has a variable `t`."""
        if term.quoted or term.step or not (found := _STEP_BACK.fullmatch(term.name)):
            return term
        name = found[1]
        if name not in bound:
            calls = (leaf for leaf in leaves(self._node) if isinstance(leaf, Leaf))
            is_used = any(argument.name == name for leaf in calls for argument in leaf.arguments)
            is_variable = name[0].islower() and not self.signature.marked
            if not is_variable or not (is_used or self.signature.is_numbered(type_name)):
                return term
        return replace(term, name=name, step=int(found[2]))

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
            if name in COUNTS:
                raise self.error(
                    node.head, f"a count starts with a whole number, as in `{name}(2, a, b, c)`."
                )
            known = [*self.signature.predicates, "exactly_one", "at_most_one", *COUNTS]
            remedy = "Declare it with the types of its arguments, as in `Friends(person, person)`."
            hint = suggestion(name, known, remedy)
            raise self.error(node.head, f"the predicate {shown(name)} is not declared. {hint}")
        if len(types) != len(node.arguments):
            message = f"{shown(name)} takes {len(types)} argument(s), not {len(node.arguments)}."
            raise self.error(node.head, f"{message} Follow its declaration.")
        for type_name, written in zip(types, node.arguments, strict=True):
            term = self._stepped(written, type_name, bound)
            if term.step:
                self.steps[term.offset] = term.step
            if (axis := self._axis(term, bound)) is None:
                if term.step:
                    raise self.error(term, "only a variable takes a step. Write the constant that you mean.")
                self.constants.append((type_name, term))
            elif self.types.setdefault(axis, type_name) != type_name:
                raise self.error(
                    term,
                    f"{shown(term.name)} has the type {shown(type_name)} here and "
                    f"{shown(self.types[axis])} before. Use two variables.",
                )
