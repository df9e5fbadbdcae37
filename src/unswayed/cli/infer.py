from pathlib import Path
from typing import Annotated

import typer

from unswayed.cli import options
from unswayed.cli.console import JsonFlag, progress


def infer(
    model: options.ModelPath,
    scores: Annotated[
        Path | None,
        typer.Argument(metavar="[SCORES]", help=options.SCORES_HELP),
    ] = None,
    output: options.Output = options.STANDARD_OUTPUT,
    query: options.Queries = None,
    evidence: options.Evidence = None,
    closed_world: options.ClosedWorld = None,
    log_z: Annotated[bool, typer.Option("--log-z", help="Add the column row:log_z.")] = False,
    most_probable: Annotated[
        bool, typer.Option("--most-probable", help="Give each row's most probable world, and no marginals.")
    ] = False,
    label: options.Label = None,
    carry: options.Carry = None,
    threads: options.Threads = None,
    as_json: JsonFlag = False,
) -> None:
    """Combine each row's scores into exact probabilities.

    Other columns are carried along. With no SCORES there is one row, from the model and its evidence alone.

    \b
    Examples:
      unswayed infer animals.mln scores.csv -o marginals.csv
      unswayed infer smokers.mln --evidence friends.db --query Cancer
    """
    from unswayed.reasoner import load
    from unswayed.reasoner.jobs import InferJob
    from unswayed.reasoner.streaming import stream

    options.check_outputs([output], [model, scores, evidence], as_json=as_json)
    reasoner = load(model, evidence=evidence, closed_world=closed_world, threads=threads)
    job = InferJob(
        reasoner, tuple(query or ()), label, tuple(carry or ()), log_z=log_z, most_probable=most_probable
    )
    with progress("Reasoning", total=1) as advance:
        summary = stream(job, scores, output, advance=advance)
    options.tell(summary, [output], as_json=as_json)
