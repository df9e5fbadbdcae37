from pathlib import Path
from typing import Annotated

import typer

from unswayed.cli import texts
from unswayed.cli.console import JsonFlag, print_json, say


def submission(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="ENTRY.zip", help="The file to write.")],
    features: texts.FeatureFunction = None,
    spec_adapter: texts.SpecAdapter = None,
    include: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A file that your functions need. Repeatable.")
    ] = None,
    scale_weights: texts.ScaleWeights = 1.0,
    as_json: JsonFlag = False,
) -> None:
    """Write a ForgetMeNot entry that runs offline on numpy, scipy and scikit-learn.

    \b
    Examples:
      unswayed submission -o entry.zip
      unswayed submission -o entry.zip --features common.py:featurize --spec-adapter adapter.py:to_notes
    """
    from unswayed.unlearning.contest.plugins import Plugin
    from unswayed.unlearning.contest.submission import write_submission

    made = write_submission(
        output,
        features=Plugin.parse(features) if features else None,
        spec_adapter=Plugin.parse(spec_adapter) if spec_adapter else None,
        include=include or (),
        scale_weights=scale_weights,
    )
    if as_json:
        print_json(made)
        return
    say(f"Wrote {output}: {made.files} files, {made.unpacked_bytes / 1e3:,.0f} kB, within the limits.")
    if made.needs:
        say(f"Your files also import {', '.join(made.needs)}. Check that the contest's machine has that.")
    if not features:
        say("It reads the features from meta.json. For the organisers' own package, add --features.")
