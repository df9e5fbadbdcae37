"""The reasoner's verbs on a cluster."""

from typing import Any, cast

from unswayed.binding.options import BoundMethod, Names, Options, Threshold
from unswayed.errors import OptionError
from unswayed.files import StrPath
from unswayed.jobs.certify_summary import CertifySummary
from unswayed.jobs.certifying import CertifyJob
from unswayed.jobs.inferring import InferJob
from unswayed.jobs.running import run
from unswayed.jobs.summaries import Summary
from unswayed.reasoner import Reasoner
from unswayed.threats import Threat


def _required(scheduler: Any) -> Any:
    if scheduler is None:
        raise OptionError("The scheduler is None. Give its address, as tcp://HOST:PORT, or a Client.")
    return scheduler


def infer(
    reasoner: Reasoner,
    scores: StrPath,
    output: StrPath,
    *,
    scheduler: Any,
    query: Names = None,
    label: str | None = None,
    carry: Names = None,
    threshold: Threshold = None,
    log_z: bool = False,
    most_probable: bool = False,
    rows_per_task: int | None = None,
) -> Summary:
    """Write the marginals for a folder of Parquet files. The output appears whole or not at all.

    Args:
        reasoner: The compiled model.
        scores: A Parquet file, or a folder of them.
        output: One file if it has a table's extension, or else a folder that the workers fill.
        scheduler: A Dask scheduler's address, or a `Client`.
        query: Atoms, variables, predicates or formulas. By default, every atom.
        label: The column of true classes. By default it is `label`.
        carry: Columns that are not evidence, whatever they are called.
        threshold: An atom is decided true when its marginal is above this: one number, or a dict by name.
            By default it is the model's own threshold, or else 0.5.
        log_z: Add the column `row:log_z`.
        most_probable: Give each row's most probable world, and no marginals.
        rows_per_task: The rows in one task. The default gives each worker thread several tasks.

    Returns:
        The summary of all rows.

    Raises:
        ClusterError: The scheduler or its workers cannot do the work.
        DataError: The table cannot be used.
        OutputError: The output cannot be written.
    """
    job = InferJob(reasoner, Options.among(locals()))
    return run(job, scores, output, scheduler=_required(scheduler), rows_per_task=rows_per_task)


def certify(
    reasoner: Reasoner,
    scores: StrPath,
    output: StrPath,
    threat: Threat,
    *,
    scheduler: Any,
    label: str | None = None,
    witnesses: StrPath | None = None,
    rows_per_task: int | None = None,
    query: Names = None,
    attacked: Names = None,
    budget: int | None = None,
    weight_shift: float = 0.0,
    threshold: Threshold = None,
    verdicts_only: bool = False,
    largest: bool = False,
    work: float = 1.0,
    method: BoundMethod = "auto",
    carry: Names = None,
) -> CertifySummary:
    """Write bounds and verdicts for a folder of Parquet files. The outputs appear whole or not at all.

    Args:
        reasoner: The compiled model.
        scores: A Parquet file, or a folder of them.
        output: One file if it has a table's extension, or else a folder that the workers fill.
        threat: What may happen to the scores. `Intervals` holds two paths, whose files may be cut anywhere.
        scheduler: A Dask scheduler's address, or a `Client`.
        label: The column of true classes. By default it is `label`.
        witnesses: A second output, for the scores that refute each refuted decision.
        rows_per_task: The rows in one task. The default gives each worker thread several tasks.
        query: Atoms, variables, predicates or formulas. By default, every atom.
        attacked: The sensors or sources that may move. By default, all. State names never move.
        budget: Only the worst this many of them move. A source counts once.
        weight_shift: Each soft rule's weight may also move by this much.
        threshold: An atom is decided true when its marginal is above this: one number, or a dict by name.
            By default it is the model's own threshold, or else 0.5.
        verdicts_only: Leave out the bounds, and stop as soon as each decision is settled.
        largest: Find each row's `row:largest`, a shift or radius at which all of its decisions hold.
        work: Scales the allowance for closing gaps, which counts operations so that results repeat.
        method: "lagrangian" gives that bound alone, in place of the cheapest exact route.
        carry: Columns that are not evidence, whatever they are called.

    Returns:
        The summary of all rows.

    Raises:
        DataError: A column is missing or holds an invalid value, or an interval misses its score.
        OptionError: A name is unknown, or an option is out of range or does not suit the threat.
        ClusterError: The scheduler or its workers cannot do the work.
    """
    job = CertifyJob(
        reasoner, Options.among(locals(), witnessed="refutations" if witnesses else "none"), threat
    )
    summary = run(
        job, scores, output, witnesses=witnesses, scheduler=_required(scheduler), rows_per_task=rows_per_task
    )
    return cast(CertifySummary, summary)
