"""The format of the UAI inference competitions. Variables and states are named by their indices."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from unswayed.arrays import Floats
from unswayed.errors import ModelError, TooLargeError
from unswayed.model.checks import check_count, check_table, table_shape
from unswayed.model.core import Model, Role, Rule, Source, Table, Variable
from unswayed.model.formats.network import check_arcs, conditional
from unswayed.model.formulas import Atom
from unswayed.model.text import Text, numbers, shown, within

_MOST_DIGITS = 18  # of a whole number that fits 64 bits
_NOT_CONDITIONAL = (
    " In a BAYES file the last variable changes fastest, which pgmpy's writer does not follow: pass its "
    "object or BIF. If the functions are to be multiplied as they are, change BAYES to MARKOV."
)


class _WordStream:
    """The words of a file, read in order. Their places are worked out only for a message."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self._code = re.sub(r"#.*", lambda comment: " " * len(comment[0]), text.content)
        self.words: list[str] = []
        self.lines: list[int] = []
        for number, line in enumerate(self._code.split("\n"), 1):
            self.words += line.split()
            self.lines += [number] * (len(self.words) - len(self.lines))
        self._next = self._last = 0

    @property
    def left(self) -> int:
        return len(self.words) - self._next

    @property
    def line(self) -> int:
        return self.lines[self._last]

    def take(self, count: int, what: str) -> list[str]:
        if count > self.left:
            self._last = len(self.words)
            raise ModelError(f"the file ends before {what}. It may be cut short.")
        self._last = self._next
        self._next += count
        return self.words[self._last : self._next]

    def integer(self, what: str) -> int:
        [word] = self.take(1, what)
        if not (word.isascii() and word.isdigit() and len(word) <= _MOST_DIGITS):
            raise ModelError(f"found {shown(word)}, and expected {what}, a whole number.")
        return int(word)

    def floats(self, count: int) -> Floats:
        return numbers(self.take(count, "the end of a table"))

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Give an error the place of the word that was read last."""
        try:
            yield
        except (ModelError, TooLargeError) as cause:
            word = next(islice(re.finditer(r"\S+", self._code), self._last, None), None)
            offset = word.start() if word else len(self._code.rstrip())
            raise self.text.error(offset, str(cause), type(cause)) from None


def _variables(words: _WordStream) -> tuple[Variable, ...]:
    sizes = [words.integer("a number of states") for _ in range(words.integer("the number of variables"))]
    if not sizes or not all(sizes):
        raise ModelError("a model needs variables, and each needs a state. Correct the counts.")
    check_count(len(sizes), sum(sizes))
    states = {size: tuple(map(str, range(size))) for size in set(sizes)}
    return tuple(Variable(str(index), states[size], Role.OPTIONAL) for index, size in enumerate(sizes))


def _tables(words: _WordStream, variables: tuple[Variable, ...]) -> tuple[Table, ...]:
    layouts = []
    entries = 0
    for _ in range(words.integer("the number of functions")):
        scope = tuple(words.integer("a variable") for _ in range(words.integer("the size of a scope")))
        shape = table_shape(scope, variables, entries)
        layouts.append((scope, shape))
        entries += math.prod(shape)
    tables = []
    for index, (scope, shape) in enumerate(layouts):
        if (count := words.integer("the size of a table")) != math.prod(shape):
            raise ModelError(
                f"function {index} has {count:,} entries and needs {math.prod(shape):,}. Correct it."
            )
        source = Source(words.text.file, words.line, f"function {index} of ({', '.join(map(str, scope))})")
        tables.append(Table(scope, words.floats(count).reshape(shape), source))  # the last changes fastest
        check_table(tables[-1], variables)
    if words.left:
        raise ModelError(
            f"{shown(words.take(1, '')[0])} follows the last table. Check the number of functions."
        )
    return tuple(tables)


def _conditionals(tables: tuple[Table, ...], variables: tuple[Variable, ...]) -> tuple[Table, ...]:
    """The tables of a BAYES file, checked as those of any Bayesian network are."""
    # Published pedigrees hold their evidence by cutting out states, down to one for an observed variable.
    cut = any(variable.size == 1 for variable in variables)
    try:
        check_arcs(variables, [table for table in tables if table.scope])
        return tuple(
            conditional(table, variables, may_fall_short=cut) if table.scope else table for table in tables
        )
    except ModelError as cause:
        raise ModelError(f"{cause}{_NOT_CONDITIONAL}") from None


def read_uai(text: Text) -> Model:
    """The Markov field or Bayesian network that a UAI text describes."""
    words = _WordStream(text)
    with words.placing_errors():
        [kind] = words.take(1, "its type")
        if kind.upper() not in ("MARKOV", "BAYES"):
            raise ModelError(f"the type {shown(kind)} is not supported. Start with MARKOV or BAYES.")
        variables = _variables(words)
        tables = _tables(words, variables)
    with within(text.file):
        return Model(
            variables, tables=_conditionals(tables, variables) if kind.upper() == "BAYES" else tables
        )


def uai_evidence(text: Text, model: Model) -> list[Rule]:
    """A hard rule for each pair of `count variable state ...`, which may follow a number of samples."""
    words = _WordStream(text)
    rules = []
    with words.placing_errors():
        count = words.integer("the number of observed variables") if words.left else 0
        if count == 1 and words.left % 2:  # that was the number of samples
            count = words.integer("the number of observed variables")
        if count and words.left != 2 * count:
            raise ModelError(
                f"{count:,} observed variable(s) need {2 * count:,} numbers, and {words.left:,} follow. "
                "Correct the count, and give each sample a file of its own."
            )
        for _ in range(count):
            variable = words.integer("a variable")
            state = words.integer("a state")
            if variable >= len(model.variables) or state >= model.variables[variable].size:
                raise ModelError(f"the model has no variable {variable} with a state {state}. Count from 0.")
            source = Source(text.file, words.line, f"{variable}={state}")
            rules.append(Rule(Atom(variable, state), None, source))
    return rules
