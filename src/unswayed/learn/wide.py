"""Fitting a model that is too wide to compile.

Gradients come from a relaxed model, which leaves out the rules that make it wide. That only steers the
descent: the fitted file keeps every rule, and it is the whole model that is judged on held-out rows.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify import Certifier, Request
from unswayed.certify.perturbations import Move
from unswayed.engine import Engine
from unswayed.engine.groups import exclusive_groups
from unswayed.engine.wide import WideEngine
from unswayed.model import Model
from unswayed.model.formulas import atoms_of

_LARGEST_SEPARATOR = 32  # joint states of the neighbours of a variable when it is summed out
WORK_ON_WIDE_MODELS = 0.2  # all that is known of their marginals has to come from this


def marginals_of(engine: Engine, scores: Floats, given: Ints, columns: Ints) -> Floats:
    """Give exact marginals or, for a wide model, values that lie within the bounds on them.

    Args:
        engine: The model.
        scores: (given columns, rows).
        given: The columns that have scores.
        columns: The columns whose marginals are wanted.
    """
    if not isinstance(engine, WideEngine):
        return engine.run(scores, given, columns).marginals
    distinct, line_of = np.unique(columns, return_inverse=True)
    request = Request(query=distinct, verdicts_only=True, work=WORK_ON_WIDE_MODELS)
    return Certifier(engine).certify(scores, given, Move(0.0), request).marginals[line_of]


def relaxed(model: Model) -> Model:
    """Keep as many rules and tables as leave the model narrow. All variables stay.

    Args:
        model: The ground model.
    """
    site_of = list(range(len(model.variables)))
    sizes = [variable.size for variable in model.variables]
    for group in exclusive_groups(model):
        sizes[group.members[0]] = len(group.members) + group.allow_none
        for member in group.members:
            site_of[member] = group.members[0]
    scopes = [{site_of[atom.variable] for atom in atoms_of(rule.formula)} for rule in model.rules]
    scopes += [{site_of[variable] for variable in table.scope} for table in model.tables]
    rank = _elimination_ranks(scopes, sizes)
    separators: list[set[int]] = [set() for _ in sizes]
    kept = [False] * len(scopes)
    for index in sorted(range(len(scopes)), key=lambda at: min((rank[s] for s in scopes[at]), default=0)):
        kept[index] = _admit(scopes[index], separators, rank, sizes)
    rules = tuple(rule for rule, keep in zip(model.rules, kept, strict=False) if keep)
    tables = tuple(table for table, keep in zip(model.tables, kept[len(model.rules) :], strict=True) if keep)
    return replace(model, rules=rules, tables=tables)


def _admit(scope: set[int], separators: list[set[int]], rank: Sequence[int], sizes: Sequence[int]) -> bool:
    """Add a factor to the separators, unless one of them would grow too large."""
    grown = {}
    while len(scope) > 1:
        first = min(scope, key=rank.__getitem__)
        scope = (scope - {first}) | separators[first]
        if scope == separators[first]:
            break
        if len(scope) > 1 and math.prod(sizes[site] for site in scope) > _LARGEST_SEPARATOR:
            return False
        grown[first] = scope
    for site, separator in grown.items():
        separators[site] = separator
    return True


def _elimination_ranks(scopes: Sequence[set[int]], sizes: Sequence[int]) -> list[int]:
    """Fewest neighbours first. A variable with too many does not link them, as it will lose factors."""
    near: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        if 2 ** (len(scope) - 1) <= _LARGEST_SEPARATOR:
            for site in scope:
                near[site] |= scope - {site}
    heap = sorted((len(own), site) for site, own in enumerate(near))
    rank: dict[int, int] = {}
    while heap:
        count, site = heapq.heappop(heap)
        if site in rank or count != len(near[site]):
            continue
        rank[site] = len(rank)
        links = near[site] if 2**count <= _LARGEST_SEPARATOR else set()
        for other in near[site]:
            near[other] = (near[other] | links) - {site, other}
            heapq.heappush(heap, (len(near[other]), other))
    return [rank[site] for site in range(len(sizes))]
