"""A pipeline under Gaussian noise."""

import logging
import math
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify import Request
from unswayed.errors import OptionError
from unswayed.files import StrPath
from unswayed.names import suggestion
from unswayed.progress import progress as progress_bar
from unswayed.reasoner.core import Names, as_names
from unswayed.sensors.pipeline import Pipeline
from unswayed.sensors.smoothing.checkpoint import open_checkpoint
from unswayed.sensors.smoothing.confidence import Look, Tally, schedule
from unswayed.sensors.smoothing.drawing import Drawing
from unswayed.sensors.smoothing.noise import Points, check_sigma
from unswayed.sensors.smoothing.results import Settings, SmoothedDecisions
from unswayed.sensors.smoothing.routes import Around, Route, Through


class RunOptions(TypedDict, total=False):
    """See `Smoothed`."""

    query: Names
    threshold: float
    attacked: Names
    budget: int | None
    checkpoint: StrPath | None
    progress: bool | Callable[[float], None]


@dataclass(frozen=True)
class _Options:
    query: Names = None
    threshold: float = 0.5
    attacked: Names = None
    budget: int | None = None
    checkpoint: StrPath | None = None
    progress: bool | Callable[[float], None] = True

    @staticmethod
    def of(options: RunOptions) -> "_Options":
        for name in sorted(options.keys() - RunOptions.__optional_keys__):
            raise OptionError(f"There is no option {name!r}. {suggestion(name, RunOptions.__annotations__)}")
        return _Options(**options)


