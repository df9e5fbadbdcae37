"""The most probable world: the circuit with every sum read as a maximum, in logarithms."""

import math

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.circuit import LEAF, LOG_CUSHION, ONE, PRODUCT, SUM, Circuit
from unswayed.engine.kernels import SILENT, leaves_of
from unswayed.jit import kernel


def best_worlds(circuit: Circuit, roots: Ints, inputs: Ints, scores: Floats) -> tuple[Bools, Floats]:
    """Which columns hold in each row's best world, and its log-weight up to a constant."""
    cushions = (circuit.right == ONE) & (circuit.tilt == LOG_CUSHION)  # logarithms need none
    circuit = circuit._replace(tilt=np.where(cushions, -np.inf, circuit.tilt))
    return _trace(circuit, roots, inputs, np.array(scores, np.float64, order="C"))


@kernel
def _trace(circuit: Circuit, roots: Ints, inputs: Ints, scores: Floats) -> tuple[Bools, Floats]:
    kind, left, right, log_ratio = circuit[:4]
    worlds = np.zeros((len(inputs), scores.shape[1]), np.bool_)
    log_weights = np.zeros(scores.shape[1])
    logs = np.zeros(len(kind))
    stack = np.empty(len(kind) + len(roots), np.int64)
    for row in range(scores.shape[1]):
        for column in range(len(inputs)):
            score = np.nan if inputs[column, 0] == SILENT else scores[inputs[column, 0], row]
            true, false = leaves_of(score, inputs[column, 1])
            logs[2 * column + 2], logs[2 * column + 3] = math.log(true), math.log(false)
            if math.isnan(true):
                log_weights[row] = np.nan
        for node in range(len(kind)):
            if kind[node] == PRODUCT:
                logs[node] = logs[left[node]] + logs[right[node]]
            elif kind[node] == SUM:
                larger = max(logs[left[node]], logs[right[node]] + log_ratio[node])
                logs[node] = larger - max(log_ratio[node], 0.0)
        for depth, root in enumerate(roots):
            log_weights[row] += logs[root]
            stack[depth] = root
        # Walk down through both sides of each product and the larger side of each sum.
        depth = len(roots) if math.isfinite(log_weights[row]) else 0
        while depth:
            depth -= 1
            node = stack[depth]
            if kind[node] == PRODUCT:
                stack[depth], stack[depth + 1] = left[node], right[node]
                depth += 2
            elif kind[node] == SUM:
                left_wins = logs[left[node]] >= logs[right[node]] + log_ratio[node]
                stack[depth] = left[node] if left_wins else right[node]
                depth += 1
            elif kind[node] == LEAF and node >= 2 and node % 2 == 0:  # a true leaf
                worlds[node // 2 - 1, row] = True
    return worlds, log_weights
