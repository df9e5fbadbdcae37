"""What a smoothed pipeline decided, and how far that holds."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unswayed.arrays import Bools, Floats, Ints
from unswayed.display import Displayed
from unswayed.errors import DataError, OptionError
from unswayed.names import listing, suggestion


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Together with the sensors and rules, these say which function a certificate is about."""

    sigma: float
    draws: int
    alpha: float
    route: Literal["through", "around"]
    soft: bool
    space: str


@dataclass(frozen=True, eq=False)
class SmoothedDecisions(Displayed):
    """Each row's decisions hold for any change of its input whose L2 norm is at most its `radius`.

    For each row, the chance over the draws that this is wrong is at most `settings.alpha`. A row whose draws
    do not settle the decisions even at the input itself abstains: they are None, and its radius is NaN.
    """

    decisions: dict[str, NDArray[np.object_]]  # True or False for an atom, or the name of a class
    radius: Floats
    draws: Ints  # the noisy copies that each row took, each of which ran every sensor once
    asked_radius: float
    settings: Settings
    seed: int
    draws_needed: int  # for a unanimous vote to hold at the asked radius
    options: dict[str, tuple[str, ...] | tuple[bool, bool]]

    @property
    def abstained(self) -> Bools:
        return np.isnan(self.radius)

    @property
    def certified(self) -> Bools:
        """At the radius that was asked for."""
        return self.radius >= self.asked_radius

    def certified_accuracy(
        self, truth: ArrayLike, radii: ArrayLike, *, decision: str | None = None
    ) -> Floats:
        """For each radius, the share of rows that are right and certified that far."""
        if decision is None and len(self.decisions) > 1:
            raise OptionError(
                f"There are several decisions: {listing(self.decisions)}. Name the labelled one."
            )
        if (name := decision or next(iter(self.decisions))) not in self.decisions:
            raise OptionError(f"There is no decision {name!r}. {suggestion(name, self.decisions)}")
        labels, options = np.asarray(truth, object), self.options[name]
        if labels.shape != self.radius.shape:
            raise DataError(f"There are {labels.size:,} labels for {len(self.radius):,} rows.")
        labels = labels.astype(str).astype(object) if isinstance(options[0], str) else labels
        for label in set(labels.tolist()) - set(options):
            raise DataError(f"{label!r} is not a label for {name!r}: it has {listing(map(str, options))}.")
        reach = np.where(self.decisions[name] == labels, self.radius, np.nan)
        return np.asarray((reach >= np.asarray(radii, float)[..., None]).mean(axis=-1))

    def table(self) -> dict[str, NDArray[Any]]:
        verdicts = np.select([self.certified, self.abstained], ["certified", "abstained"], "uncertified")
        return {
            **{f"{name}:decision": choices for name, choices in self.decisions.items()},
            **{"row:verdict": verdicts, "row:radius": self.radius, "row:draws": self.draws},
        }

    def __str__(self) -> str:
        settings, rows = self.settings, len(self.radius)
        kind = "soft scores" if settings.soft else "votes"
        route = f"{kind} through the rules" if settings.route == "through" else "around the whole pipeline"
        lines = [
            f"Certified {self.certified.sum():,} of {rows:,} rows at radius {self.asked_radius:g}, and "
            f"abstained on {self.abstained.sum():,}.",
            f"Smoothed {route}, with noise of sigma {settings.sigma:g} on {settings.space}.",
            f"Took {self.draws.sum() / max(rows, 1):,.0f} draws a row, of at most {settings.draws:,}. A "
            f"row's certificate fails with probability at most {settings.alpha:g}.",
        ]
        if self.draws_needed > settings.draws:
            lines.append(f"Even a unanimous vote needs at least {self.draws_needed:,} draws at this radius.")
        return "\n".join(lines)
