"""Evidence for a model that is already ground."""

import re
from dataclasses import replace

from unswayed.errors import ModelError
from unswayed.model.core import Model, Rule, Source
from unswayed.model.formats.uai import uai_evidence
from unswayed.model.formulas import Atom, Not
from unswayed.model.text import Text, no_such_atom
from unswayed.names import NameIndex

_ONLY_NUMBERS = re.compile(r"(?:[0-9\s]++|#.*+)*+")


def _column(written: str, model: Model) -> str:
    """The column that a line names, with or without quotes and spaces around its parts."""
    if written in model.columns:
        return written
    if "=" in written:
        return "=".join(part.strip().strip('"') for part in written.split("=", 1))
    return "".join(written.split()) if written.endswith(")") else written.strip('"')


def _named_evidence(text: Text, model: Model) -> list[Rule]:
    rules = []
    index = NameIndex(model.columns)
    for number, line in enumerate(text.code().split("\n"), 1):
        if (fact := line.strip()) and not fact.startswith("#"):
            written = _column(fact.removeprefix("!").lstrip(), model)
            if (column := index.find(written)) is None:
                message = no_such_atom(written, model.columns)
                raise ModelError(f"{text.file}, line {number}: {message} Each line reads VAR=state.")
            atom = model.columns[column]
            rules.append(Rule(Not(atom) if fact[0] == "!" else atom, None, Source(text.file, number, fact)))
    return rules


def with_evidence(model: Model, text: Text) -> Model:
    """The model with a hard rule for each `VAR=state` line, or for each pair of a UAI evidence file."""
    by_index = _ONLY_NUMBERS.fullmatch(text.content) and text.content.strip() not in model.columns
    rules = uai_evidence(text, model) if by_index else _named_evidence(text, model)
    observed: dict[int, Rule] = {}
    for rule in rules:
        if isinstance(rule.formula, Atom):
            first = observed.setdefault(rule.formula.variable, rule)
            if first.formula != rule.formula:
                raise ModelError(f"{rule.source} contradicts {first.source}. Remove one.")
    return replace(model, rules=(*model.rules, *rules))
