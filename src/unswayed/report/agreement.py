"""The page for a fit without labels."""

from collections.abc import Sequence

from unswayed.learn.agreement_summary import AgreementSummary
from unswayed.report.page import Grid, Report, Section, Tile
from unswayed.wording import shortened

_ATOMS_SHOWN = 4
_WITNESSES_SHOWN = 40


def agreement_report(summary: AgreementSummary, sections: Sequence[Section]) -> Report:
    """`sections` show the rules and what changed, as for any fit."""
    shown = summary.agreements[:_ATOMS_SHOWN]
    tiles = [
        Tile(f"{found.rate:.1%}", f"of rows are {shortened(found.atom, 40)}", "by the scores, unchecked")
        for found in shown
        if found.rate is not None
    ]
    rows = [
        (shortened(found.atom, 60), shortened(witness, 60), f"{share:.0%}")
        for found in shown
        for witness, share in sorted(found.shares.items(), key=lambda item: item[1])[:_WITNESSES_SHOWN]
    ]
    meaning = "How much of the variance in each witness's opinion the other witnesses explain, least first."
    grid = Grid(("Atom", "Witness", "Explained"), rows, text_columns=2)
    return Report(
        kind="Fit",
        claim=summary.claim,
        tiles=tiles,
        warnings=list(summary.cautions()),
        assumptions=[("The witnesses", "Different sources make their mistakes independently of each other.")],
        sections=[Section("Agreement", [meaning, grid]), *sections],
    )
