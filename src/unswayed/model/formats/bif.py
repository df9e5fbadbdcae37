"""The Bayesian Interchange Format, as bnlearn, pgmpy, aGrUM and JavaBayes write it."""

import math
import re
from collections.abc import Iterator

import numpy as np

from unswayed.arrays import Floats
from unswayed.model.core import Model
from unswayed.model.formats.network import Network, shaped
from unswayed.model.text import Text, numbers, shown
from unswayed.names import listing


def _inside(excluded: str) -> str:
    return rf'((?:"[^"\n]*+"|[^"{excluded}]++)*+)'


_PROPERTY = r'(?P<property>property\b(?:(?:"[^"\n]*+"|[^;\n])*+;|[^;\n}]*+))'
_HEADING = re.compile(
    rf"\s*+(?:(?P<network>network\b{_inside('{};')})|(?P<variable>variable\b{_inside('{};')})"
    rf"|(?P<probability>probability\s*+\({_inside('(){};')}\)\s*+))\{{",
    re.IGNORECASE,
)
_STATEMENT = re.compile(
    rf"[\s;]*+(?:(?P<row>\({_inside('(){};')}\)([^;{{}}]*+);)|(?P<end>\}};?)"
    r"|(?P<table>table\b([^;{}]*+);)|(?P<default>default\b([^;{}]*+);)"
    rf"|(?P<type>type\s++discrete\s*+\[\s*+([0-9]{{1,9}})\s*+\]\s*+\{{{_inside('{};')}\}})|{_PROPERTY})",
    re.IGNORECASE,
)
_WORD = re.compile(r'"([^"]*+)"|([^\s,"]++)')
_EXPECTED = {
    "network": "`property ...;` or `}`",
    "variable": "`type discrete [ 2 ] { yes, no };`, `property ...;` or `}`. Variables must be discrete",
    "probability": "`table 0.2, 0.8;`, `(state, state) 0.2, 0.8;`, `default 0.2, 0.8;` or `}`",
}
_ALLOWED = {"network": (), "variable": ("type",), "probability": ("row", "table", "default")}


def _part(found: re.Match[str], position: int = 1) -> str:
    """A bracketed group inside the alternative that matched."""
    return found[(found.lastindex or 0) + position]


def _start(found: re.Match[str]) -> int:
    return found.start(found.lastindex or 0)


def _names(written: str, count: int | None = None) -> list[str]:
    """Names stand between commas, where they may hold spaces, or else between spaces."""
    if '"' not in written and ("," in written or count == 1):
        return [name for part in written.split(",") if (name := part.strip())]
    return [quoted or bare for quoted, bare in _WORD.findall(written)]


def _blocks(text: Text) -> Iterator[tuple[re.Match[str], list[re.Match[str]]]]:
    code = text.code().rstrip()

    def unexpected(position: int, expected: str) -> Exception:
        rest = code[position:].lstrip()
        found = shown(rest.split(maxsplit=1)[0]) if rest else "the end of the file"
        return text.error(len(code) - len(rest), f"found {found}, and expected {expected}.")

    position = 0
    while position < len(code):
        if not (heading := _HEADING.match(code, position)):
            raise unexpected(position, "`network NAME {`, `variable NAME {` or `probability ( NAME ) {`")
        block, position, body = str(heading.lastgroup), heading.end(), []
        allowed = ("property", "end", *_ALLOWED[block])
        while True:
            if not (statement := _STATEMENT.match(code, position)) or statement.lastgroup not in allowed:
                raise unexpected(position, _EXPECTED[block])
            position = statement.end()
            if statement.lastgroup == "end":
                break
            body.append(statement)
        yield heading, body


def _declare(heading: re.Match[str], body: list[re.Match[str]], network: Network, text: Text) -> None:
    names = _names(_part(heading), 1)
    types = [statement for statement in body if statement.lastgroup == "type"]
    if len(names) != 1 or len(types) != 1:
        raise text.error(_start(heading), "a variable has one name and one `type discrete` line. Correct it.")
    count = int(_part(types[0]))
    states = _names(_part(types[0], 2), count)
    if len(states) != count:
        raise text.error(
            _start(types[0]), f"this declares {count} states and lists {len(states)}. Correct it."
        )
    with text.at(_start(heading)):
        network.declare(names[0], states)


def _values(
    heading: re.Match[str], body: list[re.Match[str]], states: list[tuple[str, ...]], text: Text
) -> Floats:
    """The table, with the child on the last axis. Rows are placed by their labels, never by their order."""
    shape = tuple(map(len, states))
    positions = [{state: index for index, state in enumerate(names)} for names in states[:-1]]
    values = np.zeros((math.prod(shape[:-1]), shape[-1]))
    rows: dict[int, None] = {}
    words: list[str] = []
    whole: list[str | None] = []
    for statement in body:
        if statement.lastgroup == "row":
            labels = _names(_part(statement), len(positions))
            entries = _part(statement, 2).replace(",", " ").split()
            if len(labels) != len(positions) or len(entries) != shape[-1]:
                message = f"a row here has {len(positions)} state(s) and {shape[-1]} number(s). Correct it."
                raise text.error(_start(statement), message)
            row = 0
            for label, known in zip(labels, positions, strict=True):
                if label not in known:
                    message = f"{shown(label)} is not a state of that parent. Use one of {listing(known)}."
                    raise text.error(_start(statement), message)
                row = row * len(known) + known[label]
            if row in rows:
                raise text.error(_start(statement), "this row is given twice. Remove one.")
            rows[row] = None
            words += entries
        elif statement.lastgroup != "property":
            if whole:
                raise text.error(_start(statement), "this is a second `table` or `default`. Remove one.")
            whole.append(statement.lastgroup)
            with text.at(_start(statement)):
                given = numbers(_part(statement).replace(",", " ").split())
                # In a `table` the child changes slowest, and the last parent fastest.
                values[:] = shaped(given, (shape[-1], len(values) if whole == ["table"] else 1)).T
    with text.at(_start(heading)):
        values[list(rows)] = numbers(words).reshape(-1, shape[-1])
    # A noisy-max table lists only some rows. As in aGrUM, the others are zero; the network warns of that.
    sparse = any(statement[0].split()[1:2] == ["function"] for statement in body if statement["property"])
    if not whole and len(rows) < len(values) and not sparse:
        missing = np.unravel_index(next(row for row in range(len(values)) if row not in rows), shape[:-1])
        row_name = ", ".join(names[index] for names, index in zip(states, missing, strict=False))
        raise text.error(
            _start(heading), f"this table lacks the row ({row_name}). Add it, or a `default` row."
        )
    return values.reshape(shape)


def read_bif(text: Text) -> Model:
    network = Network(text.file)
    definitions = []
    for heading, body in _blocks(text):
        if heading.lastgroup == "variable":
            _declare(heading, body, network, text)
        elif heading.lastgroup == "probability":
            definitions.append((heading, body))
    line, counted = 1, 0
    for heading, body in definitions:
        start = _start(heading)
        line, counted = line + text.content.count("\n", counted, start), start
        child, bar, parents = _part(heading).partition("|")
        names = _names(child, 1) + _names(parents) if bar else _names(child)
        if not network.knows(names):  # a lone name with spaces in it
            names = _names(child, 1) + _names(parents, 1)
        if not names:
            raise text.error(start, "this table names no variable. Name it in the brackets.")
        with text.at(start):
            scope, _ = network.scope([*names[1:], names[0]])
        values = _values(heading, body, [network.variables[index].states or () for index in scope], text)
        with text.at(start):
            network.define(scope, values, line)
    return network.model()
