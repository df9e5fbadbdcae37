"""A model lowered to small tables of log-weights over sites, the variables that the engine sums out."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from unswayed.arrays import Bools, Floats
from unswayed.engine.groups import ExclusiveGroup, conjuncts
from unswayed.model import Model, Table
from unswayed.model.formulas import FALSE, And, Atom, Formula, Iff, Not, OneOf, Or, atoms_of, truth

LARGEST_RULE_TABLE = 1024  # a formula with more entries than this becomes a chain of small ones
_SMALLEST_LINK = 3  # sites in one link of such a chain, which can be split no further
_LARGE_WEIGHT = 1024.0
ROUNDOFF = 2.0**-52


class ContradictionError(Exception):
    """No world satisfies the hard rules."""


class Kind(Enum):
    """How a site's states relate to the model's columns."""

    BOOLEAN = auto()  # one column, for state 1
    STATES = auto()  # one column of likelihoods for each state
    GROUP = auto()  # one Boolean column for each state; a further state may stand for "none"
    AUXILIARY = auto()  # no column: a link in the chain of a wide formula


@dataclass(frozen=True, slots=True)
class Site:
    """A variable as the engine sees it: one of the model's, a group of exclusive atoms, or an auxiliary."""

    kind: Kind
    size: int
    columns: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Factor:
    """A table of log-weights, with one axis for each site of its scope."""

    scope: tuple[int, ...]
    log_values: Floats  # -inf marks what is impossible


@dataclass(frozen=True, eq=False)
class FactorGraph:
    """A world's log-weight is `log_scale` plus one entry of each unary table and of each factor."""

    sites: tuple[Site, ...]
    unary: tuple[Floats, ...]  # each site's own log-weights
    factors: tuple[Factor, ...]  # on two or more sites, none of which is forced to one state
    log_scale: float
    rounding: float  # bounds the error in any world's log-weight

    def neighbours(self) -> list[set[int]]:
        """For each site, the others that share a factor with it."""
        found: list[set[int]] = [set() for _ in self.sites]
        for factor in self.factors:
            for site in factor.scope:
                found[site].update(other for other in factor.scope if other != site)
        return found


def lower(model: Model, groups: Sequence[ExclusiveGroup]) -> FactorGraph:
    """Turn a model's rules and tables into factors.

    Args:
        model: The ground model.
        groups: Sets of atoms that the hard rules make exclusive. Each becomes one site.

    Returns:
        The factor graph, without the states that propagation rules out.

    Raises:
        ContradictionError: Propagation leaves no possible world.
    """
    lowering = _Lowering(model, groups)
    for rule in model.rules:
        if rule.weight is None:
            for formula in conjuncts(rule.formula):
                lowering.add_rule(formula, None)
        elif rule.weight != 0:
            lowering.add_rule(rule.formula, rule.weight)
    for table in model.tables:
        lowering.add_table(table)
    return _propagate(lowering.sites, lowering.tables, lowering.rounding)


def along(values: np.ndarray, axis: int, axes: int) -> np.ndarray:
    """A vector shaped to broadcast along one axis of a table."""
    return values.reshape((-1,) + (1,) * (axes - axis - 1))


def log_size(values: Floats) -> float:
    """The largest magnitude among the possible entries."""
    return float(np.abs(values).max(initial=0.0, where=values > -np.inf))


