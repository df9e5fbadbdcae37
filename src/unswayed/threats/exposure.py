"""A threat as it bears on one table."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Ints
from unswayed.binding.batch import Batch
from unswayed.binding.options import Options
from unswayed.binding.thresholds import Thresholds
from unswayed.binding.vocabulary import ModelNames
from unswayed.certify import Certificates, Certifier, Perturbation, Request
from unswayed.certify.adversary import Adversary
from unswayed.engine import Engine
from unswayed.errors import OptionError

# For a decision and a row: the real input, and a change of it that changes the decision.
Flips = Mapping[tuple[int, int], tuple[str, str]]


@dataclass(frozen=True, eq=False)
class Exposure:
    """Everything that the certifier needs for one table.

    Attributes:
        batch: The table's scores.
        perturbation: What may happen to them.
        request: The options, with names turned into columns.
        abstention: Why no decision can be certified, whatever the table holds.
        votes_needed: The votes that would end that abstention.
    """

    batch: Batch
    perturbation: Perturbation
    request: Request
    abstention: str | None = None
    votes_needed: int | None = None

    def adversary(self, engine: Engine) -> Adversary:
        """The perturbation with the columns that it reaches in this model."""
        return Adversary.of(self.perturbation, self.batch.given, engine.variable_of, self.request)

    def certify(self, certifier: Certifier) -> tuple[Certificates, Flips | None]:
        """The certificates, and the real inputs that refute decisions if the threat has such."""
        return certifier.certify(self.batch.scores, self.batch.given, self.perturbation, self.request), None


def request_for(
    options: Options, vocabulary: ModelNames, query: Ints, thresholds: Thresholds, threads: int | None
) -> Request:
    """The options that do not depend on the table, checked and in the certifier's terms."""
    return Request(
        query=query,
        budget=options.budget,
        sources=tuple(vocabulary.sources.values()),
        weight_shift=options.weight_shift,
        threshold=thresholds.levels,
        apart=thresholds.apart,
        verdicts_only=options.verdicts_only,
        witnesses=options.witnessed,
        work=options.work,
        method=options.method,
        threads=threads,
    )


def movable_lines(batch: Batch, *, numbers: bool) -> Ints:
    """The places of the batch's scores, and with `numbers` of their ranges. All other lines are facts."""
    ranges = [line for _, _, lines in batch.binding.numbers() for line in lines if numbers]
    return np.array([*range(len(batch.binding.scored)), *ranges], np.int64)


def attacked_lines(
    vocabulary: ModelNames, batch: Batch, names: tuple[str, ...] | None, *, numbers: bool = False
) -> Ints:
    """Their places among the batch's scores. Observed states are facts, so they cannot be attacked."""
    movable = movable_lines(batch, numbers=numbers)
    if names is None:
        return movable
    sensed = batch.given[movable]
    attacked = np.zeros(len(sensed), bool)
    for name in names:
        lines = np.isin(sensed, [vocabulary.position[column] for column in vocabulary.sensors_of(name)])
        if not lines.any():
            raise OptionError(
                f"{name!r} has no scores in {batch.place.source}. Only a sensor can be attacked."
            )
        attacked |= lines
    return np.asarray(movable[attacked])
