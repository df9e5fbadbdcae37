"""Random models, and their answers by plain enumeration: the oracle for every clever route."""

import itertools

import numpy as np
from scipy.special import logsumexp

from unswayed.errors import ModelError
from unswayed.model import Model, Role, Rule, Table, Variable
from unswayed.model.formulas import And, Atom, Cardinality, Iff, Not, OneOf, Or, truth


def booleans(count):
    return tuple(Variable(f"x{index}") for index in range(count))


def implies(first, second):
    return Or((Not(Atom(first)), Atom(second)))


def random_formula(rng, variables, depth=2, most=3):
    if depth == 0 or rng.random() < 0.2:
        index = int(rng.integers(len(variables)))
        atom = Atom(index, 1 if variables[index].states is None else int(rng.integers(variables[index].size)))
        return Not(atom) if rng.random() < 0.4 else atom
    parts = tuple(random_formula(rng, variables, depth - 1, most) for _ in range(rng.integers(2, most + 1)))
    options = [And(parts), Or(parts), Or(parts), Iff(*parts[:2]), OneOf(parts, bool(rng.integers(2)))]
    chosen = options[rng.integers(len(options))]
    # Counts draw from a stream of their own, so that the models around them do not depend on it.
    counts = rng.spawn(1)[0]
    if counts.random() < 0.15:
        least, most = sorted(counts.integers(len(parts) + 1, size=2).tolist())
        return Cardinality(parts, least, most)
    return chosen


def random_model(
    rng, count, *, rules=None, hard=0.2, scale=2.0, depth=1, most=3, many_valued=True, group=True
):
    """Satisfiable, loopy and of mixed signs, with a group, a table and many-valued variables by chance."""
    while True:
        variables = list(booleans(count))
        if many_valued and rng.random() < 0.5:
            variables[-1] = Variable("colour", ("red", "green", "blue"), Role.OPTIONAL)
        made = [
            Rule(
                random_formula(rng, variables, depth, most),
                None if rng.random() < hard else rng.normal() * scale,
            )
            for _ in range(rules or rng.integers(1, 2 * count))
        ]
        if group and count > 4 and rng.random() < 0.5:
            members = rng.choice(count - 1, rng.integers(2, 5), replace=False)
            made.append(Rule(OneOf(tuple(Atom(int(member)) for member in members), bool(rng.integers(2)))))
        scope = tuple(int(index) for index in rng.choice(count, min(count, 3), replace=False))
        values = rng.random([variables[index].size for index in scope])
        tables = (Table(scope, np.where(values < hard / 2, 0.0, values)),) if rng.random() < 0.3 else ()
        model = Model(tuple(variables), tuple(made), tables)
        try:
            Enumeration(model)
        except ModelError:
            continue
        return model


class Enumeration:
    def __init__(self, model):
        worlds = np.array(list(itertools.product(*(range(v.size) for v in model.variables)))).T
        logs = np.zeros(worlds.shape[1])
        for rule in model.rules:
            holds = truth(rule.formula, lambda atom: worlds[atom.variable] == atom.state)
            logs += np.where(holds, 0.0, -np.inf) if rule.weight is None else holds * rule.weight
        with np.errstate(divide="ignore"):
            for table in model.tables:
                logs += np.log(table.values[tuple(worlds[index] for index in table.scope)])
        if logs.max() == -np.inf:
            raise ModelError("unsatisfiable")
        atoms = model.columns.values()
        self.log_weights = logs[logs > -np.inf]
        self.holds = np.array([worlds[atom.variable] == atom.state for atom in atoms])[:, logs > -np.inf]
        self.boolean = [model.variables[atom.variable].states is None for atom in atoms]

    def logs(self, scores, given):
        """(rows, worlds)"""
        logs = np.tile(self.log_weights, (scores.shape[1], 1))
        with np.errstate(divide="ignore"):
            for line, column in zip(scores[:, :, None], given, strict=True):
                false = np.log1p(-line) if self.boolean[column] else 0.0
                logs += np.where(np.isnan(line), 0.0, np.where(self.holds[column], np.log(line), false))
        return logs

    def answer(self, scores, given):
        """All marginals, NaN where the row is impossible, and log Z."""
        logs = self.logs(scores, given)
        with np.errstate(invalid="ignore", divide="ignore"):
            log_z = logsumexp(logs, axis=1)
            return self.holds @ np.exp(logs - log_z[:, None]).T, log_z
