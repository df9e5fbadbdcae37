"""A formula over the atoms of a model that is already ground."""

import re
from collections.abc import Iterable, Mapping

from unswayed.errors import TooLargeError
from unswayed.model.core import Variable
from unswayed.model.formulas import Formula
from unswayed.model.language.grounding import Grounder
from unswayed.model.language.scopes import Scopes, Vocabulary
from unswayed.model.language.statements import lines
from unswayed.model.language.syntax import Node, parse_node
from unswayed.model.limits import MAX_GROUNDED
from unswayed.model.text import Text, shown

_GROUND_ATOM = re.compile(r"([^(]+)\((.+)\)")


def vocabulary_of(variables: Iterable[Variable]) -> Vocabulary:
    """Predicates and types, from the spelling of atoms. Arguments with equal constants share a type."""
    vocabulary = Vocabulary(marked=True)
    atoms: dict[str, list[list[str]]] = {}
    for variable in variables:
        if variable.states is not None:
            vocabulary.states[variable.name] = variable.states
        elif found := _GROUND_ATOM.fullmatch(variable.name):
            atoms.setdefault(found[1], []).append(found[2].split(","))
    types: dict[frozenset[str], str] = {}
    for predicate, rows in atoms.items():
        signature = []
        for position, constants in enumerate(zip(*rows, strict=False), 1):
            signature.append(types.setdefault(frozenset(constants), f"argument {position} of {predicate}"))
            for constant in constants:
                vocabulary.add(signature[-1], constant)
        vocabulary.predicates[predicate] = tuple(signature)
    return vocabulary


def formula_node(text: Text) -> tuple[Node, int]:
    """The one formula of this text, and its offset."""
    parts = list(lines(text))
    if not parts:
        raise text.error(0, "there is no formula. Write one such as `dog ^ !cat`.")
    start, end = parts[0].start, parts[-1].start + len(parts[-1].code)
    return parse_node(text.code()[start:end].removesuffix("."), text, start), start


def ground_query(
    node: Node, text: Text, start: int, vocabulary: Vocabulary, columns: Mapping[str, Formula]
) -> Formula:
    scopes = Scopes(vocabulary, text, start).resolve(node)
    for axis in scopes.free.values():
        term = scopes.terms[axis]
        raise scopes.error(term, f"{shown(term.name)} is not bound. Put EXIST or FORALL before it.")
    for type_name, term in scopes.constants:
        if term.name not in vocabulary.constants[type_name] and term.name[0].islower():
            message = "is not a constant here. If it is a variable, put EXIST or FORALL before it."
            raise scopes.error(term, f"{shown(term.name)} {message}")
    if (size := scopes.size(node)) > MAX_GROUNDED:
        message = f"the formula has {size:,} ground atoms, and the limit is {MAX_GROUNDED:,}. Quantify less."
        raise text.error(start, message, TooLargeError)
    return Grounder(scopes, columns).ground(node)
