"""An L2 ball around the input, for sensors that were smoothed with Gaussian noise."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, final

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.binding.batch import Batch
from unswayed.binding.vocabulary import ModelNames
from unswayed.certify.perturbations import Ends, Perturbation
from unswayed.certify.votes import ends_by_count, widened
from unswayed.checks import real_number
from unswayed.errors import DataError, OptionError, Place
from unswayed.threats.base import Threat
from unswayed.threats.exposure import Exposure

if TYPE_CHECKING:
    from unswayed.jobs.certifying import CertifyJob

_MOST_VOTES = 2**40
_LARGEST_RADIUS_IN_SIGMAS = 100
_PARTS_OF_REACH_FOR_A_FIT = (0.2, 0.5, 0.8)


@final
@dataclass(frozen=True)
class Smoothing(Threat, Perturbation):
    """The input moves within an L2 ball, and each sensor was smoothed with Gaussian noise.

    The table holds counts of positive votes. With probability at least 1 - `alpha` over the draws, a row's
    bounds hold for the smoothed pipeline, at every radius at once. Each end of each sensor's
    Clopper-Pearson interval takes an equal share of `alpha`, so the sensors may share their noise.

    Args:
        radius: The ball's radius.
        sigma: The standard deviation of the noise.
        votes: The draws for each row.
        alpha: The chance that a row's bounds fail.

    Raises:
        OptionError: A number is out of range.
    """

    radius: float
    sigma: float
    votes: int
    alpha: float = 0.001

    size_name = "L2 radius"
    reads_votes = True
    uncertain_at_rest = True

    def __post_init__(self) -> None:
        for name in ("radius", "sigma", "alpha"):
            object.__setattr__(self, name, real_number(getattr(self, name), f"{name} of Smoothing"))
        votes = real_number(self.votes, "votes of Smoothing")
        for valid, rule, value in (
            (0 <= self.radius < math.inf, "A radius is 0 or more", self.radius),
            (0 < self.sigma < math.inf, "Sigma is above 0", self.sigma),
            (1 <= votes <= _MOST_VOTES, "The number of votes is from 1 to 2^40", self.votes),
            (votes.is_integer(), "The number of votes is a whole number", self.votes),
            (0 < self.alpha < 1, "Alpha lies strictly between 0 and 1", self.alpha),
        ):
            if not valid:
                raise OptionError(f"{rule}, but {value} was given.")

    def describe(self) -> str:
        return (
            f"{self.headline()} (sigma {self.sigma:g}, {self.votes:,} votes; "
            f"a row's certificate fails with probability at most {self.alpha:g})"
        )

    def headline(self) -> str:
        return f"the input moves by up to {self.radius:g} in L2 norm"

    def scope(self, budget: int | None) -> str:
        return "Other changes to the input, such as a rotation, count only by their L2 size."

    @property
    def failure_chance(self) -> float:
        return self.alpha

    def at_rest(self) -> "Smoothing":
        return replace(self, radius=0.0)

    def votes_needed(self, sensors: int) -> int:
        """Work out the fewest votes with which a unanimous sensor stays above one half at this radius.

        Args:
            sensors: The number of columns of votes, which share alpha.

        Returns:
            That number of votes.
        """
        from scipy.special import log_ndtr

        per_vote = min(float(log_ndtr(self.radius / self.sigma)), -1e-300)
        return math.floor(math.log(self._tail(sensors)) / per_vote) + 1

    def check_values(self, batch: Batch) -> None:
        counts = batch.scores[: len(batch.binding.scored)]
        if (invalid := np.isinf(self.scores(counts))).any():
            row, line = np.argwhere(invalid.T)[0]
            raise DataError(
                f"{batch.cell(line, row)}: {counts[line, row]:g} is not a count of votes out of "
                f"{self.votes:,}. Under smoothing, the table holds each sensor's positive votes as a whole "
                "number."
            )

    def bind(self, batch: Batch, vocabulary: ModelNames, attacked: Ints) -> Perturbation:
        return self

    def expose(self, table: Any, place: Place, job: "CertifyJob") -> Exposure:
        exposure = super().expose(table, place, job)
        attacked = exposure.request.attacked
        # A sensor that is left alone, or an observed state, may settle a decision with fewer votes.
        moving = len(exposure.batch.binding.scored) if attacked is None else len(attacked)
        all_move = moving == len(exposure.batch.given) and job.options.budget is None
        needed = (self if all_move else self.at_rest()).votes_needed(len(exposure.batch.binding.scored))
        if needed <= self.votes:
            return exposure
        abstention = (
            f"Abstaining: with {self.votes:,} votes at alpha {self.alpha:g}, not even a "
            f"unanimous sensor stays above one half. That takes at least {needed:,} votes."
        )
        return replace(exposure, abstention=abstention, votes_needed=needed)

    @property
    def size(self) -> float:
        return self.radius

    @property
    def limit(self) -> float:
        return _LARGEST_RADIUS_IN_SIGMAS * self.sigma

    @property
    def curve_unit(self) -> float:
        return self.radius or self.sigma

    def other_sizes(self, sensors: int) -> list[float]:
        from scipy.special import ndtri

        # A vote's certificate holds at all radii at once, so these span all that the votes can certify.
        unanimous = np.full((sensors, 1), float(self.votes))
        reach = self.sigma * ndtri(self.ends(unanimous, np.zeros(1))[0].min(initial=1.0))
        return [part * reach for part in _PARTS_OF_REACH_FOR_A_FIT] if 0 < reach < np.inf else []

    def scores(self, values: Floats) -> Floats:
        invalid = (values < 0) | (values > self.votes) | (values > np.floor(values))
        # Half a vote on either side keeps a unanimous sensor from counting as hard evidence.
        return np.where(invalid, np.inf, (values + 0.5) / (self.votes + 1))

    def ends(self, values: Floats, sizes: Floats) -> Ends:
        one_size = len(sizes) == 1
        sigmas = float(sizes[0]) / self.sigma if one_size else 0.0
        low, high = ends_by_count(values, int(self.votes), self._tail(len(values)), sigmas)
        return (low, high) if one_size else widened(low, high, sizes / self.sigma)

    def _tail(self, sensors: int) -> float:
        return self.alpha / (2 * max(sensors, 1))
