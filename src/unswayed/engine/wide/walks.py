"""Upper bounds on the odds of one state against another, by self-avoiding walks (after Weitz, 2006).

Give each factor of a site its own copy of the site, and switch the copies from state b to state a one at a
time. The odds of a against b are then a product with one term for each factor. A term depends only on the
odds of the factor's other sites, in a smaller model where the first site's copies are held still. Followed to
the end, that recursion is exact. Wherever it is cut short, the factor's worst entry stands in for the term,
so every result is a bound, and the guide decides only how tight it is.

Hard rules count as the limit of a weight that falls to 0. A bound holds all the way to that limit if a zero
is read as a tiny number where it multiplies, and as 0 where it divides. All numbers are logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.wide.guide import Guide
from unswayed.engine.wide.network import NONE, FlatGraph, state_at
from unswayed.jit import kernel

_TINY = -1e6  # stands for the logarithm of 0 in an upper bound
_ROUNDING = 2.0**-49  # of a few operations, relative to the sizes of their operands
_DEEPEST = 96
_MOST_CASES = 64  # joint states of a factor's other sites; a factor with more is never followed
_LARGEST_LOSS = 20.0  # in sharing out slack, no term counts for more
_FINER_PASS = 0.25
_LEAST_GROWTH = 1.25  # of the grain, with each step away from the site that is asked about
_MOST_GROWTH = 8.0
_MOST_SHARES = 16
_LEAST_SHARE = 0.25
_STEPS_OF_A_VISIT = 8  # besides one for each table entry that is read

# A site on the walk holds its edges before `turn` at state `early`, and the others at `late`.
HOLD = np.dtype([("early", "i8"), ("late", "i8"), ("turn", "i8")])
# One factor's share of the odds, for a site on the walk. `loss` is how far above the guess its bound is.
TERM = np.dtype([("bound", "f8"), ("guess", "f8"), ("loss", "f8")])
# A joint state of a factor's free sites: its entry, its log-weights with a and with b, and its own log-odds.
CASE = np.dtype([("entry", "i8"), ("with_a", "f8"), ("with_b", "f8"), ("mass", "f8"), ("raises", "i8")])
VISIT = np.dtype(
    [(name, "i8") for name in ("site", "a", "b", "entered_by", "edge", "cases", "usual", "case", "member")]
    + [(name, "f8") for name in ("target", "grain", "own", "least_loss", "leeway", "onward_grain")]
    + [(name, "f8") for name in ("finite", "unbounded", "expected", "losses")]
)


class Weights(NamedTuple):
    """Each state's own log-weight lies between `low` and `high`. Only `possible` states have any weight.

    The odds are conditional on `pinned`, which has a state or NONE for each site.
    """

    low: Floats
    high: Floats
    possible: Bools
    pinned: Ints


class Moves(NamedTuple):
    """For each pair, some states (NONE pads them) whose weights are replaced while that pair is bounded."""

    states: Ints
    low: Floats
    high: Floats

    @staticmethod
    def none(pairs: int) -> "Moves":
        """No moves, for this many pairs."""
        return Moves(np.zeros((pairs, 0), np.int64), np.zeros((pairs, 0)), np.zeros((pairs, 0)))


class _Walk(NamedTuple):
    holds: np.ndarray
    terms: np.ndarray
    cases: np.ndarray
    visits: np.ndarray


@kernel
def bound_odds(
    network: FlatGraph,
    weights: Weights,
    guide: Guide,
    pairs: Ints,
    moves: Moves,
    targets: Floats,
    grain: float,
    steps: float,
    pinning: bool,
) -> tuple[Floats, float]:
    """Bound log P(a) / P(b) from above for each pair (site, a, b) of possible states.

    A walk stops once its bound is below its target, or when no cut seems to lose more than `grain`. The pairs
    share about `steps` of work. With `pinning`, a site whose bound meets its target is pinned at b for all
    later pairs. Returns the bounds and the work that they took.
    """
    sites = len(network.first_state) - 1
    walk = _Walk(
        np.zeros(sites, HOLD),
        np.empty(len(network.site), TERM),
        np.empty((_DEEPEST, _MOST_CASES), CASE),
        np.empty(_DEEPEST + 1, VISIT),
    )
    for site in range(sites):
        states = np.flatnonzero(weights.possible[network.first_state[site] : network.first_state[site + 1]])
        _hold(walk.holds, site, states[0] if len(states) == 1 else weights.pinned[site])
    moved = Weights(weights.low.copy(), weights.high.copy(), weights.possible, weights.pinned)
    bounds = np.empty(len(pairs))
    spent = 0.0
    for index in range(len(pairs)):
        site = pairs[index, 0]
        if weights.pinned[site] != NONE:
            bounds[index] = np.inf if weights.pinned[site] == pairs[index, 1] else -np.inf
            continue
        for place, state in enumerate(moves.states[index]):
            if state != NONE:
                moved.low[state] = moves.low[index, place]
                moved.high[state] = moves.high[index, place]
        root = walk.visits[0]
        root.site, root.a, root.b = pairs[index, 0], pairs[index, 1], pairs[index, 2]
        root.entered_by = NONE
        root.target = targets[index]
        root.grain = grain
        # Most pairs need little, so one may take more than an equal share of what is left.
        allowed = (steps - spent) * min(_MOST_SHARES / (len(pairs) - index), 1.0)
        allowed = max(allowed, _LEAST_SHARE * steps / len(pairs))
        bounds[index], taken = _walk(network, moved, guide, walk, allowed)
        spent += taken
        if pinning and bounds[index] <= targets[index]:
            weights.pinned[site] = pairs[index, 2]
            _hold(walk.holds, site, pairs[index, 2])
        for state in moves.states[index]:
            if state != NONE:
                moved.low[state] = weights.low[state]
                moved.high[state] = weights.high[state]
    return bounds, spent


@kernel
def _walk(
    network: FlatGraph, weights: Weights, guide: Guide, walk: _Walk, allowed: float
) -> tuple[float, int]:
    """The recursion, with its stack in `walk.visits`, since numba cannot cache recursive functions."""
    depth = 0
    steps = _arrive(network, weights, guide, walk, depth)
    while True:
        visit = walk.visits[depth]
        if visit.edge != NONE:
            if _next_question(network, guide, walk, depth):
                depth += 1
                steps += _arrive(network, weights, guide, walk, depth)
            else:
                _finish_term(walk, depth)
        elif depth + 1 < _DEEPEST and steps < allowed and _next_term(network, walk, depth):
            steps += _list_cases(network, weights, guide, walk, depth)
        else:
            bound = _leave(network, walk, depth)
            if depth == 0:
                return bound, steps
            depth -= 1
            _take_answer(network, walk, depth, bound)


@kernel
def _hold(holds: np.ndarray, site: int, state: int) -> None:
    holds[site].early = state
    holds[site].late = state


@kernel
def _held(holds: np.ndarray, site: int, edge: int) -> int:
    return int(holds[site].early if edge < holds[site].turn else holds[site].late)


@kernel
def _ratio(with_a: float, with_b: float) -> float:
    """An upper bound on one entry over another. Two zeros are the same tiny weight."""
    if with_a == with_b:
        return 0.0
    return _TINY - with_b if with_a == -np.inf else with_a - with_b


@kernel
def _add(first: float, second: float) -> float:
    """The logarithm of a sum, from those of its terms."""
    larger, smaller = max(first, second), min(first, second)
    return larger if smaller == -np.inf else larger + math.log1p(math.exp(smaller - larger))


@kernel
def _free_cases(network: FlatGraph, holds: np.ndarray, edge: int) -> tuple[int, int]:
    """The entry at which a factor's held sites stand, and the number of joint states of its free ones."""
    factor = network.factor[edge]
    entry = network.first_entry[factor]
    count = 1
    for member in range(network.first_member[factor], network.first_member[factor + 1]):
        other = network.members[member]
        if other != edge:
            state = _held(holds, network.site[other], other)
            if state == NONE:
                count *= network.first_message[other + 1] - network.first_message[other]
            else:
                entry += state * network.stride[other]
    return entry, count


