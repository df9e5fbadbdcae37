"""A short cut for one row as a dict of numbers, as in a request handler."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from unswayed.binding.columns import Binding
from unswayed.binding.queries import Query

RowRunner = Callable[[dict[Any, Any]], dict[str, Any] | None]


def declining(row: dict[Any, Any]) -> None:
    return None


def row_runner(names: tuple[str, ...], binding: Binding, query: Query) -> RowRunner:
    """For rows with these keys. It gives None for whatever is unusual, which is left to the general route."""
    carried = [names[position] for position in binding.carried]
    thresholds = query.thresholds
    results = (*query.names, *thresholds.names)
    if binding.observed or binding.suspects or not binding.scored or not set(carried).isdisjoint(results):
        return declining
    scored = [names[position] for position in binding.scored]
    pack = struct.Struct(f"{len(scored)}d").pack
    shape = (len(scored), 1)
    blank = dict.fromkeys([*carried, *results])  # copying a dict is faster than growing one
    run = query.engine.run
    given = binding.given
    columns = query.columns
    decisions = [
        (name, query.names[at], thresholds.at(columns[at]))
        for name, at in zip(thresholds.names, thresholds.stated, strict=True)
    ]

    def answer(row: dict[Any, Any]) -> dict[str, Any] | None:
        if getattr(row[scored[0]], "ndim", 0):
            return None
        try:
            packed = pack(*(map(row.__getitem__, scored) if carried else row.values()))
        except struct.error:
            return None
        scores: Any = np.ndarray(shape, np.float64, packed)
        if binding.likelihoods and np.isnan(scores.min()):
            return None
        marginals, status, _ = run(scores, given, columns, threads=1)
        if status[0]:
            return None
        result: dict[str, Any] = blank.copy()
        result.update(zip(query.names, marginals.ravel().tolist()))  # noqa: B905
        for name, atom, level in decisions:
            result[name] = int(result[atom] > level)
        for name in carried:
            result[name] = row[name]
        return result

    return answer
