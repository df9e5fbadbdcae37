"""COUNTING, solved by asking only ROBUSTNESS questions: the reduction that makes robustness #P-hard."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from unswayed.certify.decisions import Verdict
from unswayed.certify.robustness import decide_robustness
from unswayed.errors import OptionError, TooLargeError
from unswayed.model import Model, Role, Rule, Variable, parse_formula
from unswayed.model.formulas import And, Atom, Iff, Not

_COIN = "\0coin"  # no user can write these names
_MISS = "\0miss"
_LARGEST_LOG_RATIO = 256.0
_FINEST_ERROR = 1e-5
_SPLITS = (0.5, 0.4, 0.6)  # a tie at one split cannot be a tie at the next
_REACH = 0.75  # above one half, so that a question overhangs the range's low end and cannot tie there


class Oracle(Protocol):
    """Does every change of the log-odds of `sensor` by under epsilon move its marginal by under delta?"""

    def __call__(
        self, model: Model, sensor: str, scores: Mapping[str, float], epsilon: float, delta: float, /
    ) -> Verdict: ...


def _exact_oracle(
    model: Model, sensor: str, scores: Mapping[str, float], epsilon: float, delta: float
) -> Verdict:
    return decide_robustness(
        model, sensor, scores, epsilon=epsilon, delta=delta, attacked=[sensor], rules=False
    ).verdict


@dataclass(frozen=True)
class Count:
    """The answer of `count_by_robustness`.

    Attributes:
        estimate: The probability. Below about 1e-111 it is given as 0.
        lower: A lower bound on it.
        upper: An upper bound on it.
        queries: How many questions the oracle was asked.
    """

    estimate: float
    lower: float
    upper: float
    queries: int


def count_by_robustness(
    model: Model,
    query: str,
    scores: Mapping[str, float] | None = None,
    *,
    error: float,
    oracle: Oracle = _exact_oracle,
) -> Count:
    """Compute a probability from an oracle's yes and no alone.

    Let Q be the query and a fresh fair coin both holding, and R >= 1 the odds against Q. The coin tells a
    certain query from an impossible one, which the oracle sees alike. A weight of beta on Q makes its
    probability sigmoid(beta - ln R). How far a further epsilon moves that depends on |beta - ln R| only, and
    falls once that is past epsilon / 2. So one question tells whether ln R is within a chosen distance of
    beta, and bisection takes about log2(128 / error) of them.

    Args:
        model: The model.
        query: An atom or a formula.
        scores: Each sensor's score.
        error: The estimate is within a factor of 1 +- `error`.
        oracle: Answers the questions. By default, `decide_robustness` does.

    Returns:
        The estimate, with bounds.

    Raises:
        OptionError: If `error` is out of range.
        TooLargeError: If the oracle leaves the questions undecided.

    Examples:
        >>> from unswayed.model import parse_rules
        >>> count = count_by_robustness(parse_rules("a v b."), "a", {"a": 0.5, "b": 0.5}, error=0.01)
        >>> round(count.estimate, 1), count.queries
        (0.7, 14)
    """
    if not _FINEST_ERROR <= error < 1:
        raise OptionError(f"The error is at least {_FINEST_ERROR:g} and below 1, but {error} was given.")
    extended = _with_coin(model, query)
    queries = 0
    low = 0.0
    high = _LARGEST_LOG_RATIO
    while high - low > 2 * math.log1p(error):
        for split in _SPLITS:
            middle = low + split * (high - low)
            distance = _REACH * (middle - low)
            beta = middle - distance
            shortfall = min(distance / 2, 1.0)
            delta = _sigmoid(distance) - _sigmoid(shortfall)
            row = {**(scores or {}), _MISS: _sigmoid(-beta)}
            verdict = oracle(extended, _MISS, row, distance - shortfall, delta)
            queries += 1
            if verdict != Verdict.UNDECIDED:
                break
        else:
            raise TooLargeError("The oracle leaves these questions undecided, so nothing can be counted.")
        low, high = (middle, high) if verdict == Verdict.CERTIFIED else (low, middle)
    lower, estimate, upper = (min(2 * _sigmoid(-ratio), 1.0) for ratio in (high, (low + high) / 2, low))
    if high == _LARGEST_LOG_RATIO:
        return Count(0.0, 0.0, upper, queries)
    return Count(estimate, lower, upper, queries)


def _with_coin(model: Model, query: str) -> Model:
    """With a sensor for not Q: a score near 0 keeps its precision where one near 1 would lose it."""
    formula = model.columns[query] if query in model.columns else parse_formula(query, model)
    coin = Atom(len(model.variables))
    miss = Atom(len(model.variables) + 1)
    return replace(
        model,
        variables=(*model.variables, Variable(_COIN, role=Role.LATENT), Variable(_MISS)),
        rules=(*model.rules, Rule(Iff(miss, Not(And((formula, coin)))))),
    )


def _sigmoid(value: float) -> float:
    return 1 / (1 + math.exp(-value))
