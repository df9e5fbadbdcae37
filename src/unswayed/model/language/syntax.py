"""The syntax of one formula."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

from lark import Lark, Token, Transformer
from lark.exceptions import UnexpectedCharacters, UnexpectedToken

from unswayed.errors import TooLargeError
from unswayed.model.core import Cut
from unswayed.model.language.weights import NUMBER
from unswayed.model.limits import MAX_DEPTH
from unswayed.model.text import Text, shown

WORD = r"\w++(?:[-']\w++)*+'*+"
QUOTED = r'"(?:[^"\\\n]|\\.)++"'
NAME = rf"(?:{WORD}|{QUOTED})"
COUNTS = ("at_least", "at_most", "exactly")
_ONE_OF = r"(exactly|at_most)_one\s*\("
_COUNT = rf"({'|'.join(COUNTS)})\s*\(\s*([0-9]{{1,9}})\s*,"
_KEYWORDS = rf"(?:v|(?i:exists?|forall)|exactly_one|at_most_one|{'|'.join(COUNTS)})\b"
_PLAIN_NAME = re.compile(rf'"[^"\n]++"|(?<![\w.])(?!{_KEYWORDS})[^\W\d]\w*+')
_LONGEST_SHAPE = 200  # longer formulas seldom share one
_SHAPES_KEPT = 4096
_QUANTIFIER = r"(?i:exists?|forall)\s+\??\w++(?:\s*,\s*\??\w++)*+"

# A bare quantifier reaches as far right as it can, because LALR conflicts resolve to a shift.
_GRAMMAR = rf"""
?formula: implication | formula "<=>" implication -> iff
?implication: disjunction ("=>" disjunction)*
?disjunction: conjunction (_OR conjunction)*
?conjunction: operand ("^" operand)*
?operand: atom
    | atom COMPARISON -> compared
    | term "=" term -> equal
    | term _UNEQUAL term -> unequal
    | "!" operand -> negation
    | "(" formula ")"
    | GROUP formula ("," formula)* ")" -> group
    | BRACKETING_QUANTIFIER "(" formula ")" -> quantified
    | QUANTIFIER formula -> quantified
atom: NAME ("(" argument ("," argument)* ")")?
argument: term STEP?
?term: NAME | MARKED

NAME: /{NAME}/
MARKED: /(\+\??|\?)\w+/
STEP: /[-+]\s*[0-9]{{1,9}}(?![\w.])/
COMPARISON: /[<>]=?\s*[-+]?{NUMBER}(?![\w.])/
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
    r"[<>≤≥]": "Write comparisons with a column on the left and a number on the right, as in `speed >= 50`.",
    r"\+": "The only arithmetic in formulas is a step of an argument, as in `Person(t+1)`.",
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
    COUNT = auto()
    EXIST = auto()
    FORALL = auto()


@dataclass(slots=True)
class Term:
    """A name as it was written. Its offset counts from the start of the formula."""

    name: str
    quoted: bool
    offset: int
    step: int = 0  # as in `t+1`


class Comparison(NamedTuple):
    """That a number lies above a cut, or below it."""

    cut: Cut
    above: bool


@dataclass(slots=True)
class Leaf:
    """`dog`, `Friends(x, y)` or `speed > 50`."""

    head: Term
    arguments: tuple[Term, ...] = ()
    comparison: Comparison | None = None
    depth = 1


@dataclass(slots=True)
class Equal:
    """`VAR=state`, or the equality of two terms."""

    left: Term
    right: Term
    depth = 1


@dataclass(slots=True)
class Branch:
    """A connective and its operands."""

    kind: Connective
    operands: "list[Node]"
    depth: int
    bound: tuple[Term, ...] = ()  # by a quantifier
    least: int = 0  # of a count
    most: int | None = None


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
    return Term(unquote(written), written[0] == '"', (token.start_pos or 0) + len(token) - len(written))


def _branch(kind: Connective, operands: list[Node], bound: tuple[Term, ...] = ()) -> Branch:
    depth = 1 + max([operand.depth for operand in operands])
    if depth > MAX_DEPTH:
        raise RecursionError
    return Branch(kind, operands, depth, bound)


class _Nodes(Transformer[Token, Node]):
    def argument(self, tokens: list[Token]) -> Term:
        term = _term(tokens[0])
        if tokens[1:]:
            term.step = int("".join(tokens[1].split()))
        return term

    def atom(self, parts: tuple[Token, *tuple[Term, ...]]) -> Node:
        return Leaf(_term(parts[0]), tuple(parts[1:]))

    def compared(self, parts: tuple[Leaf, Token]) -> Node:
        leaf, token = parts
        above = token[0] == ">"
        or_equal = token[1] == "="
        leaf.comparison = Comparison(Cut(float(token.lstrip("<>=")), strict=above != or_equal), above)
        return leaf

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
        opening = str(parts[0])
        found = re.match(_COUNT, opening)
        count = int(found[2]) if found else 1
        branch = _branch(Connective.COUNT, parts[1:])
        branch.least = 0 if opening.startswith("at_most") else count
        branch.most = None if opening.startswith("at_least") else count
        return branch

    def quantified(self, parts: tuple[Token, Node]) -> Node:
        token, body = parts
        _, *names = re.finditer(r"\??\w+", token)
        bound = tuple(Term(name[0], False, (token.start_pos or 0) + name.start()) for name in names)
        return _branch(Connective.EXIST if token[0] in "eE" else Connective.FORALL, [body], bound)


@cache
def _parser(counts: bool) -> Lark:
    group = f"{_ONE_OF}|{_COUNT}" if counts else _ONE_OF
    return Lark(f"{_GRAMMAR}GROUP.2: /{group}/", start="formula", parser="lalr", transformer=_Nodes())


def _parsed(written: str, counts: bool) -> Node:
    return _parser(counts).parse(written)  # type: ignore[return-value]


_parsed_shape = lru_cache(_SHAPES_KEPT)(_parsed)


def _blank(name: re.Match[str]) -> str:
    return f'"{"a" * (len(name[0]) - 2)}"' if name[0][0] == '"' else "a" * len(name[0])


def _renamed(node: Node, written: str) -> Node:
    """A copy of a formula, with the names that stand at the same places of `written`."""

    def term(blank: Term) -> Term:
        start = blank.offset + blank.quoted
        return Term(written[start : start + len(blank.name)], blank.quoted, blank.offset, blank.step)

    if isinstance(node, Leaf):
        return Leaf(term(node.head), tuple(map(term, node.arguments)), node.comparison)
    if isinstance(node, Equal):
        return Equal(term(node.left), term(node.right))
    operands = [_renamed(operand, written) for operand in node.operands]
    return Branch(node.kind, operands, node.depth, tuple(map(term, node.bound)), node.least, node.most)


def parse_node(written: str, text: Text, start: int, *, counts: bool = True) -> Node:
    """Parse a formula that stands at the offset `start` of the text.

    Without `counts`, the words `at_least`, `at_most` and `exactly` are names of predicates.
    """
    try:
        if len(written) > _LONGEST_SHAPE or "\\" in written:
            return _parsed(written, counts)
        # The rules of a large file differ in their names alone, so each shape is parsed only once.
        return _renamed(_parsed_shape(_PLAIN_NAME.sub(_blank, written), counts), written)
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
        hint = "Counting is written with at_least, at_most or exactly."
    found = re.match(r"\w+|[<=>|&-]+|.", rest, re.DOTALL)
    raise text.error(start + at, f"{shown(found[0] if found else rest)} is not expected here. {hint}")