@kernel
def _case(
    network: FlatGraph, possible: Bools, guide: Guide, holds: np.ndarray, edge: int, number: int
) -> tuple[int, float]:
    """The offset in the table of one joint state of a factor's free sites, or NONE, and its guessed mass."""
    factor = network.factor[edge]
    offset = 0
    mass = 0.0
    for member in range(network.first_member[factor], network.first_member[factor + 1]):
        other = network.members[member]
        site = network.site[other]
        if other != edge and holds[site].early == NONE:
            number, state = divmod(number, network.first_message[other + 1] - network.first_message[other])
            if not possible[network.first_state[site] + state]:
                return NONE, 0.0
            offset += state * network.stride[other]
            mass += guide.beliefs[network.first_state[site] + state]
            mass -= guide.messages[network.first_message[other] + state]
    return offset, mass


@kernel
def _arrive(network: FlatGraph, weights: Weights, guide: Guide, walk: _Walk, depth: int) -> int:
    """Hold the visit's site, and bound each of its terms by the factor's worst entry. Returns the work."""
    visit = walk.visits[depth]
    entries = network.entries
    holds = walk.holds
    first = network.first_state[visit.site]
    holds[visit.site].early = max(visit.a, visit.b)
    holds[visit.site].late = min(visit.a, visit.b)
    own = weights.high[first + visit.a] - weights.low[first + visit.b]
    visit.own = np.inf if math.isnan(own) else max(own, _TINY)
    visit.edge = NONE
    visit.finite = visit.expected = visit.own
    visit.unbounded = visit.losses = visit.least_loss = 0.0
    steps = _STEPS_OF_A_VISIT
    for edge in range(network.first_edge[visit.site], network.first_edge[visit.site + 1]):
        term = walk.terms[edge]
        term.bound = term.loss = 0.0
        if edge == visit.entered_by:
            continue
        at_a = visit.a * network.stride[edge]
        at_b = visit.b * network.stride[edge]
        worst = -np.inf
        other = network.partner[edge]
        if other != NONE:  # the general branch would do, at several times the cost
            site = network.site[other]
            held = _held(holds, site, other)
            count = network.first_message[other + 1] - network.first_message[other] if held == NONE else 1
            for state in range(max(held, 0), max(held, 0) + count):
                if weights.possible[network.first_state[site] + state]:
                    entry = network.first_entry[network.factor[edge]] + state * network.stride[other]
                    worst = max(worst, _ratio(entries[entry + at_a], entries[entry + at_b]))
        else:
            start, count = _free_cases(network, holds, edge)
            for number in range(count):
                offset = _case(network, weights.possible, guide, holds, edge, number)[0]
                if offset != NONE:
                    worst = max(worst, _ratio(entries[start + offset + at_a], entries[start + offset + at_b]))
        steps += count
        term.bound = term.guess = worst
        if 1 < count <= _MOST_CASES:
            message = network.first_message[edge]
            guess = guide.messages[message + visit.a] - guide.messages[message + visit.b]
            if worst - guess > visit.grain:
                term.guess = guess
                term.loss = min(worst - guess, _LARGEST_LOSS) if worst < np.inf else 2 * _LARGEST_LOSS
        if worst < np.inf:
            visit.finite += worst
        else:
            visit.unbounded += 1
        visit.expected += term.guess
        visit.losses += term.loss
        visit.least_loss = max(visit.least_loss, term.loss)
    holds[visit.site].turn = network.first_edge[visit.site]
    return steps


