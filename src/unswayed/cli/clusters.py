"""The option `--scheduler`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unswayed.cli import options
from unswayed.errors import OptionError

if TYPE_CHECKING:
    from unswayed.jobs.summaries import Summary

Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Run on this Dask cluster. SCORES is a folder of Parquet files, and OUT may be a folder too.",
    ),
]


def runner(
    scheduler: str | None, outputs: list[Path | None], inputs: list[Path | None], *, as_json: bool
) -> Callable[..., "Summary"]:
    """Check the outputs, and give `stream` or its like on a cluster. The second input is the scores."""
    if scheduler is None:
        from unswayed.jobs.streaming import stream

        options.check_outputs(outputs, inputs, as_json=as_json)
        return stream
    from unswayed.cluster import run
    from unswayed.cluster.outputs import check_outputs, is_folder

    if inputs[1] is None:
        raise OptionError("--scheduler needs SCORES, a folder of Parquet files.")
    paths = [path for path in outputs if path]
    options.check_outputs([path for path in paths if not is_folder(path)], inputs, as_json=as_json)
    check_outputs(paths, inputs)
    return partial(run, scheduler=scheduler)
