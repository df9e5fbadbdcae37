"""A model lowered to small tables of log-weights over sites, the variables that the engine sums out."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.groups import ExclusiveGroup, conjuncts
from unswayed.engine.propagation import propagate
from unswayed.errors import TooLargeError
from unswayed.model import Model, Table
from unswayed.model.formulas import (
    FALSE,
    TRUE,
    And,
    Atom,
    Cardinality,
    Formula,
    Iff,
    Not,
    OneOf,
    Or,
    atoms_of,
    truth,
)

LARGEST_RULE_TABLE = 1024  # a formula with more entries than this becomes a chain of small ones
_SMALLEST_LINK = 3  # sites in one link of such a chain, which can be split no further
_MOST_ENTRIES_OF_DIGIT = 1 << 21  # about, in all the links of a count that is kept in one digit
MAX_COUNT_WORK = 5_000_000  # the operands of a count, times the total at which counting stops
_LARGE_WEIGHT = 1024.0
ROUNDOFF = 2.0**-52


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

    @cached_property
    def has_zeros(self) -> bool:
        """Whether a factor rules out any joint state."""
        return any(factor.log_values.min() == -np.inf for factor in self.factors)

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
        TooLargeError: A count is too long.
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
    unary, tables, log_scale, size = propagate([site.size for site in lowering.sites], lowering.tables)
    factors = tuple(Factor(scope, values) for scope, values in tables)
    return FactorGraph(tuple(lowering.sites), unary, factors, log_scale, ROUNDOFF * (lowering.summed + size))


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
        self.summed = 0.0  # the sizes of all numbers that were rounded, added up
        self._sizes: dict[tuple[int, ...], float] = {}  # bounds on the tables' finite entries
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
        scope = self._scope(formula)
        if not self._is_narrow(scope):
            formula = self._narrowed(formula)
            scope = self._scope(formula)
        self._add_formula(formula, scope, weight)

    def _is_narrow(self, scope: tuple[int, ...]) -> bool:
        sizes = (self.sites[site].size for site in scope)
        return len(scope) <= _SMALLEST_LINK or math.prod(sizes) <= LARGEST_RULE_TABLE

    def _add_formula(self, formula: Formula, scope: tuple[int, ...], weight: float | None) -> None:
        holds = self._truth(formula, scope)
        if weight is None:
            self._add(scope, np.where(holds, 0.0, -np.inf), 0.0)
        elif weight <= _LARGE_WEIGHT:
            self._add(scope, np.where(holds, weight, 0.0), abs(weight))
        else:  # as a penalty on the other worlds, it does not swallow small weights in the likely ones
            self._add(scope, np.where(holds, 0.0, -weight), weight)
            self._add((), np.array(weight), weight)

    def add_table(self, table: Table) -> None:
        sites = [self._site_of[variable] for variable in table.scope]
        scope = tuple(sorted(set(sites)))
        if self._state_in_group.keys().isdisjoint(table.scope):
            values = table.values.transpose([sites.index(site) for site in scope])
        else:
            values = table.values[tuple(self._states(variable, scope) for variable in table.scope)]
        with np.errstate(divide="ignore"):
            logs = np.log(values)
        self._add(scope, logs, log_size(logs))

    def _add_site(self, site: Site, variables: Sequence[int]) -> None:
        self._site_of.update(dict.fromkeys(variables, len(self.sites)))
        self.sites.append(site)

    def _add(self, scope: tuple[int, ...], log_values: Floats, size: float) -> None:
        """`size` bounds the finite entries."""
        if scope not in self.tables:
            self.tables[scope] = np.zeros([self.sites[site].size for site in scope])
        self.tables[scope] += log_values
        if scope:  # a constant changes no marginal, however it is rounded
            self._sizes[scope] = self._sizes.get(scope, 0.0) + size
            self.summed += self._sizes[scope] + size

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
        if self._is_narrow(scope):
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
            case Cardinality(operands, least, most):
                return self._counted(operands, least, most)
        return formula

    def _named(self, formula: Formula) -> Formula:
        """An equivalent formula on at most one site."""
        formula = self._narrowed(formula)
        if len(self._scope(formula)) <= 1:
            return formula
        return Atom(self._derived(self._scope(formula), self._truth(formula, self._scope(formula))))

    def _derived(self, scope: tuple[int, ...], states: np.ndarray) -> int:
        """A new auxiliary variable, which is in the given state at each entry of a table over `scope`."""
        variable = len(self._site_of)
        size = max(2, int(states.max()) + 1)
        self._add_site(Site(Kind.AUXILIARY, size), (variable,))
        agrees = states[..., None] == np.arange(size)
        self._add((*scope, self._site_of[variable]), np.where(agrees, 0.0, -np.inf), 0.0)
        return variable

    def _counted(self, operands: tuple[Formula, ...], least: int, most: int) -> Formula:
        """A formula on one site that holds when the count is in range, by way of running counts."""
        count = len(operands)
        most = min(most, count)
        if least > most or (least <= 0 and most == count):
            return FALSE if least > most else TRUE
        # Counting stops where more makes no difference, which comes sooner for one of the two truth values.
        top = most + 1 if most < count else least
        if top > (count - least + 1 if least > 0 else count - most):
            return self._counted(tuple(map(Not, operands)), count - most, count - least)
        if count * top > MAX_COUNT_WORK:
            raise TooLargeError(
                f"A rule counts up to {top:,} of {count:,} formulas, and the product of those is limited to "
                f"{MAX_COUNT_WORK:,}. Count in smaller sets, and then count the sets."
            )
        # A link's table grows with the square of its digit, so a long count is kept in two digits.
        base = 1 if count * top**2 <= _MOST_ENTRIES_OF_DIGIT else math.isqrt(top)
        low = high = None
        for operand in sorted(operands, key=self._scope):
            carry = self._named(operand)
            if base > 1:
                overflows = FALSE if low is None else And((Atom(low, base - 1), carry))
                low = self._incremented(low, carry, lambda total: total % base)
                carry = self._named(overflows)
            high = self._incremented(high, carry, lambda total: np.minimum(total, -(-top // base)))
        digits = {digit: worth for digit, worth in ((low, 1), (high, base)) if digit is not None}
        scope = tuple(sorted(self._site_of[digit] for digit in digits))
        total = np.sum(
            np.broadcast_arrays(*(self._states(d, scope) * worth for d, worth in digits.items())), 0
        )
        return Atom(self._derived(scope, (least <= total) & ((total <= most) | (most == count))))

    def _incremented(self, digit: int | None, formula: Formula, wrap: Callable[[Ints], Ints]) -> int:
        """A new variable for a digit, which starts at 0, plus one if the formula holds."""
        scope = self._scope(formula if digit is None else And((formula, Atom(digit))))
        before = 0 if digit is None else self._states(digit, scope)
        return self._derived(scope, wrap(before + self._truth(formula, scope).astype(np.int64)))

    def _truth(self, formula: Formula, scope: tuple[int, ...]) -> Bools:
        return truth(formula, lambda atom: self._states(atom.variable, scope) == atom.state)