@kernel
def _next_term(network: FlatGraph, walk: _Walk, depth: int) -> bool:
    """Choose a factor to follow, in passes from the largest losses down, unless the target is met."""
    visit = walk.visits[depth]
    if visit.expected == np.inf or (visit.finite <= visit.target and not visit.unbounded):
        return False
    hold = walk.holds[visit.site]
    first, end = network.first_edge[visit.site], network.first_edge[visit.site + 1]
    while visit.least_loss > 0:
        for edge in range(hold.turn, end):
            if walk.terms[edge].loss >= visit.least_loss:
                visit.edge = hold.turn = edge
                return True
        largest = 0.0
        for edge in range(first, end):
            largest = max(largest, walk.terms[edge].loss)
        visit.least_loss = _FINER_PASS * largest
        hold.turn = first
    return False


@kernel
def _list_cases(network: FlatGraph, weights: Weights, guide: Guide, walk: _Walk, depth: int) -> int:
    """List the chosen factor's cases, and plan how tightly to bound their masses. Returns the work."""
    visit = walk.visits[depth]
    cases = walk.cases[depth]
    term = walk.terms[visit.edge]
    start, count = _free_cases(network, walk.holds, visit.edge)
    stride = network.stride[visit.edge]
    visit.cases = visit.usual = 0
    least = np.inf
    for number in range(count):
        offset, mass = _case(network, weights.possible, guide, walk.holds, visit.edge, number)
        if offset != NONE:
            case = cases[visit.cases]
            case.entry = offset
            case.mass = mass
            case.with_a = network.entries[start + offset + visit.a * stride]
            case.with_b = network.entries[start + offset + visit.b * stride]
            least = min(least, _ratio(case.with_a, case.with_b))
            if mass > cases[visit.usual].mass:
                visit.usual = visit.cases
            visit.cases += 1
    # The term gets its share of the slack, or more if it alone can meet the target.
    wanted = term.guess + (visit.target - visit.expected) * term.loss / visit.losses
    if visit.unbounded == (term.bound == np.inf):
        wanted = max(wanted, visit.target - visit.finite + (0.0 if visit.unbounded else term.bound))
    _plan_masses(walk, depth, max(wanted, least + visit.grain))
    visit.case = 0
    visit.member = network.first_member[network.factor[visit.edge]]
    return count


