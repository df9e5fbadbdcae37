"""Sampled estimates for users' tables, when a model is too wide for exact answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unswayed.arrays import Ints
from unswayed.binding.batch import Batch
from unswayed.binding.empty_cells import components
from unswayed.binding.options import Names, Options, Threshold
from unswayed.checks import real_number
from unswayed.engine import Status
from unswayed.engine.groups import exclusive_groups
from unswayed.engine.sampling import CONVERGED_BELOW, UNSOLVED, Sampler, Sampling
from unswayed.errors import OptionError, Place
from unswayed.files import StrPath
from unswayed.frames import Numbers, Result, Words
from unswayed.jobs.inferring import IN_MEMORY, Job, Outcome
from unswayed.jobs.measuring import measure
from unswayed.jobs.reasons import can_be_impossible, reasons
from unswayed.jobs.result_columns import impossible_rows
from unswayed.jobs.summaries import Lines, Summary, accuracies, summarise
from unswayed.model import Model, Rule
from unswayed.model.formulas import Atom, OneOf
from unswayed.reasoner.core import Reasoner
from unswayed.wording import counted

R_HAT = "row:r_hat"
ESTIMATE = "row:estimate"
_VERDICTS = ("converged", "not converged")
_NO_WORLD = "unsolved: the sampler found too few worlds that obey the hard rules, and there may be none"


@dataclass(frozen=True, kw_only=True)
class EstimateSummary(Summary):
    not_converged: int
    largest_standard_error: float
    largest_r_hat: float
    estimated: bool = True

    def __add__(self, other: Self) -> Self:
        return replace(
            super().__add__(other),
            not_converged=self.not_converged + other.not_converged,
            largest_standard_error=max(self.largest_standard_error, other.largest_standard_error),
            largest_r_hat=max(self.largest_r_hat, other.largest_r_hat),
        )

    def estimate_lines(self) -> Iterator[str]:
        """How far the estimates can be relied on."""
        yield (
            "These are sampled estimates, neither exact nor bounds. The largest standard error is "
            f"{self.largest_standard_error:.2g}, and the largest R-hat is {self.largest_r_hat:.3f}."
        )
        if self.not_converged:
            yield (
                f"The chains disagree in {counted(self.not_converged, 'row')} (see {ESTIMATE}). Do not "
                "rely on those estimates or their errors. More sweeps (`max_sweeps`) may settle them."
            )

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *self.estimate_lines()])


class Estimator:
    """Estimates marginals by sampling, for a model of any width. Picklable and safe to share between threads.

    A row is sampled until its chains agree and no standard error is above `tolerance`, or until a run would
    be longer than `max_sweeps`. Its result depends on the seed, and not on the other rows.

    Args:
        model: The model, as from `read_model`.
        tolerance: The largest standard error to aim for.
        max_sweeps: The longest run.
        seed: The random seed.
        threads: The most cores that one call uses. By default, all of them.

    Raises:
        OptionError: An option is out of range.

    Examples:
        >>> from unswayed.model import parse_rules
        >>> row = Estimator(parse_rules("dog => animal.")).marginals({"dog": 0.9, "animal": 0.4})
        >>> round(row["animal"], 2), row["row:estimate"]
        (0.87, 'converged')
    """

    def __init__(
        self,
        model: Model,
        *,
        tolerance: float = 0.01,
        max_sweeps: int = 1024,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        if not isinstance(model, Model):
            raise OptionError(f"An Estimator takes a Model, not a {type(model).__name__}. Use read_model.")
        for name, value in (("tolerance", tolerance), ("max_sweeps", max_sweeps), ("seed", seed)):
            real_number(value, name)
        self.model = model
        self._sampler = Sampler(model, Sampling(tolerance, max_sweeps, seed))
        # Tables, queries and labels are read by way of the model's names and classes, which are never wide.
        groups = [OneOf(tuple(map(Atom, it.members)), it.allow_none) for it in exclusive_groups(model)]
        outline = Model(model.variables, tuple(map(Rule, groups)), thresholds=model.thresholds)
        self._outline = Reasoner(outline, threads=threads)

    def marginals(
        self, scores: Any = None, *, query: Names = None, carry: Names = None, threshold: Threshold = None
    ) -> Any:
        """Estimate the probability of each queried atom, state or formula.

        Args:
            scores: A table of scores, or one row.
            query: Atoms, variables, predicates or formulas. By default, every atom.
            carry: Columns that are not evidence, whatever they are called.
            threshold: An atom is decided true when its marginal is above this: one number, or a dict by name.
                By default it is the model's own threshold, or else 0.5.

        Returns:
            As from `Reasoner.marginals`, with a standard error `NAME:se` for each result. `row:estimate`
            says `converged` if `row:r_hat` is below 1.05. Do not rely on any other row.

        Raises:
            DataError: A sensor's column is missing, or a cell is not a score or a state.
            OptionError: A queried name is unknown.
        """
        return self._job(Options.among(locals()))(scores).table

    def stream(
        self,
        scores: StrPath | None,
        output: StrPath,
        *,
        query: Names = None,
        label: str | None = None,
        carry: Names = None,
        threshold: Threshold = None,
        scheduler: Any = None,
        advance: Callable[[float], None] = lambda share: None,
    ) -> Summary:
        """Estimate from one file to another, in bounded memory.

        Args:
            scores: A table's path. With None there is one row, from the model and its evidence alone.
            output: The path of the results, whose extension gives the format.
            query: Atoms, variables, predicates or formulas. By default, every atom.
            label: The column of true classes. By default it is `label`.
            carry: Columns that are not evidence, whatever they are called.
            threshold: An atom is decided true when its marginal is above this: one number, or a dict by name.
                By default it is the model's own threshold, or else 0.5.
            scheduler: A Dask scheduler's address or a `Client`, to run on a cluster.
            advance: Is told the share of the rows that each chunk was.

        Returns:
            The summary, with the largest standard error and R-hat.

        Raises:
            DataError: A sensor's column is missing, or a cell is not a score or a state.
            OptionError: A queried name is unknown.
            OutputError: The output cannot be written.
        """
        from unswayed.jobs.running import run

        return run(self._job(Options.among(locals())), scores, output, scheduler=scheduler, advance=advance)

    def _job(self, options: Options) -> "EstimateJob":
        outline = self._outline.model
        sampler = self._sampler
        asked = self._outline.resolve(options.query).engine.model
        if len(asked.variables) > len(outline.variables):  # each formula is a further atom, tied by a rule
            rules = (*self.model.rules, *asked.rules[len(outline.rules) :])
            sampler = Sampler(replace(self.model, variables=asked.variables, rules=rules), sampler.sampling)
        return EstimateJob(self._outline, options, sampler)


@dataclass(frozen=True, eq=False)
class EstimateJob(Job):
    sampler: Sampler

    @cached_property
    def gives_reasons(self) -> bool:
        return can_be_impossible(self.sampler.model)

    @cached_property
    def components(self) -> Ints:
        return components(self.sampler.model)

    @property
    def rows_at_once(self) -> int:
        return min(super().rows_at_once, self.sampler.rows_at_once(self.reasoner.threads))

    def __call__(self, scores: Any, place: Place = IN_MEMORY) -> Outcome:
        names = self.asked.names
        batch = self.read(scores, place)
        batch.check_range()
        labels = self.labels.read(batch)
        wanted = self.wanted(labels)
        found = self.sampler.run(
            batch.scores, batch.given, wanted, facts=batch.facts, threads=self.reasoner.threads
        )
        empty = impossible_rows(batch, found.status)
        errors = found.errors[: len(names)]
        verdicts = np.where(found.status != Status.OK, -1, found.r_hat >= CONVERGED_BELOW)
        why = self._reasons(batch, found.status) if self.gives_reasons else None
        results: list[Result] = [
            Numbers(names, found.marginals[: len(names)], empty),
            Numbers(tuple(f"{name}:se" for name in names), errors, empty),
            *self.thresholds.decided(batch.frame, found.marginals, empty),
            Numbers((R_HAT,), found.r_hat[None], empty),
            Words(ESTIMATE, verdicts, _VERDICTS),
            *([why] if why else []),
        ]
        scored = accuracies(
            labels, Lines.of(found.marginals, wanted), Lines.of(batch.scores, batch.given), self.thresholds
        )
        points = measure(self, batch, labels, np.where(found.status == Status.OK, found.marginals, np.nan))
        summary = EstimateSummary(
            **vars(summarise(self.sampler.model, batch, why, labels, scored, self.reliance(batch), points)),
            not_converged=int(np.count_nonzero(verdicts == 1)),
            largest_standard_error=float(np.fmax.reduce(errors, axis=None, initial=0.0)),
            largest_r_hat=float(np.fmax.reduce(found.r_hat, initial=1.0)),
        )
        return Outcome(batch.with_results(results), summary)

    def _reasons(self, batch: Batch, status: Ints) -> Words:
        proved = reasons(self.sampler.model, batch.scores, batch.given, status == Status.IMPOSSIBLE)
        if not (unsolved := status == UNSOLVED).any():
            return proved
        codes = np.where(unsolved, len(proved.words), proved.codes)
        return Words(proved.name, codes, [*proved.words, _NO_WORLD])
