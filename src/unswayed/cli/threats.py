"""The options that describe a threat."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unswayed.errors import OptionError

if TYPE_CHECKING:
    from unswayed.certify import Threat
    from unswayed.threats.exposure import Intervals

Shift = Annotated[
    float | None, typer.Option("--shift", metavar="E", help="Threat: each score moves by up to E.")
]
LogitShift = Annotated[
    float | None,
    typer.Option("--logit-shift", metavar="E", help="Threat: each score's log-odds move by up to E."),
]
Lower = Annotated[
    Path | None, typer.Option("--lower", metavar="TABLE", help="Threat: each score's lowest value.")
]
Upper = Annotated[
    Path | None, typer.Option("--upper", metavar="TABLE", help="With --lower: each score's highest.")
]
Radius = Annotated[
    float | None,
    typer.Option(
        "--radius", metavar="R", help="Threat: the input moves by up to R in L2 norm. SCORES holds votes."
    ),
]
Sigma = Annotated[
    float | None, typer.Option("--sigma", metavar="S", help="With --radius: the smoothing noise.")
]
Votes = Annotated[
    int | None, typer.Option("--votes", metavar="N", help="With --radius: the draws for each row.")
]
Alpha = Annotated[
    float | None,
    typer.Option(
        "--alpha", metavar="A", help="With --radius: the chance that a row's bounds fail. [default: 0.001]"
    ),
]


def chosen_threat(
    *,
    shift: float | None,
    logit_shift: float | None,
    lower: Path | None,
    upper: Path | None,
    radius: float | None,
    sigma: float | None,
    votes: int | None,
    alpha: float | None,
) -> "Threat | Intervals | None":
    """None if no option was given. `Intervals` holds the two paths."""
    from unswayed import certify
    from unswayed.threats.exposure import Intervals

    kinds: dict[str, list[object]] = {
        "--shift": [shift],
        "--logit-shift": [logit_shift],
        "--lower and --upper": [lower, upper],
        "--radius, --sigma and --votes": [radius, sigma, votes, alpha],
    }
    given = [kind for kind, values in kinds.items() if any(value is not None for value in values)]
    if len(given) > 1:
        raise OptionError(f"Give one threat: either {given[0]}, or {given[1]}.")
    if shift is not None:
        return certify.Shift(shift)
    if logit_shift is not None:
        return certify.LogitShift(logit_shift)
    if lower is not None and upper is not None:
        return Intervals(lower, upper)
    if radius is not None and sigma is not None and votes is not None:
        return (
            certify.Smoothing(radius, sigma, votes)
            if alpha is None
            else certify.Smoothing(radius, sigma, votes, alpha)
        )
    if given:
        raise OptionError(f"{given[0]} go together. Give each of them.")
    return None