@kernel
def _plan_masses(walk: _Walk, depth: int, wanted: float) -> None:
    """Mark the cases that raise the term above `wanted`, and see how far masses may pass the guesses."""
    visit = walk.visits[depth]
    raising_a = raising_b = lowering_a = lowering_b = -np.inf
    for index in range(visit.cases):
        case = walk.cases[depth, index]
        case.raises = _ratio(case.with_a, case.with_b) > wanted
        if case.raises:
            raising_a = _add(raising_a, case.mass + case.with_a)
            raising_b = _add(raising_b, case.mass + case.with_b)
        else:
            lowering_a = _add(lowering_a, case.mass + case.with_a)
            lowering_b = _add(lowering_b, case.mass + case.with_b)
        case.mass = 0.0
    spare = wanted + lowering_b + math.log1p(-math.exp(lowering_a - lowering_b - wanted))
    excess = raising_a + math.log1p(-math.exp(wanted + raising_b - raising_a))
    leeway = spare - excess
    visit.leeway = -np.inf if math.isnan(leeway) else leeway if visit.cases == 2 else leeway / 2
    slope = abs(1 / (1 + math.exp(lowering_a - raising_a)) - 1 / (1 + math.exp(lowering_b - raising_b)))
    growth = max(1 / slope, _LEAST_GROWTH) if slope * _MOST_GROWTH > 1 else _MOST_GROWTH
    visit.onward_grain = visit.grain * growth


@kernel
def _next_question(network: FlatGraph, guide: Guide, walk: _Walk, depth: int) -> bool:
    """Set up the next visit that the cases' masses need, if there is one.

    A case's mass is its odds against the usual case. That is a product with a term for each site on which
    they differ, while the sites before it are held as in the case, and those after it as in the usual one.
    """
    visit = walk.visits[depth]
    factor = network.factor[visit.edge]
    first, end = network.first_member[factor], network.first_member[factor + 1]
    usual = walk.cases[depth, visit.usual].entry
    while visit.case < visit.cases:
        case = walk.cases[depth, visit.case]
        while visit.member < end:
            edge = network.members[visit.member]
            state, usual_state = state_at(network, edge, case.entry), state_at(network, edge, usual)
            if state != usual_state:
                _hold_others(network, walk, depth, True)
                onward = walk.visits[depth + 1]
                onward.site = network.site[edge]
                onward.entered_by = edge
                onward.a = state if case.raises else usual_state
                onward.b = usual_state if case.raises else state
                onward.grain = visit.onward_grain
                belief, message = network.first_state[onward.site], network.first_message[edge]
                onward.target = guide.beliefs[belief + onward.a] - guide.beliefs[belief + onward.b]
                onward.target -= guide.messages[message + onward.a] - guide.messages[message + onward.b]
                onward.target += visit.leeway
                return True
            visit.member += 1
        visit.case += 1
        visit.member = first
    return False


