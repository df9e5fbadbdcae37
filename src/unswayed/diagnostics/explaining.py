"""Why one row got its answer: what changes when each sensor falls silent, or each rule is taken out."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.binding.batch import Batch
from unswayed.binding.queries import Query
from unswayed.diagnostics.rule_checks import Finding, by_name, scope_of
from unswayed.diagnostics.silence import REMEDY, alarming_silences
from unswayed.display import Displayed
from unswayed.engine import Engine
from unswayed.errors import DataError, OptionError, TooLargeError
from unswayed.jobs.result_columns import impossible_rows, reason_column
from unswayed.jobs.summaries import aligned, counted
from unswayed.model import Model

_ATOMS_BY_DEFAULT = 3
_SENSORS_AT_ONCE = 256
_REMOVAL_WORK = 1e5  # taking a rule out means compiling again, which costs more with more rules
_MOST_SILENCES_SHOWN = 5
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Effect:
    """`without` is the exact marginal with this cause removed and all else kept. Effects do not add up."""

    cause: str
    without: float
    change: float  # the marginal, less `without`


@dataclass(frozen=True)
class AtomExplanation:
    """The effects are in order of size."""

    atom: str
    marginal: float
    score: float | None  # its own sensor's
    sensors: tuple[Effect, ...]
    rules: tuple[Effect, ...]


@dataclass(frozen=True)
class Explanation(Displayed):
    """`str` gives it in words."""

    atoms: tuple[AtomExplanation, ...]
    rules_untried: int  # in a large model, those farthest from the atoms
    alarming_silences: tuple[Finding, ...] = ()  # rules that argue from this row's empty cells

    def _lines(self) -> Iterator[str]:
        for atom in self.atoms:
            own = "" if atom.score is None else f", and its sensor says {atom.score:.4g}"
            yield f"{atom.atom} is {atom.marginal:.4g}{own}."
            for title, effects in (("sensor", atom.sensors), ("rule", atom.rules)):
                table = [
                    ["  change", "without"],
                    *([f"  {e.change:+.3g}", f"{e.without:.4g}"] for e in effects),
                ]
                causes = [title, *(effect.cause for effect in effects)]
                yield from map("{}  {}".format, aligned(table), causes) if effects else ()
        if self.rules_untried:
            yield f"Did not try {counted(self.rules_untried, 'rule')} farther from these atoms."
        for finding in self.alarming_silences[:_MOST_SILENCES_SHOWN]:
            yield f"{finding.problem}: {finding.rules[0]}"
        if len(self.alarming_silences) > _MOST_SILENCES_SHOWN:
            yield f"So do {len(self.alarming_silences) - _MOST_SILENCES_SHOWN:,} more, which --json lists."
        if self.alarming_silences:
            yield REMEDY

    def __str__(self) -> str:
        return "\n".join(self._lines())


def _without_sensors(query: Query, columns: Ints, batch: Batch) -> dict[str, Floats]:
    model, scores = query.engine.model, batch.scores
    atoms, lines_of = list(model.columns.values()), defaultdict(list)
    for line, column in enumerate(batch.given):
        if not math.isnan(scores[line, 0]):
            lines_of[atoms[column].variable].append(line)
    found, sensors = dict[str, Floats](), list(lines_of.items())
    for start in range(0, len(sensors), _SENSORS_AT_ONCE):
        some = sensors[start : start + _SENSORS_AT_ONCE]
        silenced = np.repeat(scores, len(some), axis=1)
        for row, (_, lines) in enumerate(some):
            silenced[lines, row] = np.nan
        marginals = query.engine.observing(batch.facts).run(silenced, batch.given, columns).marginals
        found |= {model.variables[variable].name: marginals[:, row] for row, (variable, _) in enumerate(some)}
    return found


def _nearest_rules(model: Model, own_rules: int, columns: Ints, moved: Floats) -> list[tuple[str, list[int]]]:
    """Written rules, by their distance from the columns, and then by how far their own atoms moved."""
    atoms = list(model.columns.values())
    scopes = [scope_of(rule) for rule in model.rules] + [frozenset(table.scope) for table in model.tables]
    factors_on = defaultdict(list)
    for index, scope in enumerate(scopes):
        for variable in scope:
            factors_on[variable].append(index)
    frontier = {atoms[column].variable for column in columns}
    seen, rank = set(frontier), dict[int, int]()
    while frontier:
        ring = {index for variable in frontier for index in factors_on[variable]} - rank.keys()
        for index in sorted(ring, key=lambda index: (-moved[list(scopes[index])].sum(), index)):
            rank[index] = len(rank)
        frontier = {variable for index in ring for variable in scopes[index]} - seen
        seen |= frontier
    linked = [
        (n, found) for n, found in by_name(model).items() if found[0] < own_rules and rank.keys() & found
    ]
    return sorted(linked, key=lambda item: min(rank.get(index, len(rank)) for index in item[1]))


def _without_rules(
    rules: list[tuple[str, list[int]]], model: Model, columns: Ints, batch: Batch
) -> dict[str, Floats]:
    found = {}
    for name, groundings in rules:
        dropped = set(groundings)
        kept = tuple(rule for index, rule in enumerate(model.rules) if index not in dropped)
        try:
            engine = Engine(replace(model, rules=kept)).observing(batch.facts)
        except TooLargeError:  # a hard rule can be what keeps a model narrow
            continue
        found[name] = engine.run(batch.scores, batch.given, columns).marginals[:, 0]
    return found


def _effects(without: dict[str, Floats], line: int, marginal: float, top: int) -> tuple[Effect, ...]:
    effects = [
        Effect(cause, float(found[line]), float(marginal - found[line])) for cause, found in without.items()
    ]
    effects = [
        effect for effect in effects if abs(effect.change) > _NEGLIGIBLE * max(marginal, effect.without)
    ]
    return tuple(sorted(effects, key=lambda effect: -abs(effect.change))[:top])


def explain(model: Model, query: Query, batch: Batch, *, choose_atoms: bool, top: int) -> Explanation:
    if batch.frame.height != 1:
        raise OptionError(f"An explanation is of one row, and there are {batch.frame.height:,}. Select one.")
    if top < 1:
        raise OptionError(f"top is {top}. It must be at least 1.")
    engine = query.engine.observing(batch.facts)
    names = list(engine.model.columns)
    marginals, status, _ = engine.run(batch.scores, batch.given, np.arange(len(names)))
    for reasons in reason_column(model, batch, impossible_rows(batch, status), always=False):
        raise DataError(f"{batch.place.source}, row {batch.place.rows_before + 1} is {reasons.words[0]}")
    scores = np.full(len(names), np.nan)
    scores[batch.given] = batch.scores[:, 0]
    priors = engine.run(batch.scores[:0], batch.given[:0], np.arange(len(names))).marginals[:, 0]
    moved = np.abs(marginals[:, 0] - np.where(np.isnan(scores), priors, scores))
    columns = np.argsort(-moved, kind="stable")[:_ATOMS_BY_DEFAULT] if choose_atoms else query.columns
    variables = [atom.variable for atom in engine.model.columns.values()]
    rules = _nearest_rules(
        engine.model, len(model.rules), columns, np.bincount(variables, moved).astype(float)
    )
    affordable = int(_REMOVAL_WORK / (10 * len(model.rules) + engine.cost / 100 + 100))
    by_rule = _without_rules(rules[: max(affordable, top)], engine.model, columns, batch)
    by_sensor = _without_sensors(query, columns, batch)
    atoms = (
        AtomExplanation(
            names[column],
            float(marginals[column, 0]),
            None if math.isnan(scores[column]) else float(scores[column]),
            _effects(by_sensor, line, marginals[column, 0], top),
            _effects(by_rule, line, marginals[column, 0], top),
        )
        for line, column in enumerate(columns)
    )
    empty = batch.given[np.isnan(batch.scores[:, 0])]
    silences = alarming_silences(engine, batch.given, empty)
    return Explanation(tuple(atoms), len(rules) - len(by_rule), tuple(silences))
