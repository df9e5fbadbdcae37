"""The checks on recall and false positives that make a command fail, for continuous integration."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from unswayed.cli.console import ExitCode, say
from unswayed.errors import OptionError

if TYPE_CHECKING:
    from unswayed.jobs.summaries import Summary

Recall = Annotated[
    float | None,
    typer.Option(
        "--require-recall",
        metavar="SHARE",
        help="Exit with 1 if recall on the labelled rows is lower. Under a threat it is certified recall.",
    ),
]
FalsePositiveRate = Annotated[
    float | None,
    typer.Option(
        "--require-fpr",
        metavar="SHARE",
        help="Exit with 1 if the false-positive rate on the labelled rows, as they stand, is higher.",
    ),
]


def check_shares(shares: dict[str, float | None]) -> None:
    for flag, value in shares.items():
        if value is not None and not 0 <= value <= 1:
            raise OptionError(f"{flag} is {value:g}, but a share lies between 0 and 1.")


def missed_rates(summary: "Summary", recall: float | None, fpr: float | None) -> Iterator[str]:
    """A rate that no row measures is an error, so that a check never passes for want of labels."""
    from unswayed.jobs.measuring import MOST_ATOMS_MEASURED

    if (recall is not None or fpr is not None) and not summary.operating_points:
        raise OptionError(
            "Recall and false positives need labels of 0 and 1, in a column such as 'label:dog'. Give them "
            f"for an atom with a threshold, or name up to {MOST_ATOMS_MEASURED} labelled atoms with --query."
        )
    for point in summary.operating_points:
        if recall is not None:
            name = "certified recall" if point.certified else "recall"
            found = (point.certified or point.plain).recall.value
            if found is None:
                raise OptionError(f"No row has the label 1 for {point.atom}, so it has no recall. Add some.")
            if found < recall:
                yield f"the {name} of {point.atom} is {found:.6g}, and {recall:g} is required"
        if fpr is not None:
            found = point.plain.false_positive_rate.value
            if found is None:
                raise OptionError(f"No row has the label 0 for {point.atom}, so none can be false. Add some.")
            if found > fpr:
                yield f"the false-positive rate of {point.atom} is {found:.6g}, and {fpr:g} is the limit"


def fail_on(misses: list[str]) -> None:
    for miss in misses:
        say(f"Failed: {miss}.")
    if misses:
        raise typer.Exit(ExitCode.CHECK_FAILED)
