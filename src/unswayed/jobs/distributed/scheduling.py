"""One task for each run of rows. Tasks hold no state, so Dask repeats those of a worker that is lost."""

import asyncio
import logging
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Protocol

import polars as pl

from unswayed.errors import ClusterError, DataError, OptionError
from unswayed.extras import require
from unswayed.files import StrPath
from unswayed.jobs.distributed.outputs import Courier, open_output
from unswayed.jobs.distributed.partitions import Dataset, Partition

_TASKS_A_THREAD = 8  # enough to even out slow rows, and to lose little with a worker
_FRAMES_AHEAD_A_THREAD = 3
_FILES_AHEAD_A_THREAD = 32


class Work(Protocol):
    """From the same rows of each input, a frame for each output and a summary that adds up."""

    @property
    def rows_at_once(self) -> int: ...

    def __call__(self, partitions: Sequence[Partition]) -> tuple[Sequence[pl.DataFrame], Any]: ...


@cache
def _release() -> str:
    return version("unswayed")


def _task(work: Work, partitions: list[Partition], deliveries: list[Courier], release: str) -> Any:
    if (own := _release()) != release:
        raise ClusterError(
            f"A worker has unswayed {own}, and this machine {release}. Install the same on all."
        )
    frames, summary = work(partitions)
    return [deliver(frame) for deliver, frame in zip(deliveries, frames, strict=False)], summary


def packed(thing: object) -> bytes:
    try:
        return bytes(require("cloudpickle", extra="dask").dumps(thing))
    except (pickle.PicklingError, TypeError) as cause:
        raise OptionError(
            f"The models cannot be sent to the workers: {cause}. Make them picklable."
        ) from None


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    distributed = require("distributed", extra="dask")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    if not isinstance(scheduler, str) or not scheduler.strip():  # Dask would start a cluster of its own
        raise OptionError(
            f"The scheduler is {scheduler!r}. Give its address, as tcp://HOST:PORT, or a Client."
        )
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as cause:
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {scheduler}: {cause}. Check its address."
        ) from None
    try:
        yield client
    finally:
        # Closing cancels the search for a lost scheduler, which Dask would log with a traceback.
        log = logging.getLogger("distributed.client")
        log.addFilter(_is_no_cancellation)
        try:
            client.close()
        finally:
            log.removeFilter(_is_no_cancellation)


def _result(future: Any) -> Any:
    from distributed import CancelledError, KilledWorker

    try:
        return future.result()
    except PackageNotFoundError:
        raise ClusterError("A worker lacks unswayed. Install it on the scheduler and every worker.") from None
    except KilledWorker:
        raise ClusterError(
            "Several workers ended on the same rows, perhaps for lack of memory. See their logs, and try "
            "fewer rows a task. Nothing was changed."
        ) from None
    except CancelledError:
        raise ClusterError("The scheduler was lost, or it cancelled the run. Nothing was changed.") from None


def _threads(client: Any) -> int:
    if not client.nthreads():
        logging.getLogger("unswayed").warning("The scheduler has no workers yet. Waiting for one.")
    _result(client.submit(version, "unswayed", pure=False))
    return max(int(sum(client.nthreads().values())), 1)


def distribute(
    work: Work,
    inputs: Sequence[StrPath],
    outputs: Sequence[StrPath],
    scheduler: Any,
    rows_per_task: int | None,
    advance: Callable[[float], None],
) -> Any:
    """Results are taken in order, so the rows, the summary and the first error are the local ones."""
    if rows_per_task is not None and rows_per_task < 1:
        raise OptionError(f"rows_per_task is {rows_per_task}. It must be at least 1.")
    table, *others = tables = [Dataset(path) for path in inputs]
    for other in others:
        if other.rows != table.rows:
            raise DataError(
                f"{other.source} has {other.rows:,} rows and {table.source} has {table.rows:,}. Give one for "
                "each row of scores."
            )
    payload = packed(work)
    release = _release()
    with _connected(scheduler) as client, ExitStack() as stack:
        threads = _threads(client)
        rows = rows_per_task or max(min(-(-table.rows // (_TASKS_A_THREAD * threads)), work.rows_at_once), 1)
        sides = [stack.enter_context(open_output(path)) for path in outputs]
        deliveries = [delivery for delivery, _ in sides]
        in_folders = all(delivery.attempts for delivery in deliveries)
        ahead = threads * (_FILES_AHEAD_A_THREAD if in_folders else _FRAMES_AHEAD_A_THREAD)
        # A task, since Dask cannot rebuild scattered data when the worker that held it is lost.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(pickle.loads, payload, pure=False)
        starts = deque(range(0, max(table.rows, 1), rows))
        running = deque[Any]()
        total = None
        tasks = len(starts)
        try:
            while starts or running:
                while starts and len(running) < ahead:
                    start = starts.popleft()
                    parts = [each.partition(start, rows) for each in tables]
                    running.append(
                        client.submit(_task, shared, parts, deliveries, release, pure=False, priority=-start)
                    )
                delivered, summary = _result(running[0])
                running.popleft().release()
                for (_, accept), item in zip(sides, delivered, strict=True):
                    accept(item)
                total = summary if total is None else total + summary
                advance(1 / tasks)
        finally:
            for future in (*running, shared):
                future.release()
    return total
