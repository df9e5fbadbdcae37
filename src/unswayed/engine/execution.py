"""Running a program over many rows, on several cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numba
import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine import kernels
from unswayed.engine.lanes import block_dtype, workspace
from unswayed.engine.program import Program
from unswayed.progress import progress

_WIDTH = 32  # rows in a block
_BLOCK_TYPES = {width: block_dtype(width) for width in (1, _WIDTH // 2, _WIDTH)}
_MOST_BLOCK_SLOTS = 1 << 15  # past this, whole blocks fall out of the cache
_MOST_HALF_BLOCK_SLOTS = 1 << 22  # half a gigabyte a thread; larger programs take one row at a time
_TERMS_WORTH_A_THREAD = 4_000_000
_NO_LOG_Z = np.empty(0)

_Result = TypeVar("_Result")


class Status(IntEnum):
    """Whether a row has an answer, and otherwise why not."""

    OK = kernels.OK
    IMPOSSIBLE = kernels.IMPOSSIBLE  # the scores of exactly 0 and 1 break a hard rule
    INVALID = kernels.INVALID  # a score lies outside 0 to 1


class Answer(NamedTuple):
    """Rows whose status is not OK hold NaN, except that log Z is -inf where they are impossible."""

    marginals: Floats  # (queries, rows)
    status: Ints
    log_z: Floats  # empty unless asked for


@dataclass(eq=False, slots=True)
class Wiring:
    """Which lines of scores a call gives, and which columns it asks for."""

    inputs: Ints  # for each column, its index in the scores or SILENT, and how its numbers are read
    query: Ints
    outputs: Ints | None = None  # the query's outputs in the circuit, once that has run


def status_of(log_weights: Floats) -> Ints:
    """Each row's status: a log-weight of -inf is impossible, and one of NaN is invalid."""
    status = np.where(log_weights == -np.inf, Status.IMPOSSIBLE, Status.OK)
    return np.where(np.isnan(log_weights), Status.INVALID, status).astype(np.uint8)


def spread_rows(
    work: Callable[[int, int], _Result], rows: int, most: int, threads: int | None
) -> list[_Result]:
    """Call `work(start, end)` on up to `most` runs of rows. Threads last one call, so forking is safe."""
    count = min(most, threads or numba.config.NUMBA_NUM_THREADS)
    if count <= 1:
        return [work(0, rows)]
    (_, first_end), *rest = pairwise(rows * part // count for part in range(count + 1))
    with ThreadPoolExecutor(count - 1) as pool:
        others = [pool.submit(work, start, end) for start, end in rest]
        return [work(0, first_end), *(future.result() for future in others)]


def execute(
    program: Program, inputs: Ints, outputs: Ints, scores: Floats, log_z: bool, threads: int | None
) -> Answer:
    """Run a program on every row.

    Args:
        program: The program.
        inputs: For each column, its index in `scores` or SILENT, and how its numbers are read.
        outputs: The entries of `program.outputs` to compute.
        scores: Given columns by rows.
        log_z: Whether to compute log Z, which lacks the plan's constant.
        threads: The most threads to use. The default is numba's.

    Returns:
        The outputs by rows, with each row's status.
    """
    rows = scores.shape[1]
    scores = np.ascontiguousarray(scores, np.float64).view()
    scores.flags.writeable = False  # one compiled kernel serves read-only frames and plain arrays
    answer = Answer(
        np.empty((len(outputs), rows)), np.zeros(rows, np.uint8), np.empty(rows) if log_z else _NO_LOG_Z
    )
    shared = (inputs, outputs, scores, answer.marginals, answer.log_z, answer.status)
    width = _WIDTH if program.slots <= _MOST_BLOCK_SLOTS else _WIDTH // 2
    if rows < width or program.slots > _MOST_HALF_BLOCK_SLOTS:
        width = 1

    def run(start: int, end: int) -> int:
        slots = workspace(program.slots, _BLOCK_TYPES[width])
        return kernels.run_rows(
            program.code, program.constants, program.factors_of_z, program.alarm, *shared, slots, start, end
        )

    most = min(rows // width, rows * len(program.code) // _TERMS_WORTH_A_THREAD)
    if most <= 1:
        out_of_range = run(0, rows)
    else:
        with progress("Running the circuit"):
            out_of_range = sum(spread_rows(run, rows, most, threads))
    if out_of_range:
        slots = np.zeros((program.slots, 2))
        kernels.rerun_out_of_range(program.code, program.log_constants, program.factors_of_z, *shared, slots)
    return answer
