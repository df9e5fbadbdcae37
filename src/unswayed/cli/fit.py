from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from unswayed.cli import options, reports, threats
from unswayed.cli.console import JsonFlag
from unswayed.errors import OptionError
from unswayed.progress import progress


class KeptPart(StrEnum):
    WEIGHTS = "weights"
    BIASES = "biases"
    TRUST = "trust"


def fit(
    model: options.ModelPath,
    scores: Annotated[
        Path, typer.Argument(metavar="SCORES", help="A table of scores and labels; - is standard input.")
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="NEW.mln",
            help="The fitted rules, or a .json model; - is standard output.",
        ),
    ] = options.STANDARD_OUTPUT,
    label: options.Label = None,
    shift: threats.Shift = None,
    logit_shift: threats.LogitShift = None,
    lower: threats.Lower = None,
    upper: threats.Upper = None,
    radius: threats.Radius = None,
    sigma: threats.Sigma = None,
    votes: threats.Votes = None,
    alpha: threats.Alpha = None,
    attacked: options.Attacked = None,
    budget: options.Budget = None,
    keep: Annotated[
        list[KeptPart] | None, typer.Option(help="Leave this part as written. Repeatable.")
    ] = None,
    no_new_rules: Annotated[
        bool, typer.Option("--no-new-rules", help="Add no soft rules to a labelled hierarchy.")
    ] = False,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="List implications and exclusions that hold in the labels.")
    ] = False,
    penalty: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="How strongly to stay with the start. [default: chosen on held-out rows]"
        ),
    ] = None,
    max_rows: Annotated[
        int, typer.Option(metavar="N", min=2, help="Sample this many labelled rows.")
    ] = 20_000,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="For that sample, and for the folds.")] = 0,
    evidence: options.Evidence = None,
    closed_world: options.ClosedWorld = None,
    carry: options.Carry = None,
    report: reports.Page = None,
    as_json: JsonFlag = False,
) -> None:
    """Learn rule weights, latent biases and each sensor's trust from labels.

    Labels are 0 or 1 in columns such as label:dog, or a column of class names; an empty cell is no label.
    With a threat, the fit aims at certified accuracy. The figures shown are from held-out rows.

    \b
    Examples:
      unswayed fit animals.mln labelled.csv -o fitted.mln
      unswayed fit signs.mln votes.csv --label sign --radius 0.5 --sigma 0.5 --votes 100000 -o fitted.mln
    """
    from unswayed.learn import fitting
    from unswayed.learn.results import check_destination

    threat = threats.chosen_threat(locals())
    if as_json and output == options.STANDARD_OUTPUT:
        raise OptionError("--json and the rules cannot both go to standard output. Name a file with -o.")
    check_destination(
        output, (model, scores, evidence, lower, upper), has_rules=model.suffix.lower() == ".mln"
    )
    reports.check(report, [output, model, scores, evidence, lower, upper])
    with progress("Fitting", total=1) as advance:
        result = fitting.fit(
            model,
            scores,
            label=label,
            threat=threat,
            attacked=attacked or None,
            budget=budget,
            keep=keep,
            new_rules=not no_new_rules,
            suggest=suggest,
            penalty=penalty,
            max_rows=max_rows,
            seed=seed,
            evidence=evidence,
            closed_world=closed_world,
            carry=carry,
            advance=advance,
        )
    result.save(output)
    reports.write_result(result, report, model, scores)
    options.tell(result.summary, [output], as_json=as_json)
