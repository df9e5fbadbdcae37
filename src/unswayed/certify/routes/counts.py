"""Wide counts as single blocks of a tree: a head that holds when the number of true members is in a range.

The number of independent members that hold has a log-concave distribution, which moves up in likelihood ratio
as any member's odds rise. So the head of an `at_least` rises with every member, and under a hard count each
member falls as any other rises. Those messages are exact at the two corners where all members agree.

Under a soft `at_least k`, a member matters only when exactly k - 1 of the others hold. The odds of fewer
against that fall with each of them, and the odds of more rise. The message is monotone in both of those, so
taking each at its own worst corner gives a bound, though perhaps one that no corner reaches.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.routes.two_state import CountBlock, TwoStateGraph, two_state_view
from unswayed.engine import Engine
from unswayed.engine.factors import lower
from unswayed.jit import kernel
from unswayed.model import Model, Role, Rule, Variable
from unswayed.model.formulas import And, Atom, Cardinality, Formula, Iff, Not, OneOf, Or

_FEWEST_MEMBERS = 9  # a narrower count fits a table
_MOST_CELLS = 1 << 24  # members times the totals that are told apart
_SMALLEST_PLAIN = 1e-280  # what underflow has lost of a smaller probability could matter
_ROUNDINGS_OF_MEMBER = 16
# The total of the other members is one short of the range, within it with room for one more, or elsewhere:
# further short of an `at_least`, or at the top of a range that has one.
_SHORT, _WITHIN, _ELSEWHERE = range(3)
_REGIONS = 3


def counted_graph(engine: Engine) -> TwoStateGraph | None:
    """See a model as two-state variables with its wide counts set apart, if it has any and that can be done.

    Args:
        engine: The compiled model.
    """
    model = engine.model
    if any(variable.size != 2 for variable in model.variables):
        return None
    rewritten, counts = _without_counts(model)
    if not counts or not (view := two_state_view(lower(rewritten, ()), len(model.columns))):
        return None
    for count in counts:
        has_top = count.most < len(count.members)
        if has_top and view.graph.unary[count.head][0] > -np.inf:
            return None  # unless it is hard, such a count has no signs at all
        if len(count.members) * (count.most if has_top else count.least) > _MOST_CELLS:
            return None
    return replace(view, counts=tuple(counts))


def _without_counts(model: Model) -> tuple[Model, list[CountBlock]]:
    """The model with a new variable in place of each wide count, and one defined as each of its operands."""
    variables = list(model.variables)
    definitions = []
    counts = []

    def new_atom() -> Atom:
        variables.append(Variable(f"\0{len(variables)}", role=Role.LATENT))  # no user can write this name
        return Atom(len(variables) - 1)

    @cache
    def head_of(operands: tuple[Formula, ...], least: int, most: int) -> Atom:
        members = [new_atom() for _ in operands]
        definitions.extend([Rule(Iff(*pair)) for pair in zip(members, map(rewritten, operands), strict=True)])
        head = new_atom()
        counts.append(CountBlock(head.variable, tuple(member.variable for member in members), least, most))
        return head

    def rewritten(formula: Formula) -> Formula:
        match formula:
            case Not(operand):
                return Not(rewritten(operand))
            case Iff(left, right):
                return Iff(rewritten(left), rewritten(right))
            case And(operands) | Or(operands):
                return type(formula)(tuple(map(rewritten, operands)))
            case OneOf(operands) | Cardinality(operands) if len(operands) >= _FEWEST_MEMBERS:
                most = min(formula.most, len(operands))
                if 0 < formula.least <= most:
                    return head_of(operands, formula.least, most)
                if formula.least <= 0 <= most < len(operands):
                    return Not(head_of(operands, most + 1, len(operands)))
        return formula

    rules = [replace(rule, formula=rewritten(rule.formula)) for rule in model.rules]
    return Model(tuple(variables), (*rules, *definitions), model.tables), counts


@kernel
def send_count(count: Ints, inward: Floats, outer: bool, outward: Floats, choices: Ints) -> float:
    """Work out a count's message through each of its ports, and return the roundings made in one of them.

    Args:
        count: The head's port, and the least and the most members that may hold.
        inward: The interval of log-odds that each port brings, as (ports, 2).
        outer: Whether to give bounds on the messages, in place of the best values that corners reach.
        outward: Receives the messages.
        choices: Receives, for each end of each, the members' side plus twice the head's.
    """
    head, _, most = count
    masses = np.empty((2, len(inward), _REGIONS))
    plain = True
    while not (
        _weigh(count, inward[:, 0], plain, masses[0]) and _weigh(count, inward[:, 1], plain, masses[1])
    ):
        plain = False
    for port in range(len(inward)):
        low, high = masses[0, port], masses[1, port]
        if most < len(inward) - 1:
            outward[port, 0] = 0.0 if port == head else _hard_range(high, -math.inf)
            outward[port, 1] = 0.0 if port == head else _hard_range(low, math.inf)
            choices[port, 0], choices[port, 1] = 1, 0
        elif port == head:
            outward[port, 0] = low[_WITHIN] - np.logaddexp(low[_SHORT], low[_ELSEWHERE])
            outward[port, 1] = high[_WITHIN] - np.logaddexp(high[_SHORT], high[_ELSEWHERE])
            choices[port, 0], choices[port, 1] = 0, 1
        else:
            _tell_member(low, high, inward[head], outer, outward[port], choices[port])
    span = float(len(inward))
    for port in range(len(inward)):
        span += max(_finite_size(inward[port, 0]), _finite_size(inward[port, 1]))
    return _ROUNDINGS_OF_MEMBER * span * (1 if plain else len(inward))


@kernel
def count_sides(count: Ints, inward: Floats, port: int, choice: int, sides: Ints) -> None:
    """Give the side of each port's interval that makes one end of a message.

    Args:
        count: As in `send_count`.
        inward: As in `send_count`.
        port: The port that the message leaves by.
        choice: What `send_count` recorded for that end.
        sides: Receives 0 or 1 for each port.
    """
    head, least, most = count
    side = choice & 1
    sides[:] = side
    sides[head] = choice >> 1
    has_top = most < len(inward) - 1
    certain = math.inf if side else -math.inf
    if port == head or not (has_top or inward[head, sides[head]] == -certain):
        return
    # A hard count allows only so many members to be certain on one side. The rest stay on the other.
    room = (most if has_top else least - 1) if side else len(inward) - 1 - least
    for member in range(len(inward)):
        if member not in (head, port) and inward[member, side] == certain:
            room -= 1
    for member in range(len(inward)):
        gives_way = inward[member, side] == certain and inward[member, 1 - side] != certain
        if room < 0 and member not in (head, port) and gives_way:
            sides[member] = 1 - side
            room += 1


@kernel
def _finite_size(value: float) -> float:
    return abs(value) if math.isfinite(value) else 0.0


@kernel
def _hard_range(masses: Floats, if_impossible: float) -> float:
    """A member's log-odds from a hard range. On the way to an impossible corner, the member is forced."""
    logs = np.logaddexp(masses[_SHORT], masses[_WITHIN]) - np.logaddexp(masses[_WITHIN], masses[_ELSEWHERE])
    return if_impossible if math.isnan(logs) else float(logs)


