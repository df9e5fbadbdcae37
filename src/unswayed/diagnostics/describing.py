"""What a model is, what it costs, and what is wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unswayed.certify import Request, Shift
from unswayed.diagnostics.rule_checks import Finding, check_rules
from unswayed.diagnostics.silence import REMEDY, alarming_silences
from unswayed.display import Displayed
from unswayed.jobs.summaries import counted
from unswayed.model import Role
from unswayed.model.formulas import Atom, Not
from unswayed.names import listing

if TYPE_CHECKING:
    from unswayed.reasoner.core import Reasoner

_MOST_WORK = 2e9  # multiply-adds for one pass over the engine for each atom
_MOST_SHOWN = 10


@dataclass(frozen=True)
class Description(Displayed):
    """`str` gives it in words."""

    variables: int
    sensors: int
    latent: int
    soft_rules: int
    hard_rules: int
    tables: int
    width: int
    cost: int  # multiply-adds for one row
    route: str  # of a certificate under a shift of every score
    conflicts: tuple[Finding, ...]
    idle_rules: tuple[Finding, ...]
    alarming_silences: tuple[Finding, ...]  # rules that argue for their conclusion when a sensor is empty
    added_constants: dict[str, tuple[str, ...]]  # by type: those that facts added to a declared domain
    threshold: float
    always_above: tuple[str, ...]  # atoms that no scores take across the threshold
    never_above: tuple[str, ...]
    unchecked: tuple[str, ...]  # atoms for which that is not known

    def _lines(self) -> Iterator[str]:
        yield f"Variables: {self.variables:,} ({counted(self.sensors, 'sensor')}, {self.latent:,} latent)"
        rules = f"{counted(self.soft_rules, 'soft rule')}, {counted(self.hard_rules, 'hard rule')}"
        yield f"Factors: {rules}, {counted(self.tables, 'table')}"
        yield f"Width: {self.width}, at a cost of {counted(self.cost, 'multiply-add')} a row"
        yield f"Certificate route: {self.route}"
        for type_name, constants in self.added_constants.items():
            yield f"The evidence added {listing(constants)} to the declared type {type_name}."
        for title, findings in (
            ("conflict", self.conflicts),
            ("do nothing", self.idle_rules),
            ("take a sensor's silence for an alarm", self.alarming_silences),
        ):
            yield f"Rules that {title}: {len(findings) or 'none found'}"
            for finding in findings[:_MOST_SHOWN]:
                yield f"  {finding.problem}:"
                yield from (f"    {rule}" for rule in finding.rules)
            if len(findings) > _MOST_SHOWN:
                yield f"  and {len(findings) - _MOST_SHOWN:,} more, which --json lists"
        if self.alarming_silences:
            yield f"  {REMEDY}"
        stuck = len(self.always_above) + len(self.never_above)
        yield f"Atoms that no scores take across {self.threshold:g}: {stuck or 'none found'}"
        if self.always_above:
            yield f"  Never below it: {listing(self.always_above)}"
        if self.never_above:
            yield f"  Never above it: {listing(self.never_above)}"
        if stuck:
            yield "  A rule such as `-3 atom` shifts an atom's prior, and `unswayed fit` learns that weight."
        if self.unchecked:
            yield f"  Not settled: {listing(self.unchecked)}"

    def __str__(self) -> str:
        return "\n".join(self._lines())


def _stuck_atoms(reasoner: "Reasoner", threshold: float) -> tuple[list[str], list[str], list[str]]:
    """Certify the atoms against a takeover of every sensor."""
    model, vocabulary, engine = reasoner.model, reasoner.vocabulary, reasoner.engine
    facts = [rule.formula for rule in model.rules if rule.weight is None]
    literals = (fact.operand if isinstance(fact, Not) else fact for fact in facts)
    stated = {literal.variable for literal in literals if isinstance(literal, Atom)}
    given = np.array([vocabulary.position[name] for name in reasoner.sensors], np.int64)
    sensed, trusted = set(reasoner.sensors), dict(model.trust)
    prior = reasoner.marginals()

    def is_free(name: str) -> bool:
        """Its own sensor takes it to 0 and to 1."""
        return name in sensed and name not in trusted and 0 < prior[name] < 1

    names = [name for name, atom in model.columns.items() if atom.variable not in stated]
    names = [name for name in names if not is_free(name)]
    affordable = int(_MOST_WORK / (engine.cost + 1000) / 100)
    names, unchecked = names[:affordable], names[affordable:]
    above, below = [], []
    if names:
        request = Request(query=[vocabulary.position[name] for name in names], threshold=threshold, work=0.1)
        found = reasoner.certifier().certify(np.full((len(given), 1), 0.5), given, Shift(1), request)
        slack = (
            1e-9  # a bound is rounded outward, and an atom that only touches the threshold does not cross it
        )
        for name, low, high, gap in zip(
            names, found.lower[:, 0], found.upper[:, 0], found.gap[:, 0], strict=True
        ):
            if high <= threshold + slack:
                below.append(name)
            elif low >= threshold - slack:
                above.append(name)
            elif not low + gap < threshold < high - gap:
                unchecked.append(name)
    return above, below, unchecked


def describe(reasoner: "Reasoner", threshold: float) -> Description:
    model, position = reasoner.model, reasoner.vocabulary.position
    given = np.array([position[name] for name in reasoner.sensors], np.int64)
    route = reasoner.certifier().route(given, Shift(0.1), Request(threshold=threshold))
    conflicts, idle = check_rules(model)
    above, below, unchecked = _stuck_atoms(reasoner, threshold)
    hard = sum(rule.weight is None for rule in model.rules)
    return Description(
        variables=len(model.variables),
        sensors=sum(variable.role is Role.SENSOR for variable in model.variables),
        latent=sum(variable.role is Role.LATENT for variable in model.variables),
        soft_rules=len(model.rules) - hard,
        hard_rules=hard,
        tables=len(model.tables),
        width=reasoner.engine.width,
        cost=reasoner.engine.cost,
        route=str(route),
        conflicts=tuple(conflicts),
        idle_rules=tuple(idle),
        alarming_silences=tuple(alarming_silences(reasoner.engine, given, given)),
        added_constants=dict(model.added_constants),
        threshold=threshold,
        always_above=tuple(above),
        never_above=tuple(below),
        unchecked=tuple(unchecked),
    )