class _Lowering:
    def __init__(self, model: Model, groups: Sequence[ExclusiveGroup]) -> None:
        self.sites: list[Site] = []
        self.tables: dict[tuple[int, ...], Floats] = {}
        self.rounding = 0.0
        self._site_of: dict[int, int] = {}
        self._state_in_group: dict[int, int] = {}
        self._groups = {(frozenset(map(Atom, group.members)), group.allow_none) for group in groups}
        columns = defaultdict(list)
        for column, atom in enumerate(model.columns.values()):
            columns[atom.variable].append(column)
        group_of = {member: group for group in groups for member in group.members}
        for index, variable in enumerate(model.variables):
            if index in self._site_of:
                continue
            if group := group_of.get(index):
                self._state_in_group.update({member: state for state, member in enumerate(group.members)})
                own = tuple(columns[member][0] for member in group.members)
                self._add_site(Site(Kind.GROUP, len(own) + group.allow_none, own), group.members)
            else:
                kind = Kind.BOOLEAN if variable.states is None else Kind.STATES
                self._add_site(Site(kind, variable.size, tuple(columns[index])), (index,))

    def add_rule(self, formula: Formula, weight: float | None) -> None:
        if isinstance(formula, OneOf) and weight is None:
            members = frozenset(formula.operands)
            if (members, formula.allow_none) in self._groups and len(members) == len(formula.operands):
                return
        self._add_formula(self._narrowed(formula), weight)

    def _add_formula(self, formula: Formula, weight: float | None) -> None:
        scope = self._scope(formula)
        holds = truth(formula, lambda atom: self._states(atom.variable, scope) == atom.state)
        if weight is None:
            self._add(scope, np.where(holds, 0.0, -np.inf))
        elif weight <= _LARGE_WEIGHT:
            self._add(scope, np.where(holds, weight, 0.0))
        else:  # as a penalty on the other worlds, it does not swallow small weights in the likely ones
            self._add(scope, np.where(holds, 0.0, -weight))
            self._add((), np.array(weight))

    def add_table(self, table: Table) -> None:
        scope = tuple(sorted({self._site_of[variable] for variable in table.scope}))
        with np.errstate(divide="ignore"):
            self._add(scope, np.log(table.values[tuple(self._states(v, scope) for v in table.scope)]))

    def _add_site(self, site: Site, variables: Sequence[int]) -> None:
        self._site_of.update(dict.fromkeys(variables, len(self.sites)))
        self.sites.append(site)

    def _add(self, scope: tuple[int, ...], log_values: Floats) -> None:
        if scope not in self.tables:
            self.tables[scope] = np.zeros([self.sites[site].size for site in scope])
        self.tables[scope] += log_values
        self.rounding += ROUNDOFF * (log_size(self.tables[scope]) + log_size(np.asarray(log_values)))

    def _states(self, variable: int, scope: tuple[int, ...]) -> np.ndarray:
        """The variable's state at each entry of a table over `scope`."""
        site = self._site_of[variable]
        states = np.arange(self.sites[site].size)
        if variable in self._state_in_group:
            states = (states == self._state_in_group[variable]).astype(int)
        return along(states, scope.index(site), len(scope))

    def _scope(self, formula: Formula) -> tuple[int, ...]:
        return tuple(sorted({self._site_of[atom.variable] for atom in atoms_of(formula)}))

    def _narrowed(self, formula: Formula) -> Formula:
        """An equivalent formula with a small table, by way of auxiliary sites that name its parts."""
        scope = self._scope(formula)
        if (
            len(scope) <= _SMALLEST_LINK
            or math.prod(self.sites[site].size for site in scope) <= LARGEST_RULE_TABLE
        ):
            return formula
        match formula:
            case Not(operand):
                return Not(self._narrowed(operand))
            case Iff(left, right):
                return Iff(self._named(left), self._named(right))
            case And(operands) | Or(operands):
                connective = type(formula)
                by_scope = defaultdict(list)
                for operand in operands:
                    by_scope[self._scope(operand)].append(operand)
                links: list[Formula] = []  # operands on one site join the chain together, in one link
                for key, parts in sorted(by_scope.items()):
                    links += [connective(tuple(parts))] if len(key) <= 1 else parts
                chain = self._narrowed(links[0])
                for link in links[1:]:
                    chain = connective((self._named(chain), self._named(link)))
                return chain
            case OneOf(operands, allow_none):
                seen: Formula = FALSE  # an operand so far holds
                clash: Formula = FALSE  # two of them do
                for operand in map(self._named, sorted(operands, key=self._scope)):
                    clash = self._named(Or((clash, self._named(And((seen, operand))))))
                    seen = self._named(Or((seen, operand)))
                return Not(clash) if allow_none else And((seen, Not(clash)))
        return formula

    def _named(self, formula: Formula) -> Formula:
        """An equivalent formula on at most one site."""
        formula = self._narrowed(formula)
        if len(self._scope(formula)) <= 1:
            return formula
        name = Atom(len(self._site_of))
        self._add_site(Site(Kind.AUXILIARY, 2), (name.variable,))
        self._add_formula(Iff(name, formula), None)
        return name


def _propagate(sites: list[Site], tables: dict[tuple[int, ...], Floats], rounding: float) -> FactorGraph:
    """Rule out the states that no entry supports, and take the sites left with one out of every factor."""
    allowed = _supported_states(sites, tables)
    forced = {site: int(states.argmax()) for site, states in enumerate(allowed) if states.sum() == 1}
    unary = [np.where(states, 0.0, -np.inf) for states in allowed]
    factors = []
    constants = []
    for scope, values in tables.items():
        values = np.asarray(values[tuple(forced.get(site, slice(None)) for site in scope)])
        scope = tuple(site for site in scope if site not in forced)
        top = float(values.max())
        if top == -np.inf:
            raise ContradictionError
        constants.append(top)
        if values.min() == top:
            continue
        values = values - top
        if len(scope) == 1:
            unary[scope[0]] += values
        else:
            factors.append(Factor(scope, values))
        rounding += ROUNDOFF * log_size(unary[scope[0]] if len(scope) == 1 else values)
    return FactorGraph(tuple(sites), tuple(unary), tuple(factors), math.fsum(constants), rounding)


def _supported_states(sites: list[Site], tables: dict[tuple[int, ...], Floats]) -> list[Bools]:
    """Arc consistency: a table is checked again whenever one of its sites loses a state."""
    allowed = [np.ones(site.size, bool) for site in sites]
    pending = {scope: None for scope, values in tables.items() if values.min() == -np.inf}
    touching = defaultdict(list)
    for scope in pending:
        for site in scope:
            touching[site].append(scope)
    while pending:
        scope, _ = pending.popitem()
        possible = tables[scope] > -np.inf
        for axis, site in enumerate(scope):
            possible = possible & along(allowed[site], axis, len(scope))
        if not possible.any():
            raise ContradictionError
        for axis, site in enumerate(scope):
            supported = np.moveaxis(possible, axis, 0).reshape(len(allowed[site]), -1).any(axis=1)
            if (supported != allowed[site]).any():
                allowed[site] = np.asarray(supported)
                pending.update(dict.fromkeys(touching[site]))
    return allowed