@kernel
def _hold_others(network: FlatGraph, walk: _Walk, depth: int, holding: bool) -> None:
    """Hold, or release again, the free sites of the chosen factor other than the one that is asked about."""
    visit = walk.visits[depth]
    if network.partner[visit.edge] != NONE:
        return
    factor = network.factor[visit.edge]
    mark = -2 - depth  # in place of a turn, it tells these holds from those that were there before
    for member in range(network.first_member[factor], network.first_member[factor + 1]):
        edge = network.members[member]
        hold = walk.holds[network.site[edge]]
        if holding and member != visit.member and hold.early == NONE:
            case = walk.cases[depth, visit.case if member < visit.member else visit.usual]
            hold.early = hold.late = state_at(network, edge, case.entry)
            hold.turn = mark
        elif not holding and hold.turn == mark:
            hold.early = hold.late = NONE
            hold.turn = 0


@kernel
def _take_answer(network: FlatGraph, walk: _Walk, depth: int, bound: float) -> None:
    visit = walk.visits[depth]
    _hold_others(network, walk, depth, False)
    case = walk.cases[depth, visit.case]
    case.mass += bound + _ROUNDING * (abs(bound) + abs(case.mass))
    visit.member += 1


@kernel
def _finish_term(walk: _Walk, depth: int) -> None:
    visit = walk.visits[depth]
    term = walk.terms[visit.edge]
    bound = min(term.bound, _greatest_term(walk.cases[depth], visit.cases, visit.usual))
    if term.bound < np.inf:
        visit.finite += bound - term.bound
    elif bound < np.inf:
        visit.finite += bound
        visit.unbounded -= 1
    visit.expected += bound - term.guess
    visit.losses -= term.loss
    term.bound = bound
    term.loss = 0.0
    visit.edge = NONE


@kernel
def _greatest_term(cases: np.ndarray, count: int, usual: int) -> float:
    """The most that the sum of mass times `with_a` can be, over the sum of mass times `with_b`.

    The usual case has mass 1. A case that `raises` has at most its `mass`, and any other at least the
    reciprocal of it. The best choice fills the cases in order of their own ratios, for as long as that helps.
    """
    above = below = greatest = -np.inf
    for index in range(count):
        case = cases[index]
        if index == usual or not case.raises:
            case.raises = False
            if index != usual or case.with_a == case.with_b == -np.inf:
                greatest = max(greatest, _ratio(case.with_a, case.with_b))  # with unlimited mass
            if case.with_b > -np.inf or case.with_a > -np.inf:
                above = _add(above, _floored(case.with_a) - case.mass)
                below = _add(below, case.with_b - case.mass)
    greatest = max(greatest, _quotient(above, below, count))
    while True:
        best = NONE
        ratio = greatest
        for index in range(count):
            if cases[index].raises and _ratio(cases[index].with_a, cases[index].with_b) > ratio:
                best = index
                ratio = _ratio(cases[index].with_a, cases[index].with_b)
        if best == NONE:
            return greatest + _ROUNDING * abs(greatest)
        case = cases[best]
        case.raises = False
        if case.mass == np.inf:
            return ratio + _ROUNDING * abs(ratio)
        above = _add(above, _floored(case.with_a) + case.mass)
        below = _add(below, case.with_b + case.mass)
        greatest = max(greatest, _quotient(above, below, count))


@kernel
def _floored(entry: float) -> float:
    return _TINY if entry == -np.inf else entry


@kernel
def _quotient(above: float, below: float, terms: int) -> float:
    """A difference of two logarithms of sums, rounded up. A sum with no terms yet sets no bound."""
    if above == -np.inf:
        return above
    return above - below + _ROUNDING * terms * (abs(above) + abs(below) + terms)


@kernel
def _leave(network: FlatGraph, walk: _Walk, depth: int) -> float:
    """Release the visit's site, and return its bound, summed afresh and rounded up."""
    visit = walk.visits[depth]
    _hold(walk.holds, visit.site, NONE)
    first, end = network.first_edge[visit.site], network.first_edge[visit.site + 1]
    total = visit.own
    size = abs(total)
    for edge in range(first, end):
        total += walk.terms[edge].bound
        size += abs(walk.terms[edge].bound)
    return float(total + _ROUNDING * (1 + end - first) * size)
