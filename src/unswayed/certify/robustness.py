"""ROBUSTNESS: does every change of the weights by less than epsilon move a marginal by less than delta?"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from unswayed.arrays import Floats
from unswayed.certify.certifier import Certifier
from unswayed.certify.decisions import Verdict
from unswayed.certify.perturbations import LogitMove
from unswayed.certify.results import Request
from unswayed.engine import Engine
from unswayed.errors import DataError, OptionError
from unswayed.model import Model, Role, parse_formula
from unswayed.model.indicators import with_indicators
from unswayed.names import NameIndex, suggestion

_JUST_INSIDE = 1 - 1e-12  # changes must be less than epsilon, so a witness stops short of its corner
_RETREATS = 64
_RETREAT_GROWTH = 4  # each retreat from a corner is this many times the last
_LEAST_REACH_KEPT = 0.8
_LARGEST_EPSILON = 700
_ROUNDING_OF_MOVE = 2.0**-50


@dataclass(frozen=True)
class Counterexample:
    """Every weight is less than epsilon from its own, and the marginal at least delta from its own.

    Attributes:
        scores: Each sensor's score.
        weight_changes: The change in each of the model's soft rules, in order.
        marginal: The query's probability after those changes.
    """

    scores: dict[str, float]
    weight_changes: tuple[float, ...]
    marginal: float


@dataclass(frozen=True)
class Robustness:
    """The answer of `decide_robustness`. As a truth value it is the verdict, and raises if that is open.

    Attributes:
        verdict: CERTIFIED for yes, REFUTED for no, or UNDECIDED.
        marginal: The query's probability as it stands.
        lower: A bound on it under every allowed change, whatever the verdict.
        upper: The upper bound.
        witness: For REFUTED, a change that moves it by delta or more.
    """

    verdict: Verdict
    marginal: float
    lower: float
    upper: float
    witness: Counterexample | None

    def __bool__(self) -> bool:
        if self.verdict is Verdict.UNDECIDED:
            raise OptionError("This question is undecided, so it is neither true nor false. Read `verdict`.")
        return self.verdict is Verdict.CERTIFIED


def decide_robustness(
    model: Model,
    query: str,
    scores: Mapping[str, float] | None = None,
    *,
    epsilon: float,
    delta: float,
    attacked: Iterable[str] | None = None,
    rules: bool = True,
    work: float = 1.0,
) -> Robustness:
    """Decide whether a probability withstands all small changes of the weights.

    The problem is #P-hard, so it may be left undecided: `work` ran out, or the largest move is delta to
    within rounding.

    Args:
        model: The model.
        query: An atom or a formula.
        scores: Each sensor's score.
        epsilon: Each weight changes by less than this. A sensor's weight is the log-odds of its score.
        delta: The probability must move by less than this.
        attacked: The sensors whose weights change. By default, all of them.
        rules: Whether the weights of the ground soft rules change too.
        work: Multiplies the default allowance of work.

    Returns:
        The verdict, with bounds on the probability and, for a refutation, a witness.

    Raises:
        OptionError: If epsilon or delta is out of range.
        DataError: If a sensor is unknown or has no valid score, or the scores leave no possible world.

    Examples:
        >>> from unswayed.model import parse_rules
        >>> model = parse_rules("2 dog => animal")
        >>> scores = {"dog": 0.9, "animal": 0.4}
        >>> [bool(decide_robustness(model, "animal", scores, epsilon=0.1, delta=d)) for d in (0.1, 0.01)]
        [True, False]
    """
    if not (0 < epsilon <= _LARGEST_EPSILON and 0 < delta < math.inf):
        raise OptionError(
            f"Epsilon ({epsilon}) and delta ({delta}) must be above 0, "
            f"and epsilon at most {_LARGEST_EPSILON}."
        )
    names, values = _checked_scores(model, scores or {})
    if isinstance(attacked, str):
        attacked = [attacked]
    moving = names if attacked is None else [_name(name, names) for name in attacked]
    certifier = _compiled(model, query, rules)
    engine = certifier.engine
    position = {name: at for at, name in enumerate(model.columns)}
    asked = np.array([position.get(query, len(engine.model.columns) - 1)])
    # A rule's indicator is a sensor at one half, whose log-odds are the change in the rule's weight.
    weights = np.arange(len(position), len(engine.model.columns) - (query not in position))
    given = np.array([*(position[name] for name in names), *weights], np.int64)
    rest = np.append(values, np.full(len(weights), 0.5))[:, None]
    exposed = np.array([*(position[name] for name in moving), *weights], np.int64)
    request = Request(query=asked, attacked=exposed, witnesses="all", work=work, threads=1)
    found = certifier.certify(rest, given, LogitMove(epsilon), request)
    if found.status[0]:
        raise DataError("The scores of exactly 0 and 1 leave no world that the model allows.")
    marginal, lower, upper = (float(array[0, 0]) for array in (found.marginals, found.lower, found.upper))
    result = Robustness(Verdict.UNDECIDED, marginal, lower, upper, None)
    rounding = engine.rounding + _ROUNDING_OF_MOVE
    if max(upper - marginal, marginal - lower) + rounding * upper < delta:
        return replace(result, verdict=Verdict.CERTIFIED)
    corners = rest if found.witnesses is None else found.witnesses.scores
    inside = _inside(rest, corners, epsilon)
    reached = engine.run(inside, given, asked, threads=1).marginals[0]
    moves = np.nan_to_num(np.abs(reached - marginal) - rounding * (reached + marginal))
    best = moves.argmax()
    if moves[best] < delta:
        return result
    changes = np.zeros(sum(rule.weight is not None for rule in model.rules))
    changes[: len(weights)] = _logit(inside[len(names) :, best])
    moved = dict(zip(names, inside[: len(names), best].tolist(), strict=True))
    witness = Counterexample(moved, tuple(changes.tolist()), float(reached[best]))
    return replace(result, verdict=Verdict.REFUTED, witness=witness)


def _checked_scores(model: Model, scores: Mapping[str, float]) -> tuple[list[str], Floats]:
    """One row's columns, as the model spells them, and their scores."""
    names = [_name(name, model.columns) for name in scores]
    for name, atom in model.columns.items():
        role = model.variables[atom.variable].role
        count = names.count(name)
        if count > 1 or (count and role is Role.LATENT) or (not count and role is Role.SENSOR):
            raise DataError(f"The {role.value} atom {name!r} has {count} scores. Sensors need exactly one.")
    for name, score in scores.items():
        if not isinstance(score, int | float | np.number) or score < 0 or score > 1:
            raise DataError(f"The score of {name!r} is {score!r}, which is not a number between 0 and 1.")
    return names, np.array(list(scores.values()), float)