@kernel
def _against_short(masses: Floats, region: int) -> float:
    return -math.inf if masses[region] == -math.inf else float(masses[region] - masses[_SHORT])


@kernel
def _tell_member(low: Floats, high: Floats, head: Floats, outer: bool, ends: Floats, choices: Ints) -> None:
    """The message of an `at_least` to one member, from the others' masses at their two corners."""
    fewer = _against_short(low, _ELSEWHERE), _against_short(high, _ELSEWHERE)
    more = _against_short(low, _WITHIN), _against_short(high, _WITHIN)
    ends[0], ends[1] = math.inf, -math.inf
    for choice in range(4):
        side = choice & 1
        odds = head[choice >> 1]
        if (odds == math.inf and fewer[1] == math.inf) or (odds == -math.inf and more[0] == math.inf):
            continue  # no corner of the members agrees with that certainty
        false, true = min(-odds, 0.0), min(odds, 0.0)
        # The weight of the totals at which this member changes nothing, against the one where it does.
        failing = -math.inf if false == -math.inf else false + fewer[side]
        holding = -math.inf if true == -math.inf else true + more[1 - side if outer else side]
        rest = np.logaddexp(failing, holding)
        logs = 0.0 if rest == math.inf else np.logaddexp(rest, true) - np.logaddexp(rest, false)
        if logs <= ends[0]:
            ends[0] = logs
            choices[0] = choice
        if logs >= ends[1]:
            ends[1] = logs
            choices[1] = choice


@kernel
def _mixed(first: float, first_weight: float, second: float, second_weight: float, plain: bool) -> float:
    if plain:
        return first * first_weight + second * second_weight
    return float(np.logaddexp(first + first_weight, second + second_weight))


@kernel
def _weigh(count: Ints, logs: Floats, plain: bool, masses: Floats) -> bool:
    """For each port, the log-probability of each region of the others' total. False if `plain` lost one."""
    head, least, most = count
    ports = len(logs)
    has_top = most < ports - 1
    cap = most + 1 if has_top else least  # greater totals are counted as this one
    firsts = least - 1, least, most if has_top else 0
    lasts = least - 1, most - 1 if has_top else ports, most if has_top else least - 2
    zero, one = (0.0, 1.0) if plain else (-math.inf, 0.0)
    weights = np.empty((ports, 2))
    before = np.full((ports + 1, cap + 1), zero)  # the distribution of the total of the earlier members
    before[0, 0] = one
    fewest = possible = 0
    for port in range(ports):
        odds = -math.inf if port == head else logs[port]
        fewest += odds == math.inf
        possible += odds > -math.inf
        false, true = -np.logaddexp(0.0, odds), -np.logaddexp(0.0, -odds)
        weights[port, 0], weights[port, 1] = (math.exp(false), math.exp(true)) if plain else (false, true)
        false, true = weights[port, 0], weights[port, 1]
        old, new = before[port], before[port + 1]
        new[0] = _mixed(old[0], false, zero, true, plain)
        for total in range(1, cap):
            new[total] = _mixed(old[total], false, old[total - 1], true, plain)
        new[cap] = _mixed(old[cap], one, old[cap - 1], true, plain)
    after = np.empty(cap + 1)  # the chance that the later members take each total into the region
    for region in range(_REGIONS):
        for total in range(cap + 1):
            after[total] = one if firsts[region] <= total <= lasts[region] else zero
        for port in range(ports - 1, -1, -1):
            mass = zero
            for total in range(cap + 1):
                mass = _mixed(mass, one, before[port, total], after[total], plain)
            odds = -math.inf if port == head else logs[port]
            reachable = max(firsts[region], fewest - (odds == math.inf)) <= min(
                lasts[region], possible - (odds > -math.inf)
            )
            if plain and reachable and mass < _SMALLEST_PLAIN:
                return False
            masses[port, region] = math.log(mass) if plain else mass
            false, true = weights[port, 0], weights[port, 1]
            for total in range(cap):
                after[total] = _mixed(after[total], false, after[total + 1], true, plain)
    return True
