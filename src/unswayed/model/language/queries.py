"""A formula over the atoms of a model that is already ground."""

import re
from collections.abc import Iterable, Mapping

from unswayed.errors import TooLargeError
from unswayed.model.core import Variable
from unswayed.model.formulas import Formula
from unswayed.model.language.grounding import Grounder
from unswayed.model.language.scopes import Scopes, Signature
from unswayed.model.language.statements import lines
from unswayed.model.language.syntax import Node, parse_node
from unswayed.model.limits import MAX_GROUNDED
from unswayed.model.text import Text, shown

_GROUND_ATOM = re.compile(r"([^(]+)\((.+)\)")


def signature_of(variables: Iterable[Variable]) -> Signature:
    """Predicates and types, from the spelling of atoms. Arguments with equal constants share a type."""
    signature = Signature(marked=True)
    atoms: dict[str, list[list[str]]] = {}
    for variable in variables:
        if variable.states is not None:
            signature.states[variable.name] = variable.states
        elif found := _GROUND_ATOM.fullmatch(variable.name):
            atoms.setdefault(found[1], []).append(found[2].split(","))
    types: dict[frozenset[str], str] = {}
    for predicate, rows in atoms.items():
        argument_types = []
        for position, constants in enumerate(zip(*rows, strict=False), 1):
            argument_types.append(
                types.setdefault(frozenset(constants), f"argument {position} of {predicate}")
            )
            for constant in constants:
                signature.add(argument_types[-1], constant)
        signature.predicates[predicate] = tuple(argument_types)
    return signature


def formula_node(text: Text) -> tuple[Node, int]:
    """The one formula of this text, and its offset."""
    parts = list(lines(text))
    if not parts:
        raise text.error(0, "there is no formula. Write one such as `dog ^ !cat`.")
    start = parts[0].start
    return parse_node(text.code()[start : parts[-1].end].removesuffix("."), text, start), start


def ground_query(
    node: Node, text: Text, start: int, signature: Signature, columns: Mapping[str, Formula]
) -> Formula:
    """The ground formula. Every logical variable must be under a quantifier."""
    scopes = Scopes(signature, text, start).resolve(node)
    if scopes.free:
        term = scopes.terms[min(scopes.free.values())]
        raise scopes.error(term, f"{shown(term.name)} is not bound. Put EXIST or FORALL before it.")
    for type_name, term in scopes.constants:
        if term.name not in signature.constants[type_name] and term.name[0].islower():
            message = "is not a constant here. If it is a variable, put EXIST or FORALL before it."
            raise scopes.error(term, f"{shown(term.name)} {message}")
    if (size := scopes.size(node)) > MAX_GROUNDED:
        message = f"the formula has {size:,} ground atoms, and the limit is {MAX_GROUNDED:,}. Quantify less."
        raise text.error(start, message, TooLargeError)
    return Grounder(scopes, columns).ground(node)