def _name(name: str, known: Iterable[str]) -> str:
    if (found := NameIndex(known).find(name)) is None:
        raise DataError(f"There is no sensor {name!r}. {suggestion(name, known)}")
    return found


@lru_cache(maxsize=4)
def _compiled(model: Model, query: str, rules: bool) -> Certifier:
    """With an indicator for each soft rule that may move, and then one for the query if it is a formula."""
    formulas = [rule.formula for rule in model.rules if rules and rule.weight is not None]
    if query not in model.columns:
        formulas.append(parse_formula(query, model))
    return Certifier(Engine(with_indicators(model, formulas)))


def _logit(scores: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(scores) - np.log1p(-scores))


def _inside(rest: Floats, corners: Floats, epsilon: float) -> Floats:
    """Scores near these corners whose log-odds, once rounded to a float, have moved by less than epsilon."""
    from scipy.special import expit

    start = _logit(rest)
    inside = np.broadcast_to(rest, corners.shape).copy()
    pending = ((corners < rest) | (corners > rest)) & np.isfinite(start)
    reach = epsilon * _JUST_INSIDE
    for _ in range(_RETREATS):
        scores = expit(start + np.sign(corners - rest) * reach)
        with np.errstate(invalid="ignore"):
            fits = pending & (np.abs(_logit(scores) - start) < epsilon)
        inside[fits] = scores[fits]
        pending &= ~fits
        if not pending.any():
            break
        reach = max(epsilon - _RETREAT_GROWTH * (epsilon - reach), _LEAST_REACH_KEPT * reach)
    return inside
