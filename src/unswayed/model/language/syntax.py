"""The syntax of one formula."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import TypeAlias

from lark import Lark, Token, Transformer
from lark.exceptions import UnexpectedCharacters, UnexpectedToken

from unswayed.errors import TooLargeError
from unswayed.model.limits import MAX_DEPTH
from unswayed.model.text import Text, shown

WORD = r"\w++(?:[-']\w++)*+'*+"
QUOTED = r'"(?:[^"\\\n]|\\.)++"'
NAME = rf"(?:{WORD}|{QUOTED})"
_QUANTIFIER = r"(?i:exists?|forall)\s+\??\w++(?:\s*,\s*\??\w++)*+"

# A bare quantifier reaches as far right as it can, because LALR conflicts resolve to a shift.
_GRAMMAR = rf"""
?formula: implication | formula "<=>" implication -> iff
?implication: disjunction ("=>" disjunction)*
?disjunction: conjunction (_OR conjunction)*
?conjunction: operand ("^" operand)*
?operand: NAME -> name
    | NAME "(" term ("," term)* ")" -> call
    | term "=" term -> equal
    | term _UNEQUAL term -> unequal
    | "!" operand -> negation
    | "(" formula ")"
    | GROUP formula ("," formula)* ")" -> group
    | BRACKETING_QUANTIFIER "(" formula ")" -> quantified
    | QUANTIFIER formula -> quantified
?term: NAME | MARKED

