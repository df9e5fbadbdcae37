"""Running a batch through the engine, and laying the answer out as columns."""

from typing import Any, NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.binding.batch import Batch
from unswayed.binding.queries import Query
from unswayed.binding.thresholds import Thresholds
from unswayed.engine import Answer, Engine
from unswayed.frames import ArrayFrame, Numbers, Result, Words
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


class Inferred(NamedTuple):
    """A batch's answer, laid out as columns. `values` holds the answer for each of the wanted columns."""

    batch: Batch
    results: list[Result]
    impossible: Bools | None
    values: Floats | Bools

    def table(self, model: Model, *, reasons: bool) -> Any:
        why = reason_column(model, self.batch, self.impossible, always=reasons)
        return self.batch.with_results([*self.results, *why])


def run_engine(
    engine: Engine, batch: Batch, wanted: Ints, log_z: bool, threads: int | None
) -> tuple[Batch, Answer, Bools | None]:
    """The engine checks each score's range anyway, so rounding is looked for only if it objects."""
    engine = engine.observing(batch.facts)
    answer = engine.run(batch.scores, batch.given, wanted, log_z=log_z, threads=threads)
    if not np.count_nonzero(answer.status):
        return batch, answer, None
    if (rounded := batch.rounded()) is not batch:
        batch = rounded
        answer = engine.run(batch.scores, batch.given, wanted, log_z=log_z, threads=threads)
    return batch, answer, impossible_rows(batch, answer.status)


def infer_marginals(
    query: Query, batch: Batch, wanted: Ints, thresholds: Thresholds, log_z: bool, threads: int | None
) -> Inferred:
    """`wanted` starts with the query's columns."""
    batch, answer, impossible = run_engine(query.engine, batch, wanted, log_z, threads)
    results: list[Result] = [Numbers(query.names, answer.marginals[: len(query.names)], impossible)]
    results += thresholds.decided(batch.frame, answer.marginals, impossible)
    if log_z:
        results.append(Numbers((LOG_Z,), answer.log_z[None], impossible))
    return Inferred(batch, results, impossible, answer.marginals)


def infer_worlds(query: Query, batch: Batch) -> Inferred:
    """The values are those of all of the model's columns."""
    worlds, status = query.engine.observing(batch.facts).most_probable(batch.scores, batch.given)
    impossible = impossible_rows(batch, status)
    if isinstance(batch.frame, ArrayFrame):  # an array cannot hold a state's name
        truths = Numbers(query.names, worlds[query.columns].astype(np.int8), impossible)
        return Inferred(batch, [truths], None, worlds)
    return Inferred(batch, _world_columns(query, worlds, impossible), impossible, worlds)


def _world_columns(query: Query, worlds: Bools, impossible: Bools | None) -> list[Result]:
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