class Smoothed:
    """The pipeline's answer under Gaussian noise of size `sigma` on its inputs, with a certified L2 radius.

    The certificate is about this smoothed pipeline and not the raw models, so serve `predict`, not them. For
    each row it is wrong with probability at most `alpha`, for all sensors, decisions and radii together. That
    assumes exact Gaussian noise which the attacker does not know, and models that treat rows independently.
    Abstaining is a normal result.

    The route "around" runs sensors and rules on every noisy copy, and takes the most frequent decision.
    "through" gives the rules each sensor's share of votes or, with `soft`, its mean score. Only that route
    can bound marginals, or limit the attack to some sensors. `space` describes the inputs, for the record.

    A row's noise depends on its values and `seed` alone, so its result is the same in any order or part of
    the data. The default seed is fresh and secret, and pickled copies share it.

    Options of the methods:
        query: the decisions to certify together; by default, all. An atom is decided against `threshold`.
        attacked, budget: the sensors that see the changed input, and how many of them at worst.
        checkpoint: a file that keeps finished rows. The same call goes on from it after an interruption.
        progress: a bar on a terminal, or a function that is told of each finished row.

    >>> from unswayed import Sensor, parse_rules
    >>> sensor = Sensor(lambda x: x, ["dog", "animal"], activation="sigmoid")
    >>> smoothed = Smoothed(Pipeline(parse_rules("dog => animal."), sensor), sigma=0.5, seed=0)
    >>> smoothed.verify(np.array([[2.0, 1.0], [-2.0, 0.1]]), 0.5, query="animal").certified.tolist()
    [True, False]
    """

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        sigma: float,
        draws: int = 100_000,
        alpha: float = 0.001,
        route: Literal["around", "through"] = "around",
        soft: bool = False,
        seed: int | None = None,
        space: str = "the inputs as given",
    ) -> None:
        check_sigma(sigma)
        for valid, message in (
            (isinstance(pipeline, Pipeline), "Smoothed takes a Pipeline(rules, sensors)."),
            (1 <= draws <= 2**40 and draws % 1 == 0, f"Draws are a whole number, 1 to 2^40, not {draws}."),
            (0 < alpha < 1, f"Alpha lies strictly between 0 and 1, but {alpha} was given."),
            (route in ("around", "through"), f'The route is {route!r}. Use "around" or "through".'),
            (route == "through" or not soft, 'Soft scores go through the rules. Pass route="through".'),
            (seed is None or (seed >= 0 and seed % 1 == 0), f"A seed is a whole number from 0, not {seed}."),
        ):
            if not valid:
                raise OptionError(message)
        self.pipeline = pipeline
        self.settings = Settings(
            sigma=float(sigma), draws=int(draws), alpha=float(alpha), route=route, soft=soft, space=space
        )
        self._chosen_seed = None if seed is None else int(seed)
        self.seed = secrets.randbits(128) if seed is None else int(seed)

    def __repr__(self) -> str:
        return f"<Smoothed: {self.pipeline!r}, {self.settings}>"

    def certify(self, inputs: Any, **options: Unpack[RunOptions]) -> SmoothedDecisions:
        """Each row's decisions and its largest certified radius, from all the draws."""
        return self._decide(inputs, 0.0, self._one_look, _Options.of(options))

    def verify(self, inputs: Any, radius: float, **options: Unpack[RunOptions]) -> SmoothedDecisions:
        """Whether each row's decisions hold at this radius, from as few draws as that takes.

        A row stops once it is certified, or once the remaining draws are unlikely to get it there.
        """
        looks = schedule(self.settings.draws, self.settings.alpha)
        return self._decide(inputs, _checked(radius), looks, _Options.of(options))

    def predict(self, inputs: Any, **options: Unpack[RunOptions]) -> SmoothedDecisions:
        """The smoothed pipeline's decisions, from as few draws as it takes to be sure of them."""
        return self.verify(inputs, 0.0, **options)

    def bounds(self, inputs: Any, radius: float, **options: Unpack[RunOptions]) -> dict[str, Floats]:
        """Each queried marginal's estimate, and its `:lower`, `:upper` and `:gap` within the radius."""
        radius, run = _checked(radius), _Options.of(options)
        if not isinstance(route := self._route(run), Through):
            raise OptionError(
                'Around the pipeline there are only decisions. For bounds, use route="through".'
            )
        found = [
            route.bounds(tally, radius) for tally, _ in self._draw(inputs, route, self._one_look, 0, run)
        ]
        values = np.concatenate(
            [[part.marginals, part.lower, part.upper, part.gap] for part in found], axis=2
        )
        return {
            name + suffix: values[kind, line]
            for line, name in enumerate(route.query.names)
            for kind, suffix in enumerate(("", ":lower", ":upper", ":gap"))
        }

    def votes(self, inputs: Any, **options: Unpack[RunOptions]) -> dict[str, Ints]:
        """Each sensor's votes out of all the draws: the table that the threat `Smoothing` takes."""
        route = Through(self.pipeline, self.pipeline.reasoner.resolve(), Request(), self.settings.sigma)
        tallies = self._draw(inputs, route, self._one_look, 0.0, _Options.of(options))
        counts = np.concatenate([tally.counts for tally, _ in tallies], axis=1).astype(np.int64)
        return dict(zip(self.pipeline.atoms, counts, strict=True))

    @property
    def _one_look(self) -> list[Look]:
        return [Look(self.settings.draws, self.settings.alpha)]

    def _route(self, run: _Options) -> Route:
        reasoner, settings = self.pipeline.reasoner, self.settings
        query = reasoner.resolve(run.query)
        request = Request(
            query=query.columns,
            attacked=None if run.attacked is None else self._sensed_columns(as_names(run.attacked)),
            budget=run.budget,
            threshold=run.threshold,
            threads=reasoner.threads,
        )
        if settings.route == "through":
            return Through(self.pipeline, query, request, settings.sigma, soft=settings.soft)
        if run.attacked is not None or run.budget is not None:
            raise OptionError(
                'Around the pipeline all sensors see one input. To spare some, use route="through".'
            )
        return Around(self.pipeline, query, request, settings.sigma)

    def _sensed_columns(self, names: tuple[str, ...]) -> list[int]:
        vocabulary, columns = self.pipeline.reasoner.vocabulary, []
        for name in names:
            if not (atoms := [atom for atom in vocabulary.expand(name) if atom in self.pipeline.atoms]):
                raise OptionError(f"No sensor scores {name!r}. {suggestion(name, self.pipeline.atoms)}")
            columns += [vocabulary.position[atom] for atom in atoms]
        return columns

    def _draw(
        self, inputs: Any, route: Route, looks: list[Look], radius: float, run: _Options
    ) -> Iterator[tuple[Tally, int]]:
        """Each block's tally, with the seed that it came from."""
        points, request = Points(inputs), route.request
        with ExitStack() as stack:
            checkpoint, advance = None, run.progress if callable(run.progress) else _ignore
            if run.checkpoint is not None:
                settings = asdict(self.settings) | {
                    "seed": self._chosen_seed,
                    "counted": f"{route.events} events {type(route).__name__.lower()} the rules",
                    "sensors": [(s.atoms, s.exclusive) for s in self.pipeline.sensors],
                    "query": route.query.names,
                    "threshold": float(request.threshold),
                    "attacked": request.attacked,
                    "budget": None if request.budget is None else int(request.budget),
                    "radius": float(radius),
                    "looks": len(looks),
                }
                checkpoint = stack.enter_context(open_checkpoint(run.checkpoint, settings, self.seed))
            if run.progress is True and points.count > 1:
                advance = stack.enter_context(progress_bar("Smoothing", points.count))
            seed = checkpoint.seed if checkpoint else self.seed
            for tally in Drawing(route, looks, radius, seed, checkpoint, advance).tallies(points):
                yield tally, seed

    def _decide(self, inputs: Any, radius: float, looks: list[Look], run: _Options) -> SmoothedDecisions:
        route, parts = self._route(run), []
        for tally, seed in self._draw(inputs, route, looks, radius, run):
            parts.append((route.choices(tally), route.radius(tally, radius), tally.draws, [seed]))
        choices, radii, draws, seeds = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        classes = self.pipeline.reasoner.vocabulary.classes
        options = {
            decision.variable or classes[decision.columns].name: (
                classes[decision.columns].words if len(decision.columns) > 1 else (False, True)
            )
            for decision in route.judge.decisions
        }
        result = SmoothedDecisions(
            decisions={
                name: np.array([*words, None], object)[np.where(np.isnan(radii), -1, line)]
                for (name, words), line in zip(options.items(), choices, strict=True)
            },
            radius=radii,
            draws=draws.astype(np.int64),
            asked_radius=radius,
            settings=self.settings,
            seed=int(seeds[0]),
            draws_needed=route.draws_needed(radius, looks[-1].alpha),
            options=options,
        )
        if result.draws_needed > self.settings.draws and not result.certified.any():
            logging.getLogger("unswayed").warning(result)
        return result


def _checked(radius: float) -> float:
    if not 0 <= radius < math.inf:
        raise OptionError(f"A radius is 0 or more, but {radius} was given.")
    return float(radius)


def _ignore(rows: float) -> None:
    pass