NAME: /{NAME}/
MARKED: /(\+\??|\?)\w+/
GROUP.2: /(exactly_one|at_most_one)\s*\(/
BRACKETING_QUANTIFIER.3: /{_QUANTIFIER}(?=\s*\()/
QUANTIFIER.2: /{_QUANTIFIER}/
_OR.2: /v(?![\w'-])/
_UNEQUAL: "!=" | "=/="
%ignore /\s+/
"""

_HINTS = {
    r"<->": "Write `<=>` for equivalence.",
    r"-+>|→|⇒": "Write `=>` for implication.",
    r"\||∨|(?i:or|v)\b": "Write a lower-case `v` for or.",  # noqa: RUF001
    r"&|∧|(?i:and)\b": "Write `^` for and.",
    r"~|¬": "Write `!` for not.",
    r"\*": "Templates with `*` are not supported. Write the rule once with `!` and once without.",
    r"[<>+]": "Arithmetic and comparisons in formulas are not supported. List the true atoms as evidence.",
    r"\(": "Functions as arguments are not supported. Use a predicate with a `!` argument.",
    r'["“”]': 'A quoted name is not empty, and stands on one line between two plain " marks.',
    r"\.": "A full stop ends a hard rule, and each rule has its own line. Quote a name that holds one.",
    r"#": "Comments start with `//`.",
}
_CONNECTIVES = "Join atoms with `^`, `v`, `=>` or `<=>`, and put a name with spaces or symbols in quotes."


class Connective(Enum):
    NOT = auto()
    AND = auto()
    OR = auto()
    IFF = auto()
    EXACTLY_ONE = auto()
    AT_MOST_ONE = auto()
    EXIST = auto()
    FORALL = auto()


@dataclass(slots=True)
class Term:
    """A name as it was written. Its offset counts from the start of the formula."""

    name: str
    quoted: bool
    offset: int


@dataclass(slots=True)
class Leaf:
    """`dog`, or `Friends(x, y)`."""

    head: Term
    arguments: tuple[Term, ...] = ()
    depth = 1


@dataclass(slots=True)
class Equal:
    """`VAR=state`, or the equality of two terms."""

    left: Term
    right: Term
    depth = 1


@dataclass(slots=True)
class Branch:
    kind: Connective
    operands: "list[Node]"
    depth: int
    bound: tuple[Term, ...] = ()


Node: TypeAlias = Leaf | Equal | Branch


def unquote(written: str) -> str:
    if written[0] != '"':
        return written
    return re.sub(r'\\(["\\])', r"\1", written[1:-1]) if "\\" in written else written[1:-1]


def quote(name: str) -> str:
    """The name as the language spells it."""
    if re.fullmatch(WORD, name):
        return name
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _term(token: Token) -> Term:
    # `+x` asks a learner for one weight a constant. Under a single weight it means the same as `x`.
    written = token.value.removeprefix("+")
    return Term(unquote(written), written[0] == '"', token.start_pos or 0)


def _branch(kind: Connective, operands: list[Node], bound: tuple[Term, ...] = ()) -> Branch:
    depth = 1 + max([operand.depth for operand in operands])
    if depth > MAX_DEPTH:
        raise RecursionError
    return Branch(kind, operands, depth, bound)


class _Nodes(Transformer[Token, Node]):
    def name(self, tokens: list[Token]) -> Node:
        return Leaf(_term(tokens[0]))

    def call(self, tokens: list[Token]) -> Node:
        return Leaf(_term(tokens[0]), tuple(map(_term, tokens[1:])))

    def equal(self, tokens: list[Token]) -> Node:
        return Equal(_term(tokens[0]), _term(tokens[1]))

    def unequal(self, tokens: list[Token]) -> Node:
        return _branch(Connective.NOT, [self.equal(tokens)])

    def negation(self, operands: list[Node]) -> Node:
        return _branch(Connective.NOT, operands)

    def conjunction(self, operands: list[Node]) -> Node:
        return _branch(Connective.AND, operands)

    def disjunction(self, operands: list[Node]) -> Node:
        return _branch(Connective.OR, operands)

    def implication(self, operands: list[Node]) -> Node:
        premises = [self.negation([premise]) for premise in operands[:-1]]
        return self.disjunction([*premises, operands[-1]])

    def iff(self, operands: list[Node]) -> Node:
        return _branch(Connective.IFF, operands)

    def group(self, parts: list[Node]) -> Node:
        kind = Connective.EXACTLY_ONE if str(parts[0]).startswith("exactly") else Connective.AT_MOST_ONE
        return _branch(kind, parts[1:])

    def quantified(self, parts: tuple[Token, Node]) -> Node:
        token, body = parts
        _, *names = re.finditer(r"\??\w+", token)
        bound = tuple(Term(name[0], False, (token.start_pos or 0) + name.start()) for name in names)
        return _branch(Connective.EXIST if token[0] in "eE" else Connective.FORALL, [body], bound)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="formula", parser="lalr", transformer=_Nodes())


def parse_node(written: str, text: Text, start: int) -> Node:
    """Parse a formula that stands at the offset `start` of the text."""
    try:
        return _parser().parse(written)  # type: ignore[return-value]
    except RecursionError:
        message = f"the formula nests more than {MAX_DEPTH} deep. Name a part of it with a latent atom."
        raise text.error(start, message, TooLargeError) from None
    except UnexpectedCharacters as cause:
        at = cause.pos_in_stream or 0
    except UnexpectedToken as cause:
        if cause.token.type == "$END":
            end = start + len(written.rstrip())
            raise text.error(end, "the formula ends too soon. Add the missing atom.") from None
        at = cause.token.start_pos or 0
    rest = written[at:]
    hint = next((hint for pattern, hint in _HINTS.items() if re.match(pattern, rest)), _CONNECTIVES)
    if re.search(r"(?i)\bexists?$", written[:at]) and rest[0] == "!":
        hint = "EXIST! is not supported. Mark the argument with `!` where its predicate is declared."
    elif rest[0] in "(|" and re.search(r"\bcount\(", written[:at]):
        hint = "Counting is not supported, other than by exactly_one and at_most_one."
    found = re.match(r"\w+|[<=>|&-]+|.", rest, re.DOTALL)
    raise text.error(start + at, f"{shown(found[0] if found else rest)} is not expected here. {hint}")
