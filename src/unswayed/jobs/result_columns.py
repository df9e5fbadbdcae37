"""Running a batch through the engine, and laying the answer out as columns."""

import numpy as np

from unswayed.arrays import Bools, Ints
from unswayed.binding.batch import Batch
from unswayed.binding.queries import Query
from unswayed.engine import Answer
from unswayed.frames import Numbers, Result, Words
from unswayed.jobs.reasons import reasons
from unswayed.model import Model

LOG_Z = "row:log_z"


def impossible_rows(batch: Batch, status: Ints) -> Bools | None:
    """None if every row has an answer. A score that is no probability is an error, and not such a row."""
    if not np.count_nonzero(status):
        return None
    batch.check_range()
    return np.asarray(status != 0)


def reason_column(model: Model, batch: Batch, impossible: Bools | None, *, always: bool) -> list[Words]:
    if impossible is None and not always:
        return []
    rows = np.zeros(batch.frame.height, bool) if impossible is None else impossible
    return [reasons(model, batch.scores, batch.given, rows)]


def marginal_columns(query: Query, answer: Answer, impossible: Bools | None, *, log_z: bool) -> list[Result]:
    results: list[Result] = [Numbers(query.names, answer.marginals[: len(query.names)], impossible)]
    return [*results, Numbers((LOG_Z,), answer.log_z[None], impossible)] if log_z else results


def world_columns(query: Query, worlds: Bools, impossible: Bools | None) -> list[Result]:
    """0 or 1 for each Boolean that was asked for, and then a state's name for each other variable."""
    model = query.engine.model
    atoms = [model.columns[name] for name in query.names]
    lines = [i for i, atom in enumerate(atoms) if model.variables[atom.variable].states is None]
    truths = worlds[query.columns[lines]].astype(np.int8)
    results: list[Result] = (
        [Numbers(tuple(query.names[i] for i in lines), truths, impossible)] if lines else []
    )
    firsts = {atom.variable: column - atom.state for atom, column in zip(atoms, query.columns, strict=True)}
    for index, first in firsts.items():
        if (states := model.variables[index].states) is not None:
            codes = worlds[first : first + len(states)].argmax(axis=0)
            codes = codes if impossible is None else np.where(impossible, -1, codes)
            results.append(Words(model.variables[index].name, codes, states))
    return results
