"""What a route is told, and the two forms that its answer can take."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from unswayed.arrays import Bools, Floats, Ints
from unswayed.certify.goals import Goals, Solution
from unswayed.certify.region import Region
from unswayed.certify.results import Request
from unswayed.engine import Engine

_Prepared = TypeVar("_Prepared")
_Route = TypeVar("_Route")

Finder = Callable[["RouteQuestion"], _Route | None]  # gives its route, if that applies

# From rows, columns and whether each is to be raised, to corners as (those rows, given columns).
CornerLookup = Callable[[Ints, Ints, Bools], Ints]


class _Preparations(Protocol):
    def __call__(self, prepare: Callable[..., _Prepared], /, *keys: object) -> _Prepared: ...


@dataclass(frozen=True, eq=False)
class RouteQuestion:
    """All that the choice of a route may depend on. It has no rows, so any batch takes the same route.

    Attributes:
        engine: The compiled model.
        region: The threat's region, with no rows.
        query: The columns whose marginals are needed.
        request: The options.
        prepared: `prepared(function, *keys)` is `function(engine, *keys)`, kept for later calls.
    """

    engine: Engine
    region: Region
    query: Ints
    request: Request
    prepared: _Preparations

    def first(self, finders: Iterable[Finder[_Route]]) -> _Route | None:
        """Choose the first route that applies, if any does.

        Args:
            finders: The routes to try, in order.
        """
        return next(filter(None, (find(self) for find in finders)), None)


@dataclass(frozen=True, eq=False)
class Extremes:
    """The least and greatest marginals in a region, before outward rounding.

    Attributes:
        lowest: (queried columns, rows). A row that the route cannot answer is NaN.
        highest: Likewise.
        rounding: Their relative error: one for all rows, or one for each.
        corners: Gives the corners that reach them.
        reached: If those are only bounds, the least and the greatest marginals that the corners reach.
    """

    lowest: Floats
    highest: Floats
    rounding: float | Floats
    corners: CornerLookup
    reached: tuple[Floats, Floats] | None = None


class ExactRoute(ABC):
    """A route that bounds all marginals at once, with no search. It is exact unless it gives `reached`.

    Attributes:
        name: What summaries call it.
        cheap: Whether a row costs so little that only very many are worth a thread.
    """

    name: str
    cheap = False

    @abstractmethod
    def extremes(self, region: Region, query: Ints) -> Extremes:
        """Find the extremes.

        Args:
            region: Where the scores may go.
            query: The columns to bound.

        Returns:
            The extremes, in arrays that the caller may overwrite.
        """


class OuterRoute(ABC):
    """A route that gives any goal an outer bound and a witness, perhaps with a gap between them.

    Attributes:
        name: What summaries call it.
        cheap: Whether a row costs so little that chunks should be large.
        finds_rivals: Whether one goal, with the rival `STRONGEST`, may stand for all the rivals of a class.
    """

    name: str
    cheap = False
    finds_rivals = False

    @abstractmethod
    def solve(self, region: Region, goals: Goals, nominal: Floats, work: float) -> Solution:
        """Bound some goals.

        Args:
            region: Where the scores may go.
            goals: What the attacker maximises.
            nominal: Each goal's value at the scores as they stand.
            work: Multiplies the default allowances of work.

        Returns:
            An outer bound and a witness for each goal.
        """
