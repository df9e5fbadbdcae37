"""The option `--report`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unswayed.cli.console import say
from unswayed.errors import OptionError, OutputError
from unswayed.files import refuse_overwriting

if TYPE_CHECKING:
    from unswayed.report import Report

Page = Annotated[
    Path | None,
    typer.Option("--report", metavar="PAGE.html", help="Also write one self-contained page for a reviewer."),
]


def check(page: Path | None, others: Iterable[Path | None]) -> None:
    """Before any work is done. `others` are the command's inputs and its other outputs."""
    if page is None:
        return
    if page.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"{page}: a report is a web page. End its name with .html.")
    if page.is_dir():
        raise OutputError(f"{page} is a folder. Name a file for the report.")
    paths = [path for path in others if path]
    refuse_overwriting(page, paths)
    if any(page.resolve() == path.resolve() for path in paths):
        raise OptionError(f"{page} is named twice. Give the report a path of its own.")
    if (parent := next(folder for folder in page.resolve().parents if folder.exists())).is_file():
        raise OutputError(f"Cannot write {page}: {parent} is a file. Choose another path.")


def write(report: "Report", page: Path, model: Path, table: Path) -> None:
    """Only the files' own names go on the page, which is meant to be passed on."""
    names = ("standard input" if str(path) == "-" else path.absolute().name for path in (model, table))
    replace(report, subject=" on ".join(names)).save(page)
    say(f"Wrote {page}.")


def write_result(result: object, page: Path | None, model: Path, table: Path) -> None:
    if page:
        from unswayed.report import of

        write(of(result), page, model, table)
