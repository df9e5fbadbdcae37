"""The option `--report`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from unswayed.cli.console import say
from unswayed.errors import OptionError, OutputError
from unswayed.files import refuse_overwriting

if TYPE_CHECKING:
    from unswayed.arrays import Bools
    from unswayed.jobs.certifying import CertifyJob
    from unswayed.jobs.inferring import Job
    from unswayed.jobs.summaries import Summary
    from unswayed.report import Report
    from unswayed.text.grammar import Grammar
    from unswayed.unlearning.results import Audit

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


def reviewing(job: "CertifyJob") -> "Job":
    from unswayed.report.review import ReviewJob

    return ReviewJob(job.reasoner, inner=job)


def write_review(job: "CertifyJob", summary: "Summary", page: Path, model: Path, table: Path) -> "Summary":
    """From the summary of a job that `reviewing` gave. Returns the plain summary."""
    from unswayed.report.certificates import review_report
    from unswayed.report.review import Review

    review = cast(Review, summary)
    write(review_report(job, review), page, model, table)
    return review.summary


def audit_page(
    audit: "Audit", model: Any, texts: list[str], notes: "Grammar", *, guarded: bool, frozen: "Bools | None"
) -> "Report":
    from unswayed.report.texts import audit_report, held_to
    from unswayed.text.certificate import certify_notes
    from unswayed.unlearning.auditing import linear_view
    from unswayed.unlearning.package import Package

    mask = model.frozen if isinstance(model, Package) else frozen
    training = "Each update went through the model's guard." if guarded else held_to(mask)
    proof = None if audit.certified is None else certify_notes(linear_view(model), notes.strip(texts), notes)
    return audit_report(audit, training, proof)
