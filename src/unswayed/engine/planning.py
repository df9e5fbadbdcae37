"""From a model to a circuit, within limits of memory and time, or a refusal that says why."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Ints
from unswayed.engine.circuit import ONE, Builder, Circuit, OutOfEntriesError
from unswayed.engine.conditioning import Cutset, condition
from unswayed.engine.elimination import Elimination, likelihood_leaves
from unswayed.engine.factors import ContradictionError, FactorGraph, lower
from unswayed.engine.groups import exclusive_groups
from unswayed.engine.ordering import WIDEST_SEARCH, Order, choose_cutset, find_order, state_counts
from unswayed.errors import ModelError, TooLargeError
from unswayed.model import Model, Rule, Table

MAX_ENTRIES = 1 << 22  # in the tables of one circuit; wider models are conditioned
MAX_CONDITIONED_ENTRIES = 1 << 35  # over all cases: about a minute a row
_MOST_RULES_NAMED = 12
_UNLIMITED = 1 << 62
_ENTRIES_A_VARIABLE = 64  # which any model may use beyond the limit
_SMALL_PART = 4  # conditioning first tries to get this many times below the limit,
_IDEAL_PART = 64  # and goes on to this many while that is cheap


@dataclass(frozen=True, eq=False)
class Plan:
    """A compiled model. Z is `exp(log_scale)` times the product of the roots, summed over all cases."""

    graph: FactorGraph
    order: Order  # of `graph`, before any conditioning
    circuit: Circuit
    roots: Ints
    cutset: Cutset
    log_scale: float
    rounding: float


def make_plan(model: Model, max_entries: int) -> Plan:
    """Compile a model.

    Args:
        model: The ground model.
        max_entries: The most entries in the tables of one circuit. A wider model is conditioned.

    Returns:
        The plan.

    Raises:
        ModelError: No world satisfies the hard rules. The message names the ones in conflict.
        TooLargeError: The model is too wide even with conditioning.
    """
    try:
        return _plan(model, max_entries)
    except ContradictionError:
        culprits = _conflict(model, max_entries)
    except OutOfEntriesError:
        raise _too_wide("joins more states in one table than can be numbered") from None
    lines = list(dict.fromkeys(str(factor.source or "a factor made in Python") for factor in culprits))
    shown = "".join(f"\n  {line}" for line in lines[:_MOST_RULES_NAMED])
    more = f"\n  and {len(lines) - _MOST_RULES_NAMED} more" if len(lines) > _MOST_RULES_NAMED else ""
    raise ModelError(
        f"No world satisfies the model, because these are in conflict:{shown}{more}\n"
        "Remove one of them, or give a hard rule a weight."
    )


def _plan(model: Model, max_entries: int) -> Plan:
    graph = lower(model, exclusive_groups(model))
    order = find_order(graph)
    if order is None:
        raise _too_wide(f"has width more than {WIDEST_SEARCH}, or tables too large to count")
    columns = len(model.columns)
    max_entries += _ENTRIES_A_VARIABLE * len(graph.sites)  # the limit is on width, and not on length
    if order.entries <= max_entries:
        return _compile(graph, order, columns, Cutset(), _UNLIMITED)
    if any(factor.log_values.min() == -np.inf for factor in graph.factors):
        with suppress(OutOfEntriesError):  # hard rules may leave few of those entries possible
            return _compile(graph, order, columns, Cutset(), 2 * max_entries)
    if order.entries <= MAX_CONDITIONED_ENTRIES:
        # Small parts compile sooner, but models with many wide places need large ones.
        for must_fit in (max_entries / _SMALL_PART, max_entries):
            if plan := _conditioned(graph, order, columns, must_fit, max_entries / _IDEAL_PART):
                return plan
    raise _too_wide(f"has width {order.width}, so its tables would hold about {order.entries:.0e} entries")


def _conditioned(
    graph: FactorGraph, order: Order, columns: int, must_fit: float, should_fit: float
) -> Plan | None:
    """A plan that fixes some variables to each joint state in turn, unless that would take too long."""
    most_cases = MAX_CONDITIONED_ENTRIES // len(graph.sites)  # each case visits every variable
    fixed = choose_cutset(
        order, state_counts(graph), must_fit=must_fit, should_fit=should_fit, most_cases=most_cases
    )
    if fixed is None:
        return None
    split, cutset = condition(graph, fixed, columns)
    narrow = _without(order, fixed, split)
    if narrow.entries * cutset.cases > MAX_CONDITIONED_ENTRIES:
        return None
    narrow = min(narrow, find_order(split) or narrow, key=lambda candidate: candidate.entries)
    plan = _compile(split, narrow, columns + len(cutset.place), cutset, _UNLIMITED)
    return replace(plan, graph=graph, order=order)


def _without(order: Order, fixed: list[int], split: FactorGraph) -> Order:
    """The same order on the split graph, after the private copies and the fixed sites themselves."""
    copies = range(len(order.separators), len(split.sites))
    sequence = [*copies, *fixed, *(site for site in order.separators if site not in fixed)]
    rank = {site: rank for rank, site in enumerate(sequence)}.__getitem__
    cliques: dict[int, set[int]] = {site: set() for site in sequence}
    for factor in split.factors:
        cliques[min(factor.scope, key=rank)].update(factor.scope)
    for site, clique in cliques.items():  # each passes its other members on to the first of them
        clique.discard(site)
        if clique:
            cliques[min(clique, key=rank)].update(clique)
    sizes = state_counts(split)
    entries = sum(math.prod(float(sizes[site]) for site in (own, *rest)) for own, rest in cliques.items())
    separators = {site: frozenset(rest) for site, rest in cliques.items()}
    return Order(separators, entries, max(map(len, cliques.values())))


def _compile(graph: FactorGraph, order: Order, columns: int, cutset: Cutset, max_entries: int) -> Plan:
    builder = Builder(columns, max_entries)
    roots = Elimination(graph, order, builder, likelihood_leaves, rescale=True).roots
    nodes = np.array([root.table.nodes[0] for root in roots], np.int64)
    log_scale = graph.log_scale + builder.log_scale + sum(root.table.log_constants[0] for root in roots)
    rounding = graph.rounding + builder.rounding
    return Plan(graph, order, builder.circuit(), nodes[nodes != ONE], cutset, log_scale, rounding)


def _too_wide(finding: str) -> TooLargeError:
    return TooLargeError(
        f"The model is too wide for exact inference: the best elimination order found {finding}. "
        "Give evidence, use fewer constants or rules that link distant atoms, or ask for "
        "sampled estimates: `unswayed infer --estimate`, or `unswayed.Estimator` in Python."
    )


def _conflict(model: Model, max_entries: int) -> list[Rule | Table]:
    """Hard factors that no world satisfies, none of which can be spared (Junker's QuickXplain)."""

    def satisfiable(factors: list[Rule | Table]) -> bool:
        rules = tuple(factor for factor in factors if isinstance(factor, Rule))
        tables = tuple(factor for factor in factors if isinstance(factor, Table))
        try:
            _plan(Model(model.variables, rules, tables), max_entries)
        except ContradictionError:
            return False
        except (TooLargeError, OutOfEntriesError):
            pass  # not known to conflict, so the set that is named errs on the large side
        return True

    def needed(kept: list[Rule | Table], suspects: list[Rule | Table], kept_grew: bool) -> list[Rule | Table]:
        if kept_grew and not satisfiable(kept):
            return []
        if len(suspects) <= 1:
            return suspects
        front = suspects[: len(suspects) // 2]
        back = suspects[len(front) :]
        from_back = needed(kept + front, back, True)
        return needed(kept + from_back, front, bool(from_back)) + from_back

    hard: list[Rule | Table] = [rule for rule in model.rules if rule.weight is None]
    return needed([], hard + [table for table in model.tables if not table.values.all()], False)
