"""A rule file and its evidence, assembled into a ground model."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, product

import numpy as np

from unswayed.errors import ModelError, OptionError, TooLargeError
from unswayed.model.core import Model, Role, Rule, Source, Trust, Variable
from unswayed.model.formulas import FALSE, TRUE, Atom, Formula, Not
from unswayed.model.language.grounding import NO, OPEN, YES, Grounder, Truths, negation, one_of
from unswayed.model.language.scopes import Scopes, Signature, leaves
from unswayed.model.language.statements import (
    Declared,
    Domain,
    Fact,
    Predicate,
    Trusted,
    Written,
    facts,
    ground_name,
    statements,
)
from unswayed.model.language.syntax import Leaf
from unswayed.model.large_weights import with_large_weights_hard
from unswayed.model.limits import MAX_GROUNDED, MAX_SCREENED, MAX_STATES, MAX_VARIABLES
from unswayed.model.text import Text, no_such_atom, shown
from unswayed.names import suggestion

_WAY_ON = "Use fewer constants, split the domain into independent parts, or use fewer variables in the rule."


def assemble(text: Text, evidence: Text | None, closed_world: Iterable[str]) -> Model:
    """The ground model of a rule file."""
    return with_large_weights_hard(_Assembly(text, evidence or Text("<evidence>", ""), closed_world).model())


class _Assembly:
    def __init__(self, text: Text, evidence: Text, closed_world: Iterable[str]) -> None:
        self.text = text
        self.evidence = evidence
        self.statements = list(statements(text))
        self.written = [statement for statement in self.statements if isinstance(statement, Written)]
        self.signature = Signature()
        self.declared: dict[str, Declared | Predicate] = {}
        self.atom_roles: dict[str, Predicate] = {}  # the lines that give one ground atom a role
        self.listed: dict[str, set[str]] = {}  # the constants of each declared domain
        self._declare()
        self.predicates = {name: it for name, it in self.declared.items() if isinstance(it, Predicate)}
        self.closed = self._closed(closed_world)
        self.scoped = [(it, Scopes(self.signature, text, it.start).resolve(it.node)) for it in self.written]
        for _, scopes in self.scoped:
            for type_name, term in scopes.constants:
                self.signature.add(type_name, term.name)
        self.facts: dict[str, list[Fact]] = {}  # by predicate
        for fact in self._facts():
            self.facts.setdefault(fact.name, []).append(fact)
        self.meanings: dict[str, Formula] = {}

    def model(self) -> Model:
        self._check_size()
        truths = {name: self._truths(predicate) for name, predicate in self.predicates.items()}
        self._screen_size(truths)
        variables = self._variables()
        rules = [*self._fix(truths)]
        for predicate in self.predicates.values():
            if predicate.marked:
                rules.extend(self._functional(predicate))
        satisfied = sum(self._ground(written, scopes, truths, rules) for written, scopes in self.scoped)
        if satisfied:
            rules.append(Rule(TRUE, satisfied))  # keeps log Z that of the whole grounding
        return Model(variables, tuple(rules), trust=self._trust(), added_constants=self._added_constants())

    def _added_constants(self) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """The constants that facts added to a declared domain, by type."""
        written = {
            (type_name, term.name) for _, scopes in self.scoped for type_name, term in scopes.constants
        }
        added = []
        for type_name, listed in self.listed.items():
            unlisted = (name for name in self.signature.constants.get(type_name, ()) if name not in listed)
            if constants := tuple(name for name in unlisted if (type_name, name) not in written):
                added.append((type_name, constants))
        return tuple(added)

    def _assign_roles(self) -> None:
        """Fold `latent Cancer`, `latent Cancer(x)` and `latent Cancer(Anna)` into Cancer's declaration."""
        plain = {
            it.name: it for it in self.statements if isinstance(it, Predicate) and it.role is Role.OPTIONAL
        }
        roles: dict[str, Role] = {}
        kept = []
        for it in self.statements:
            if not isinstance(it, Declared | Predicate) or it.name not in plain or it.role is Role.OPTIONAL:
                kept.append(it)
            elif isinstance(it, Declared):
                if it.states is not None or roles.setdefault(it.name, it.role) is not it.role:
                    kept.append(it)
            elif it.closed or any(it.marks) or len(it.types) != len(plain[it.name].types):
                kept.append(it)
            elif it.types != plain[it.name].types and not all(re.fullmatch(r"[a-z]\d*", t) for t in it.types):
                self.atom_roles[ground_name(it.name, it.types)] = it
            elif roles.setdefault(it.name, it.role) is not it.role:
                kept.append(it)
        self.statements = [
            replace(it, role=roles.get(it.name, it.role)) if isinstance(it, Predicate) else it for it in kept
        ]

    def _declare(self) -> None:
        self._assign_roles()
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
        self.signature.marked = bool(self.signature.predicates) and any(
            term.name[0] == "?" and not term.quoted
            for rule in self.written
            for leaf in leaves(rule.node)
            if isinstance(leaf, Leaf)
            for term in leaf.arguments
        )

    def _extend(self, domain: Domain) -> None:
        self.listed.setdefault(domain.name, set()).update(domain.constants)
        for constant in domain.constants:
            self.signature.add(domain.name, constant)

    def _closed(self, closed_world: Iterable[str]) -> set[str]:
        closed = {closed_world} if isinstance(closed_world, str) else set(closed_world)
        if unknown := closed - self.predicates.keys():
            hint = suggestion(min(unknown), self.predicates)
            raise OptionError(
                f"{self.text.file} declares no predicate {shown(min(unknown))} to close. {hint}"
            )
        return closed | {name for name, predicate in self.predicates.items() if predicate.closed}

    def _facts(self) -> Iterator[Fact]:
        earlier: dict[tuple[str, tuple[str, ...]], Fact] = {}
        for fact in facts(self.evidence):
            if isinstance(fact, Domain):
                self._extend(fact)
                continue
            if (first := earlier.setdefault((fact.name, fact.arguments), fact)).value != fact.value:
                message = f"this contradicts line {first.source.line}. Remove one."
                raise self.evidence.error(fact.start, message)
            if fact.arguments:
                types = self.signature.predicates.get(fact.name, ())
                if len(types) != len(fact.arguments):
                    hint = suggestion(fact.name, () if types else self.predicates, "Follow its declarations.")
                    raise self.evidence.error(
                        fact.start,
                        f"{self.text.file} declares no predicate {shown(fact.name)} with "
                        f"{len(fact.arguments)} argument(s). {hint}",
                    )
                for type_name, constant in zip(types, fact.arguments, strict=True):
                    self.signature.add(type_name, constant)
            if first is fact:
                yield fact

    def _domains(self, predicate: Predicate) -> list[dict[str, int]]:
        return [self.signature.constants.get(type_name, {}) for type_name in predicate.types]

    def _check_size(self) -> None:
        atoms = 0
        for predicate in self.predicates.values():
            for type_name, constants in zip(predicate.types, self._domains(predicate), strict=True):
                if not constants:
                    raise self.text.error(
                        predicate.start,
                        f"the type {shown(type_name)} has no constants. "
                        f"Give an evidence file, or list them as in `{type_name} = {{A, B}}`.",
                    )
        screened = 0
        for written, scopes in self.scoped:
            if scopes.terms:
                scopes.check_spelling()
                screened += scopes.groundings() * scopes.size(written.node)
                if screened > MAX_SCREENED:
                    raise self._too_many(written, scopes.groundings(), screened, MAX_SCREENED)
        for predicate in self.predicates.values():
            atoms += math.prod(map(len, self._domains(predicate)))
            if atoms > MAX_VARIABLES:
                raise self.text.error(
                    predicate.start,
                    f"with {shown(predicate.name)} the model has {atoms:,} ground atoms, and the limit is "
                    f"{MAX_VARIABLES:,}. Use fewer constants, or split the domain into independent parts.",
                    TooLargeError,
                )

    def _screen_size(self, truths: dict[str, Truths]) -> None:
        grounded = 0
        for written, scopes in self.scoped:
            if scopes.terms:
                verdicts = Grounder(scopes, {}).screen(written.node, truths)
                undecided = verdicts.size - int(np.count_nonzero(verdicts))
                grounded += undecided * scopes.size(written.node)
                if grounded > MAX_GROUNDED:
                    raise self._too_many(written, undecided, grounded, MAX_GROUNDED)

    def _too_many(self, written: Written, groundings: int, atoms: int, limit: int) -> Exception:
        way_on = _WAY_ON
        if limit == MAX_GROUNDED:
            way_on += " If the evidence lists every true atom of a predicate, put `*` before its declaration."
        return self.text.error(
            written.start,
            f"this rule has {groundings:,} grounding(s), which bring the ground rules to {atoms:,} atoms; "
            f"the limit is {limit:,}. {way_on}",
            TooLargeError,
        )

    def _truths(self, predicate: Predicate) -> Truths:
        domains = self._domains(predicate)
        truths = np.full([*map(len, domains)], NO if predicate.name in self.closed else OPEN, np.int8)
        for fact in self.facts.get(predicate.name, ()):
            if fact.arguments:
                place = tuple(domain[name] for domain, name in zip(domains, fact.arguments, strict=True))
                truths[place] = OPEN if fact.value is None else YES if fact.value else NO
        if predicate.marked:  # one true value rules out its alternatives
            truths[(truths == YES).any(axis=predicate.marked, keepdims=True) & (truths == OPEN)] = NO
        return truths

    def _ground_names(self, predicate: Predicate) -> list[str]:
        return [ground_name(predicate.name, constants) for constants in product(*self._domains(predicate))]

    def _is_fixed(self, variable: Variable) -> bool:
        """Whether the evidence names its state. Ruling one out settles only a Boolean."""
        stated = {fact.value for column in variable.columns for fact in self.facts.get(column, ())}
        return True in stated or (variable.states is None and False in stated)

    def _variables(self) -> tuple[Variable, ...]:
        """In order of first appearance; a predicate's atoms appear with its declaration."""
        variables: list[Variable] = []
        placed: set[str] = set()

        def add(variable: Variable, start: int) -> None:
            if variable.role is Role.SENSOR and self._is_fixed(variable):
                variable = replace(variable, role=Role.OPTIONAL)  # no score could add to the evidence
            for column, state in variable.columns.items():
                if column in self.meanings:
                    raise self.text.error(start, f"two atoms are both spelled {shown(column)}. Rename one.")
                self.meanings[column] = Atom(len(variables), state)
            variables.append(variable)
            if len(self.meanings) > MAX_STATES:
                message = f"the model has more than {MAX_STATES:,} atoms. Split it."
                raise self.text.error(start, message, TooLargeError)

        def place(name: str, start: int) -> None:
            if name in placed:
                return
            placed.add(name)
            match self.declared.get(name):
                case Predicate() as predicate:
                    for atom in self._ground_names(predicate):
                        add(Variable(atom, role=self.atom_roles.get(atom, predicate).role), start)
                case Declared(states=states, role=role):
                    add(Variable(name, states, role), start)
                case None if name not in self.meanings:
                    add(Variable(name, role=Role.SENSOR), start)

        for statement in self.statements:
            if isinstance(statement, Declared | Predicate):
                place(statement.name, statement.start)
            elif isinstance(statement, Written):
                for leaf in leaves(statement.node):
                    if isinstance(leaf, Leaf):
                        place(leaf.head.name, statement.start + leaf.head.offset)
                    elif leaf.left.name in self.signature.states:
                        place(leaf.left.name, statement.start + leaf.left.offset)
        for atom, line in self.atom_roles.items():
            if atom not in self.meanings:
                raise self.text.error(line.start, no_such_atom(atom, self.meanings))
        if not variables:
            raise ModelError(f"{self.text.file} has no rules and no atoms. Add one, as in `2 dog => animal`.")
        return tuple(variables)

    def _fix(self, truths: dict[str, Truths]) -> Iterator[Rule]:
        """The evidence as hard rules. Ground atoms that it fixes drop out of every other rule."""
        sources: dict[str, Source] = {}
        for fact in chain(*self.facts.values()):
            name = ground_name(fact.name, fact.arguments)
            sources[name] = fact.source
            if name not in self.meanings:
                raise self.evidence.error(fact.start, no_such_atom(name, self.meanings))
            if not fact.arguments and fact.value is not None:
                yield Rule(self.meanings[name] if fact.value else Not(self.meanings[name]), None, fact.source)
        for predicate in self.predicates.values():
            values = truths[predicate.name].ravel().tolist()
            for name, value in zip(self._ground_names(predicate), values, strict=True):
                if value != OPEN:
                    atom = self.meanings[name]
                    yield Rule(atom if value == YES else Not(atom), None, sources.get(name, predicate.source))
                    self.meanings[name] = TRUE if value == YES else FALSE

    def _functional(self, predicate: Predicate) -> Iterator[Rule]:
        """One value for the marked arguments, for each choice of the others."""
        axes = predicate.marked
        shape = [*map(len, self._domains(predicate))]
        names = np.array(self._ground_names(predicate), object).reshape(shape)
        groups = np.moveaxis(names, axes, range(-len(axes), 0))
        allow_none = "?" in predicate.marks
        for group in groups.reshape(-1, math.prod(shape[axis] for axis in axes)).tolist():
            formula = one_of([self.meanings[name] for name in group], allow_none=allow_none)
            if formula is FALSE:
                holding = [name for name in group if self.meanings[name] is TRUE]
                found = " and ".join(holding[:2]) or f"none of {group[0]} and its alternatives"
                raise self.text.error(
                    predicate.start,
                    f"{shown(predicate.name)} takes one value, but by the evidence {found} hold. "
                    "Correct the evidence, or remove the mark from the argument.",
                )
            if formula is not TRUE:
                yield Rule(formula, None, predicate.source)

    def _ground(
        self, written: Written, scopes: Scopes, truths: dict[str, Truths], rules: list[Rule]
    ) -> float:
        """Add the rule's open groundings, and return the weight of those that the evidence satisfies."""
        grounder = Grounder(scopes, self.meanings)
        hard = math.isinf(written.weight)
        satisfied = 0
        bindings: list[list[int]] = [[]]
        if scopes.terms:
            verdicts = grounder.screen(written.node, truths)
            satisfied = int(np.count_nonzero(verdicts == YES))
            bindings = np.argwhere(verdicts == OPEN).tolist()
            if hard and (broken := verdicts == (NO if written.weight > 0 else YES)).any():
                bindings = [[*map(int, np.unravel_index(broken.argmax(), broken.shape))]]
        for binding in bindings:
            grounder.bind(binding)
            formula = grounder.ground(written.node)
            if written.weight == -math.inf:
                formula = negation(formula)
            if formula is TRUE:
                satisfied += 1
            elif formula is not FALSE:
                rules.append(Rule(formula, None if hard else written.weight, written.source))
            elif hard:
                where = f" for {grounder.binding()}" if binding else ""
                message = f"the evidence breaks this hard rule{where}. Correct it, or give the rule a weight."
                raise self.text.error(written.start, message)
        return 0.0 if hard else satisfied * written.weight

    def _trust(self) -> tuple[tuple[str, Trust], ...]:
        trust: dict[str, Trust] = {}
        for line in self.statements:
            if isinstance(line, Trusted):
                if line.column not in self.meanings:
                    raise self.text.error(line.start, no_such_atom(line.column, self.meanings))
                if line.column in trust:
                    message = f"{shown(line.column)} has two trust lines. Remove one."
                    raise self.text.error(line.start, message)
                trust[line.column] = line.trust
        return tuple(trust.items())
