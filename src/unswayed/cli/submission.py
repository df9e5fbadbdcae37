import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unswayed.cli import texts
from unswayed.cli.console import JsonFlag, print_json, say

if TYPE_CHECKING:
    from unswayed.unlearning.contest.rehearsal import EntryScore


def submission(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="ENTRY.zip", help="The file to write.")],
    package: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The contest's package, on which to run the entry and score it."),
    ] = None,
    features: texts.FeatureFunction = None,
    spec_adapter: texts.SpecAdapter = None,
    include: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A file that your functions need. Repeatable.")
    ] = None,
    accuracy: Annotated[
        float | None,
        typer.Option(help="The original model's accuracy on proxy_val.csv, which the features must give."),
    ] = None,
    scale_weights: texts.ScaleWeights = 1.0,
    as_json: JsonFlag = False,
) -> None:
    """Write a ForgetMeNot entry that runs offline on numpy, scipy and scikit-learn.

    \b
    Examples:
      unswayed submission -o entry.zip
      unswayed submission -o entry.zip --package task --features task/starter_submission/common.py:featurize
    """
    from unswayed.unlearning.contest.submission import write_submission

    made = write_submission(
        output,
        package=package,
        features=features,
        spec_adapter=spec_adapter,
        include=include or (),
        accuracy=accuracy,
        scale_weights=scale_weights,
    )
    if as_json:
        print_json(made)
        return
    say(f"Wrote {output}: {made.files} files, {made.unpacked_bytes / 1e3:,.0f} kB, within the limits.")
    if made.needs:
        say(f"Your files also import {', '.join(made.needs)}. Check that the contest's machine has that.")
    if made.score:
        _print_score(made.score)
    elif not features:
        say("It reads the features from meta.json. To try it on a package, add --package.")


def _print_score(score: "EntryScore") -> None:
    from unswayed.unlearning.contest.auditing import score_sheet
    from unswayed.unlearning.contest.notes import PAIRS

    original = score.original
    say(f"The original model has accuracy {original.accuracy:.3f} and log-loss {original.log_loss:.3f}.")
    if original.log_loss > math.log(2):
        say("That log-loss is worse than a coin's. Check that the features are normalised as in training.")
    if score.notes_from_pairs:
        say(f"The entry cannot read the specification, so it holds the notes of {PAIRS}.")
        if score.scored_on.name == PAIRS:
            say("It is scored on the same pairs, so notes that they do not show are untested.")
    say(f"It ran in a clean interpreter, and was scored on {score.scored_on}.")
    print(score_sheet(score.audit))
    if worst := score.audit.worst:
        print(f"Score: {worst.standing.score:.1f} of 100 under the worst of these attacks, {worst.attack}.")
