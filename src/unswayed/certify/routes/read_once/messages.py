"""Belief propagation on a forest, written out as steps on odds."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate

import numpy as np

from unswayed.arrays import Floats
from unswayed.certify.routes.read_once.forests import ForestNode
from unswayed.certify.routes.read_once.program import (
    CONSTANT,
    FALLING,
    PLUS,
    RISING,
    SCORE,
    TABLE,
    TIMES,
    ReadOnceProgram,
)
from unswayed.engine.factors import log_size

_NOTHING = -1  # an empty product or sum
_NO_LOGS = (0.0, 0.0, 0.0, 0.0)
_INVERSION = (-np.inf, 0.0, 0.0, -np.inf)


def program_for(roots: list[ForestNode], columns: int) -> ReadOnceProgram:
    """Write out the odds of every column.

    Args:
        roots: The roots of the forest.
        columns: The number of the model's columns.
    """
    nodes = roots.copy()  # parents first
    for node in nodes:
        nodes += [child for children, _ in node.linked for child in children] + node.alternatives
    writer = _Writer()
    own: dict[ForestNode, int] = {}  # the odds from a node's bias and scores
    heard: dict[ForestNode, list[int]] = {}  # from each linked set, and last from the alternatives
    upward: dict[ForestNode, int] = {}  # from all of those together
    for node in reversed(nodes):
        scores = [writer.signed(writer.add(SCORE, column), sign) for column, sign in node.columns.items()]
        own[node] = writer.joined(TIMES, [writer.constant(node.bias) if node.bias else _NOTHING, *scores])
        heard[node] = [
            writer.through(logs, 0, [_NOTHING, *(upward[child] for child in children)])
            for children, logs in node.linked
        ]
        heard[node].append(writer.joined(PLUS, [upward[child] for child in node.alternatives]))
        upward[node] = writer.stated(writer.joined(TIMES, [own[node], *heard[node]]))
    downward = dict.fromkeys(roots, _NOTHING)
    outputs = np.empty(columns, np.int64)
    for node in nodes:
        odds = writer.both(TIMES, upward[node], downward[node])
        for column, sign in node.columns.items():
            outputs[column] = writer.signed(odds, sign)
        if not node.linked and not node.alternatives:
            continue
        start = writer.both(TIMES, own[node], downward[node])
        *to_linked, to_alternatives = writer.all_but_one(TIMES, start, heard[node])
        for (children, logs), from_node in zip(node.linked, to_linked, strict=True):
            told = [writer.stated(from_node), *(upward[child] for child in children)]
            downward.update(
                (child, writer.through(logs, axis, told)) for axis, child in enumerate(children, 1)
            )
        if node.alternatives:
            # An alternative is false if this node is, or if another of them holds.
            against = writer.inverse(writer.stated(to_alternatives))
            others = writer.all_but_one(PLUS, against, [upward[child] for child in node.alternatives])
            downward.update(zip(node.alternatives, map(writer.inverse, others), strict=True))
    return ReadOnceProgram.of(np.array(writer.code, np.int64), np.array(writer.logs), writer.tables, outputs)


class _Writer:
    """Each method adds steps, and returns the place of the value that they make."""

    def __init__(self) -> None:
        self.code: list[tuple[int, int, int]] = []
        self.logs: list[Sequence[float]] = []
        self.tables: list[tuple[list[int], Floats]] = []
        self._one = self.constant(0.0)

    def add(self, kind: int, first: int = 0, second: int = 0, logs: Sequence[float] = _NO_LOGS) -> int:
        self.code.append((kind, first, second))
        self.logs.append(logs)
        return len(self.code) - 1

    def constant(self, log: float) -> int:
        return self.add(CONSTANT, logs=(log, *_NO_LOGS[1:]))

    def stated(self, product: int) -> int:
        return self._one if product == _NOTHING else product

    def inverse(self, value: int) -> int:
        return self.add(FALLING, value, logs=_INVERSION)

    def signed(self, value: int, positive: bool) -> int:
        return value if positive else self.inverse(value)

    def through(self, logs: Floats, axis: int, told: list[int]) -> int:
        """The odds on one axis of a table, from those that it is `told` on each of the others."""
        operands = told[:axis] + told[axis + 1 :]
        if logs.ndim == 2:
            entries = (logs.T if axis else logs).ravel().tolist()
            alike = entries[0] + entries[3]
            unlike = entries[1] + entries[2]
            if max(alike, unlike) > -np.inf:  # otherwise it forces a variable, and has no slope
                return self.add(RISING if alike >= unlike else FALLING, operands[0], logs=entries)
        self.tables.append((operands, np.moveaxis(logs, axis, -1).ravel()))
        return self.add(TABLE, len(self.tables) - 1, logs=(-log_size(logs), *_NO_LOGS[1:]))

    def both(self, kind: int, first: int, second: int) -> int:
        return max(first, second) if _NOTHING in (first, second) else self.add(kind, first, second)

    def joined(self, kind: int, values: list[int]) -> int:
        return reduce(partial(self.both, kind), values, _NOTHING)

    def all_but_one(self, kind: int, start: int, values: list[int]) -> list[int]:
        """For each value, `start` joined with all the others. Going from both ends keeps this linear."""
        join = partial(self.both, kind)
        before = accumulate(values[:-1], join, initial=start)
        after = list(accumulate(values[:0:-1], join, initial=_NOTHING))
        return list(map(join, before, reversed(after)))
