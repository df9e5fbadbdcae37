"""What a rule file and its evidence declare, before anything is grounded."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from unswayed.errors import OptionError
from unswayed.model.core import Cut, Role
from unswayed.model.language.predicates import NO, OPEN, YES, Constants, GroundPredicate
from unswayed.model.language.scopes import Scopes, compared_cuts, leaves
from unswayed.model.language.signature import Signature
from unswayed.model.language.statements import (
    Declared,
    Domain,
    Fact,
    Predicate,
    Statement,
    Trusted,
    Written,
    facts,
    ground_name,
    statements,
)
from unswayed.model.language.syntax import Leaf
from unswayed.model.ranges import numeric_variable, range_of
from unswayed.model.text import Text, shown
from unswayed.names import suggestion

_LOGICAL_VARIABLE = re.compile(r"[a-z]\d*")
_TRUTHS = {False: NO, None: OPEN, True: YES}


class Declarations:
    """The statements of a rule file, checked against each other and against the evidence.

    Attributes:
        statements: The statements, with each role folded into the declaration of its predicate.
        signature: The predicates, constants and states.
        declared: The line that declares each name.
        atom_roles: The lines that give one ground atom a role.
        cuts: The numbers that each column or predicate is compared with.
        rules: Each rule, with its logical variables.
        facts: The evidence, by the name of its predicate or column.
        predicates: Each predicate, with its evidence.
    """

    def __init__(self, text: Text, evidence: Text, closed_world: Iterable[str]) -> None:
        self.text = text
        self.evidence = evidence
        self.signature = Signature()
        self.declared: dict[str, Declared | Predicate] = {}
        self.atom_roles: dict[str, Predicate] = {}
        self._listed: dict[str, set[str]] = {}  # the constants of each declared domain
        self.statements = self._with_roles(list(statements(text)))
        self._declare()
        written = [statement for statement in self.statements if isinstance(statement, Written)]
        self.cuts = self._cuts(written) if re.search(r"[<>]=?\s*[-+.0-9]", text.content) else {}
        self.signature.closed = self._closed(closed_world)
        self.signature.marked = bool(self.signature.predicates) and any(map(_marks_variables, written))
        self.rules = [(rule, self._resolved(rule)) for rule in written]
        for _, scopes in self.rules:
            for type_name, term in scopes.constants:
                self.signature.add(type_name, [term.name])
        self._in_rules = {type_name: set(names) for type_name, names in self.signature.constants.items()}
        self.facts: dict[str, list[Fact]] = {}
        for fact in self._facts():
            self.facts.setdefault(fact.name, []).append(fact)
        constants = self.signature.constants.items()
        self.signature.unordered = {
            name for name, found in constants if found.keys() != self._listed.get(name)
        }
        # Whether `t-1` is a step can depend on the constants, which are only now complete.
        self.rules = [(rule, self._resolved(rule) if it.terms else it) for rule, it in self.rules]
        self.predicates = {
            name: self._grounded(it) for name, it in self.declared.items() if isinstance(it, Predicate)
        }

    def added_constants(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """The constants that only facts name, for each type with a declared domain."""
        for type_name, listed in self._listed.items():
            known = listed.union(self._in_rules.get(type_name, ()))
            if added := tuple(name for name in self.signature.constants[type_name] if name not in known):
                yield type_name, added

    def _resolved(self, rule: Written) -> Scopes:
        return Scopes(self.signature, self.text, rule.start, rule.node)

    def _with_roles(self, found: list[Statement]) -> list[Statement]:
        """Fold `latent Cancer`, `latent Cancer(x)` and `latent Cancer(Anna)` into Cancer's declaration."""
        plain = {it.name: it for it in found if isinstance(it, Predicate) and it.role is Role.OPTIONAL}
        roles: dict[str, Role] = {}

        def is_folded(line: Declared | Predicate) -> bool:
            if line.name not in plain or line.role is Role.OPTIONAL:
                return False
            if isinstance(line, Predicate):
                types = plain[line.name].types
                if line.closed or line.marked or len(line.types) != len(types):
                    return False
                if line.types != types and not all(map(_LOGICAL_VARIABLE.fullmatch, line.types)):
                    self.atom_roles[ground_name(line.name, line.types)] = line
                    return True
            elif line.states is not None:
                return False
            return roles.setdefault(line.name, line.role) is line.role

        kept = [it for it in found if not (isinstance(it, Declared | Predicate) and is_folded(it))]
        return [
            replace(it, role=roles.get(it.name, it.role)) if isinstance(it, Predicate) else it for it in kept
        ]

    def _declare(self) -> None:
        for statement in self.statements:
            if isinstance(statement, Domain):
                self._extend(statement)
            elif isinstance(statement, Declared | Predicate):
                if (earlier := self.declared.setdefault(statement.name, statement)) is not statement:
                    raise self.text.error(
                        statement.start,
                        f"{shown(statement.name)} is also declared on line {self.text.line(earlier.start)}. "
                        "Remove one declaration or, if this is a rule, give it a weight or a full stop.",
                    )
                if isinstance(statement, Predicate):
                    self.signature.predicates[statement.name] = statement.types
                elif statement.states is not None:
                    self.signature.states[statement.name] = statement.states

    def _extend(self, domain: Domain) -> None:
        self._listed.setdefault(domain.name, set()).update(domain.constants)
        self.signature.add(domain.name, domain.constants)

    def _cuts(self, written: list[Written]) -> dict[str, set[Cut]]:
        cuts: dict[str, set[Cut]] = {}
        starts: dict[str, int] = {}
        for rule in written:
            for name, found in compared_cuts(rule.node).items():
                cuts.setdefault(name, set()).update(found)
                starts.setdefault(name, rule.start)
        for name, start in starts.items():
            if name in self.signature.states:
                raise self.text.error(start, f"{shown(name)} has named states, and is no number. Use `=`.")
            with self.text.at(start):
                variable = numeric_variable(name, cuts[name])
            self.signature.numeric[name] = variable
            if name not in self.signature.predicates:
                self.signature.states[name] = variable.states or ()
        return cuts

    def _closed(self, closed_world: Iterable[str]) -> set[str]:
        closed = {closed_world} if isinstance(closed_world, str) else set(closed_world)
        if unknown := closed - self.signature.predicates.keys():
            name = min(unknown)
            hint = suggestion(name, self.signature.predicates)
            raise OptionError(f"{self.text.file} declares no predicate {shown(name)} to close. {hint}")
        return closed | {
            name for name, it in self.declared.items() if isinstance(it, Predicate) and it.closed
        }

    def _facts(self) -> Iterator[Fact]:
        earlier: dict[tuple[str, Constants], Fact] = {}
        for fact in facts(self.evidence, self.cuts):
            if isinstance(fact, Domain):
                self._extend(fact)
                continue
            if fact.arguments:
                self._add_constants(fact)
            stated = fact if fact.number is None else self._as_range(fact, fact.number)
            first = earlier.setdefault((stated.name, stated.arguments), stated)
            if first.value != stated.value:
                raise self.evidence.error(
                    fact.start, f"this contradicts line {first.source.line}. Remove one."
                )
            if first is stated:
                yield stated

    def _as_range(self, fact: Fact, number: float) -> Fact:
        variable = self.signature.numeric[fact.name]
        state = (variable.states or ())[range_of(variable, np.array(number))]
        return replace(fact, name=f"{ground_name(fact.name, fact.arguments)}={state}", arguments=())

    def _add_constants(self, fact: Fact) -> None:
        types = self.signature.predicates.get(fact.name, ())
        if len(types) != len(fact.arguments):
            hint = suggestion(
                fact.name, () if types else self.signature.predicates, "Follow its declarations."
            )
            raise self.evidence.error(
                fact.start,
                f"{self.text.file} declares no predicate {shown(fact.name)} with "
                f"{len(fact.arguments)} argument(s). {hint}",
            )
        for type_name, constant in zip(types, fact.arguments, strict=True):
            self.signature.add(type_name, [constant])

    def _grounded(self, declaration: Predicate) -> GroundPredicate:
        name = declaration.name
        domains = [self.signature.constants.get(type_name, {}) for type_name in declaration.types]
        closed = name in self.signature.closed
        for type_name, constants in zip(declaration.types, domains, strict=True):
            if not constants:
                raise self.text.error(
                    declaration.start,
                    f"the type {shown(type_name)} has no constants. "
                    f"Give an evidence file, or list them as in `{type_name} = {{A, B}}`.",
                )
        if name in self.cuts and (closed or declaration.marked):
            message = f"{shown(name)} is compared as a number, so it cannot be closed or marked. Remove that."
            raise self.text.error(declaration.start, message)
        stated = dict.fromkeys(self._singled_out(name), NO) if closed else {}
        stated |= {it.arguments: _TRUTHS[it.value] for it in self.facts.get(name, ()) if it.arguments}
        return GroundPredicate(declaration, domains, closed, stated)

    def _singled_out(self, predicate: str) -> Iterator[Constants]:
        """The atoms of a closed predicate that have a role or a trust line. They stay variables."""
        trusted = (line.name for line in self.statements if isinstance(line, Trusted))
        for column in [*self.atom_roles, *trusted]:
            name, _, written = column.removesuffix(")").partition("(")
            if name == predicate and self.signature.is_closed_atom(name, written.split(",")):
                yield tuple(written.split(","))


def _marks_variables(rule: Written) -> bool:
    terms = (term for leaf in leaves(rule.node) if isinstance(leaf, Leaf) for term in leaf.arguments)
    return any(term.name[0] == "?" and not term.quoted for term in terms)
