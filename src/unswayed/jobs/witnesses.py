"""Witnesses as a table, which `marginals` accepts as scores."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from unswayed.arrays import Floats
from unswayed.binding.batch import Batch
from unswayed.errors import DataError
from unswayed.frames import Numbers, Result, Words
from unswayed.model import Model

if TYPE_CHECKING:
    from unswayed.certify import Witnesses

_WEIGHT_CHANGE = re.compile(r"weight:\d+(:line\d+)?")
_KINDS = ("lower", "upper", "refutation")
_SENSORS_NAMED = 3


def refuse_weight_changes(names: tuple[str, ...], carry: Collection[str], source: str) -> None:
    """Such a witness is one for another model, and its scores alone would give another answer."""
    changes = [name for name in names if _WEIGHT_CHANGE.fullmatch(name) and name not in carry]
    if changes:
        raise DataError(
            f"{source} has the column {changes[0]!r}: it holds witnesses that change the rules' weights, "
            "which their scores alone do not replay. Add a row's changes to the weights in a copy of the "
            "rules, and remove the weight columns from the table."
        )


def _leading_sensors(found: "Witnesses", names: tuple[str, ...], before: Floats) -> Words:
    leaders = np.argsort(-found.influence, axis=0, kind="stable")[:_SENSORS_NAMED]
    parts = (np.take_along_axis(a, leaders, 0).T.tolist() for a in (found.influence, before, found.scores))
    texts: dict[str, int] = {}
    codes = []
    for moves in zip(leaders.T.tolist(), *parts, strict=True):
        text = "; ".join(
            f"{names[line]} {old:.6g} -> {new:.6g}"
            for line, influence, old, new in zip(*moves, strict=True)
            if influence > 1e-9
        )
        codes.append(texts.setdefault(text, len(texts)) if text else -1)
    return Words("witness:sensors", np.array(codes, np.int64), list(texts))


def witness_table(found: "Witnesses", batch: Batch, model: Model, scores: Floats, numbers_move: bool) -> Any:
    """`scores` are those of the batch before any attack."""
    columns = list(model.columns)
    sensors = tuple(columns[column] for column in batch.given)
    scored = len(batch.binding.scored)
    frame = batch.frame.rows(found.row)
    # A fact goes back as a state's name. As scores it would be a sensor's word, and subject to its trust.
    observed = (column for column in batch.binding.observed if not column[1].cuts)
    facts: list[Result] = [replace(frame.words(position), name=it.name) for position, it in observed]
    for position, variable, lines in batch.binding.numbers():
        # A number that moves goes back as its ranges' scores, since a witness may weigh several at once.
        names = tuple(variable.columns) if numbers_move else (variable.name,)
        values = found.scores[lines] if numbers_move else frame.numbers((position,), batch.place)
        facts.append(Numbers(names, values, np.isnan(values)))
    results: list[Result] = [
        Numbers(("witness:row",), found.row[None] + batch.place.rows_before + 1),
        Words("witness:atom", found.column, columns),
        Words("witness:kind", found.purpose, _KINDS),
        Numbers(("witness:marginal",), found.marginal[None]),
        _leading_sensors(found, sensors, scores[:, found.row]),
        Numbers(sensors[:scored], found.scores[:scored], np.isnan(found.scores[:scored])),
        *facts,
    ]
    if len(found.weight_changes):
        soft = [rule for rule in model.rules if rule.weight is not None]
        names = tuple(
            f"weight:{i}" + (f":line{r.source.line}" if r.source else "") for i, r in enumerate(soft, 1)
        )
        results.append(Numbers(names, found.weight_changes))
    return replace(batch, frame=frame).with_results(results)
