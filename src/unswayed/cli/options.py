"""Arguments and options that the reasoning commands share."""

from pathlib import Path
from typing import Annotated

import typer

from unswayed.cli.console import print_json, say
from unswayed.errors import OptionError

ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="Rules (.mln) or a network (.bif, .xmlbif, .uai).")
]
Output = Annotated[
    Path,
    typer.Option(
        "--output", "-o", metavar="OUT", help="A .csv, .tsv, .parquet or .jsonl file; - is standard output."
    ),
]
Queries = Annotated[
    list[str] | None,
    typer.Option(
        "--query", metavar="NAME", help="An atom, variable, predicate or formula. Repeatable. [default: all]"
    ),
]
Evidence = Annotated[
    Path | None, typer.Option("--evidence", metavar="FILE", help="Facts that hold in every row (.db, .evid).")
]
ClosedWorld = Annotated[
    list[str] | None,
    typer.Option(
        "--closed-world", metavar="PREDICATE", help="Its atoms are false unless the evidence says otherwise."
    ),
]
Label = Annotated[
    str | None, typer.Option("--label", metavar="COLUMN", help="Names the true class. [default: label]")
]
Carry = Annotated[
    list[str] | None,
    typer.Option("--carry", metavar="COLUMN", help="Carry this column along even if it looks like evidence."),
]
Threads = Annotated[int | None, typer.Option("--threads", metavar="N", min=1, help="Cores. [default: all]")]

STANDARD_OUTPUT = Path("-")


def refuse_sharing_standard_output(output: Path, as_json: bool) -> None:
    if as_json and output == STANDARD_OUTPUT:
        raise OptionError("--json and the results cannot both go to standard output. Name a file with -o.")


def tell(summary: object, output: Path, as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        say(str(summary) if output == STANDARD_OUTPUT else f"{summary}\nWrote {output}.")
