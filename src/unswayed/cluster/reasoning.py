"""The reasoner's jobs on a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack, cast

import polars as pl

from unswayed.certify import Threat
from unswayed.cluster.partitions import Partition
from unswayed.cluster.scheduling import distribute
from unswayed.errors import OptionError
from unswayed.files import StrPath
from unswayed.jobs.certify_summary import CertifySummary
from unswayed.jobs.certifying import CertifyJob
from unswayed.jobs.inferring import InferJob, Job
from unswayed.jobs.summaries import Summary
from unswayed.reasoner import Reasoner
from unswayed.reasoner.core import CertifyOptions, Names, as_names
from unswayed.threats.exposure import Intervals


@dataclass(frozen=True)
class _Reasoning:
    job: Job

    @property
    def rows_at_once(self) -> int:
        return self.job.rows_at_once

    def __call__(self, partitions: Sequence[Partition]) -> tuple[Sequence[pl.DataFrame], Summary]:
        (scores, *ends), job = partitions, self.job
        job.reasoner.threads = (
            job.reasoner.threads or 1
        )  # on the worker's copy: Dask runs a task on each core
        if ends:
            lower, upper = ends
            job = cast(CertifyJob, job).within(lower.read(), upper.read(), (lower.place, upper.place))
        outcome = job(scores.read(), scores.place)
        return (outcome.table, outcome.witnesses), outcome.summary


def run(
    job: Job,
    scores: StrPath,
    output: StrPath,
    *,
    scheduler: Any,
    intervals: tuple[StrPath, StrPath] | None = None,
    witnesses: StrPath | None = None,
    rows_per_task: int | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> Summary:
    """As `unswayed.jobs.streaming.stream`, for any job. `advance` is told each finished share."""
    summary: Summary = distribute(
        _Reasoning(job),
        [scores, *(intervals or ())],
        [output] if witnesses is None else [output, witnesses],
        scheduler=scheduler,
        rows_per_task=rows_per_task,
        advance=advance,
    )
    return summary


def infer(
    reasoner: Reasoner,
    scores: StrPath,
    output: StrPath,
    *,
    scheduler: Any,
    query: Names = None,
    label: str | None = None,
    carry: Names = None,
    log_z: bool = False,
    most_probable: bool = False,
    rows_per_task: int | None = None,
) -> Summary:
    """Write the marginals for a folder of Parquet files, and return the summary.

    `scheduler` is an address or a `distributed.Client`. An `output` with a table's extension is one file.
    Without one it is a folder of Parquet files, which the workers write. Either appears whole or not at all.
    """
    job = InferJob(
        reasoner, as_names(query), label, as_names(carry), log_z=log_z, most_probable=most_probable
    )
    return run(job, scores, output, scheduler=scheduler, rows_per_task=rows_per_task)


def certify(
    reasoner: Reasoner,
    scores: StrPath,
    output: StrPath,
    threat: Threat | Intervals,
    *,
    scheduler: Any,
    label: str | None = None,
    witnesses: StrPath | None = None,
    rows_per_task: int | None = None,
    **options: Unpack[CertifyOptions],
) -> CertifySummary:
    """As `infer`, with the bounds and options of `Reasoner.certify`.

    `Intervals` holds two paths, whose files may be cut anywhere. `witnesses` is an output for refutations.
    """
    job = reasoner._certify_job(threat, options, label=label)
    job = replace(job, witnesses="refutations") if witnesses else job
    intervals = (threat.lower, threat.upper) if isinstance(threat, Intervals) else None
    if not all(isinstance(end, str) or hasattr(end, "__fspath__") for end in intervals or ()):
        raise OptionError("On a cluster, Intervals takes two paths. Write the tables as Parquet first.")
    summary = run(
        job, scores, output, scheduler=scheduler, intervals=intervals, witnesses=witnesses,
        rows_per_task=rows_per_task,
    )  # fmt: skip
    return cast(CertifySummary, summary)
