"""Blocked Gibbs sampling, with the chains side by side in the vector lanes.

A block is summed out in logarithms, so that no weight is too large, and then drawn afresh from its exact
distribution given the other sites. What is recorded is that distribution's marginals rather than the draw,
which gives the same mean with less noise, and a small probability where counting would give 0.

`lanes` is an empty array whose type tells the lane functions their width.
"""

import math

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.lanes import Lanes, block_dtype, filled, if_less, multiply_add, read, write
from unswayed.engine.sampling.schedule import MESSAGE, OWN, Schedule
from unswayed.jit import kernel

CHAINS = 16
LANES = np.empty(0, block_dtype(CHAINS))
MOMENTS = 3  # sums kept for each state: of weights, of weighted marginals, and of their squares
_ROOT_2 = math.sqrt(2)
_LOG_2 = math.log(2)
_IMPOSSIBLE = -1e300  # a log-weight below this is -inf
_VANISHING = 1e-100  # a joint probability below this counts as 0, for the same reason as `_FAINT`
_FAINT = 80.0  # a share below e^-80 counts as none, because subnormal numbers are very slow


@kernel
def exp(x: Lanes) -> Lanes:
    """For x <= 0, within 1e-12. The library's exp would take the lanes one at a time."""
    # Taylor's series for exp(x / 256), squared eight times.
    small = if_less(x, -_FAINT, 0.0, x) * (1 / 256)
    power = multiply_add(small, 1 / 720, 1 / 120)
    for coefficient in (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        power = multiply_add(power, small, coefficient)
    for _ in range(8):
        power = power * power
    return if_less(x, -_FAINT, 0.0, power)


@kernel
def log(x: Lanes, most: int) -> Lanes:
    """For 1 <= x <= most, within 1e-12."""
    whole = x * 0.0 + _LOG_2 / 2
    while most > 2:
        whole = if_less(x, 2.0, whole, whole + _LOG_2)
        x = if_less(x, 2.0, x, x * 0.5)
        most = (most + 1) // 2
    # x now lies between 1 and 2, and log(x / sqrt(2)) is the fast series of 2 artanh(ratio).
    ratio = (x - _ROOT_2) / (x + _ROOT_2)
    square = ratio * ratio
    series = multiply_add(square, 2 / 13, 2 / 11)
    for coefficient in (2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0):
        series = multiply_add(series, square, coefficient)
    return multiply_add(series, ratio, whole)


@kernel
def _locate(strides: Ints, first: int, end: int, place: int, states: Floats, lanes: Floats) -> Lanes:
    """Each chain's entry in a table that starts at `place`."""
    at = filled(place, lanes)
    for index in range(first, end):
        at = multiply_add(read(states, strides[index, 0], 0, lanes), strides[index, 1], at)
    return at


@kernel
def _normalise(tables: Floats, first: int, size: int, lanes: Floats) -> Lanes:
    """Turn these log-weights into probabilities, and return the logarithm of their total."""
    top = read(tables, first, 0, lanes)
    if size == 2:
        false = top
        true = read(tables, first + 1, 0, lanes)
        top = if_less(false, true, true, false)
        odds = exp(if_less(false, true, false, true) - if_less(top, _IMPOSSIBLE, 0.0, top))
        share = 1.0 / (odds + 1.0)
        write(tables, first, 0, if_less(false, true, odds * share, share))
        write(tables, first + 1, 0, if_less(false, true, share, odds * share))
        return top + log(odds + 1.0, size)
    for entry in range(first + 1, first + size):
        value = read(tables, entry, 0, lanes)
        top = if_less(top, value, value, top)
    shift = if_less(top, _IMPOSSIBLE, 0.0, top)  # an impossible case must give no NaN
    total = filled(0.0, lanes)
    for entry in range(first, first + size):
        value = exp(read(tables, entry, 0, lanes) - shift)
        write(tables, entry, 0, value)
        total = total + value
    total = if_less(total, 1.0, 1.0, total)
    share = 1.0 / total
    for entry in range(first, first + size):
        write(tables, entry, 0, read(tables, entry, 0, lanes) * share)
    return top + log(total, size)


@kernel
def _sum_out(
    plan: Schedule, block: int, values: Floats, unary: Floats, states: Floats, tables: Floats, lanes: Floats
) -> None:
    """Leave in each bucket's table the probability of its site, given the sites that are summed out later."""
    blocks, buckets, terms, strides, maps, _, slots, _ = plan
    spare = len(tables) - 1
    for bucket in range(blocks[block, 0], blocks[block, 1]):
        site, start, entries = buckets[bucket, 0], buckets[bucket, 1], buckets[bucket, 2]
        size = slots[site + 1] - slots[site]
        for state in range(size):
            write(tables, start + state, 0, filled(unary[slots[site] + state], lanes))
        used = size
        for term in range(buckets[bucket, 4], buckets[bucket, 5]):
            kind, place, index_map = terms[term, 0], terms[term, 1], terms[term, 2]
            first, end = terms[term, 3], terms[term, 4]
            if kind != OWN and used < entries:  # the site's own terms come first, and are copied once
                for entry in range(start + size, start + entries):
                    write(tables, entry, 0, read(tables, entry - size, 0, lanes))
                used = entries
            if kind == MESSAGE:
                for entry in range(used):
                    message = read(tables, place + maps[index_map + entry], 0, lanes)
                    write(tables, start + entry, 0, read(tables, start + entry, 0, lanes) + message)
            elif first == end:
                for entry in range(used):
                    value = values[place + maps[index_map + entry]]
                    write(tables, start + entry, 0, read(tables, start + entry, 0, lanes) + value)
            elif first + 1 == end and slots[strides[first, 0] + 1] - slots[strides[first, 0]] == 2:
                # One Boolean is held still, so a choice between two values replaces a lookup by chain.
                switch = read(states, strides[first, 0], 0, lanes)
                stride = strides[first, 1]
                for entry in range(used):
                    at = place + maps[index_map + entry]
                    chosen = if_less(switch, 0.5, values[at], values[at + stride])
                    write(tables, start + entry, 0, read(tables, start + entry, 0, lanes) + chosen)
            else:
                write(tables, spare, 0, _locate(strides, first, end, place, states, lanes))
                for chain in range(CHAINS):
                    at = int(tables[spare, chain])
                    for entry in range(used):
                        tables[start + entry, chain] += values[at + maps[index_map + entry]]
        for case in range(entries // size):
            write(tables, buckets[bucket, 3] + case, 0, _normalise(tables, start + case * size, size, lanes))


@kernel
def _draw(plan: Schedule, block: int, states: Floats, tables: Floats, chance: Floats, lanes: Floats) -> None:
    """Draw the block's sites in reverse order, each given the ones that were drawn before it."""
    blocks, buckets, _, strides, _, _, slots, _ = plan
    spare = len(tables) - 1
    for bucket in range(blocks[block, 1] - 1, blocks[block, 0] - 1, -1):
        site = buckets[bucket, 0]
        size = slots[site + 1] - slots[site]
        case = _locate(strides, buckets[bucket, 6], buckets[bucket, 7], 0, states, lanes)
        write(tables, spare, 0, multiply_add(case, size, buckets[bucket, 1]))
        for chain in range(CHAINS):
            start = int(tables[spare, chain])
            left = chance[bucket, chain]
            chosen = 0
            for state in range(size):
                share = tables[np.uint64(start + state), chain]
                chosen = state if (left >= 0) & (share > 0) else chosen
                left -= share
            states[site, chain] = chosen


@kernel
def _record(plan: Schedule, block: int, tables: Floats, moments: Floats, lanes: Floats) -> None:
    """Add to each state's `moments` a weight, its marginal and the square of that.

    On the way down, a message becomes the marginal of its separator.
    """
    blocks, buckets, terms, _, maps, _, slots, _ = plan
    weight = float(blocks[block, 1] - blocks[block, 0])  # a larger block leaves less to chance
    for bucket in range(blocks[block, 1] - 1, blocks[block, 0] - 1, -1):
        site, start, entries = buckets[bucket, 0], buckets[bucket, 1], buckets[bucket, 2]
        size = slots[site + 1] - slots[site]
        message = buckets[bucket, 3]
        if entries == size:
            write(tables, message, 0, filled(1.0, lanes))
        for state in range(size):
            marginal = filled(0.0, lanes)
            for case in range(entries // size):
                entry = start + case * size + state
                joint = read(tables, entry, 0, lanes) * read(tables, message + case, 0, lanes)
                joint = if_less(joint, _VANISHING, 0.0, joint)
                write(tables, entry, 0, joint)
                marginal = marginal + joint
            term = filled(weight, lanes)
            for index in range(MOMENTS * (slots[site] + state), MOMENTS * (slots[site] + state + 1)):
                write(moments, index, 0, read(moments, index, 0, lanes) + term)
                term = term * marginal
        for index in range(buckets[bucket, 4], buckets[bucket, 5]):
            if terms[index, 0] == MESSAGE:
                place, index_map = terms[index, 1], terms[index, 2]
                for target in range(place, place + maps[index_map + entries - 1] + 1):
                    write(tables, target, 0, filled(0.0, lanes))
                for entry in range(entries):
                    target = place + maps[index_map + entry]
                    joint = read(tables, start + entry, 0, lanes)
                    write(tables, target, 0, read(tables, target, 0, lanes) + joint)


@kernel
def sweep(
    plan: Schedule,
    values: Floats,
    unary: Floats,
    states: Floats,
    tables: Floats,
    chance: Floats,
    moments: Floats,
    lanes: Floats,
) -> None:
    """Draw every block once, with a row of `chance` for each bucket. Empty `moments` record nothing."""
    for block in range(len(plan.blocks)):
        _sum_out(plan, block, values, unary, states, tables, lanes)
        _draw(plan, block, states, tables, chance, lanes)
        if len(moments):
            _record(plan, block, tables, moments, lanes)


@kernel
def possible(plan: Schedule, values: Floats, states: Floats, lanes: Floats) -> Bools:
    """Whether each chain's world has any weight."""
    found = np.ones(CHAINS, np.bool_)
    at = np.empty((1, CHAINS))
    for factor in plan.factors:
        write(at, 0, 0, _locate(plan.strides, factor[1], factor[2], factor[0], states, lanes))
        for chain in range(CHAINS):
            found[chain] &= values[int(at[0, chain])] > -np.inf
    return found
