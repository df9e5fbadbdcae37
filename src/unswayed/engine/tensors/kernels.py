"""Contractions in three arithmetics: floats, floats with unbounded exponents, and maxima of logarithms.

Each kernel takes some steps, and the memory that holds their results, first operands and second operands.
`places` has each tensor's offset in its memory. A sum always takes its terms in one order, so a row has the
same bits however the loops are tiled, and beside whichever other rows it runs.
"""

import math

import numpy as np

from unswayed.arrays import Bools, Floats, Ints
from unswayed.engine.kernels import shifted
from unswayed.engine.lanes import block_dtype, fetch, filled, multiply_add, put
from unswayed.engine.tensors.loops import (
    FIRST,
    KEPT,
    KEPT_OF_FIRST,
    KEPT_OF_SECOND,
    RESULT,
    SECOND,
    SUMMED,
    Shapes,
    advance,
    nest_loops,
    tabulate,
    tabulate_tile,
    turns,
)
from unswayed.jit import kernel

CHOICE = -1  # in place of a result: choose the best state of the axis that the step sums over
# Positive entries stay between 2^-RANGE and 2^RANGE, so no product underflows and no sum overflows.
RANGE = 490
WIDEST_SPAN = 2 * RANGE - 4  # bits between a tensor's largest and smallest positive entries
PANEL = block_dtype(32)  # the columns of a matrix product that are computed side by side
_PANEL_WIDTH = 32
_BITS_OF_LARGEST = np.float64(2.0**RANGE).view(np.uint64)
_BITS_OF_SMALLEST = np.float64(2.0**-RANGE).view(np.uint64)
_SMALLEST_MATRIX_PRODUCT = 4096  # terms
_FEWEST_REUSES = 3  # of each operand's entries, below which gathering them into panels does not pay

Memories = tuple[np.ndarray, np.ndarray, np.ndarray]
Scratch = tuple[Ints, Ints, np.ndarray]  # the loops, three tables of offsets, and panels


@kernel
def contract_floats(
    steps: Ints,
    shapes: Shapes,
    places: Ints,
    memories: Memories,
    scratch: Scratch,
    shifts: Floats,
    lost: Bools,
) -> None:
    """Run rows side by side, one in each lane.

    A result that leaves the range is divided by a power of two, which goes into `shifts`. A lane in which no
    power will do is marked in `lost`. Nothing is ever rounded to zero, so a zero is a true impossibility.
    """
    results, firsts, seconds = memories
    loops, offsets, panels = scratch
    kept, summed = offsets[0], offsets[1]
    width = results.itemsize // 8
    bits = results.view(np.uint64)
    zero = filled(0.0, results)
    for step in range(len(steps)):
        result, first, second = steps[step, RESULT], steps[step, FIRST], steps[step, SECOND]
        depth = nest_loops(result, first, second, shapes, loops)
        entries = turns(loops, depth, KEPT)
        terms = turns(loops, depth, SUMMED)
        at = (places[result], places[first], places[second])
        if width == 1 and entries * terms >= _SMALLEST_MATRIX_PRODUCT and _is_matrix_product(loops, depth):
            numbers = (results.view(np.float64), firsts.view(np.float64), seconds.view(np.float64))
            _multiply_matrices(depth, at, numbers, loops, offsets, panels)
        else:
            outputs, addends = tabulate_tile(loops, depth, kept, summed)
            resumes = addends < terms
            if resumes:
                for entry in range(entries):
                    put(results, at[RESULT] + entry, zero)
            for _ in range(entries * terms // (outputs * addends)):
                for output in range(outputs):
                    target = at[RESULT] + np.int64(kept[RESULT, output])
                    left = at[FIRST] + np.int64(kept[FIRST, output])
                    right = at[SECOND] + np.int64(kept[SECOND, output])
                    total = fetch(results, target) if resumes else zero
                    total = multiply_add(fetch(firsts, left), fetch(seconds, right), total)
                    for term in range(1, addends):
                        factor = fetch(firsts, left + np.int64(summed[FIRST, np.uint64(term)]))
                        other = fetch(seconds, right + np.int64(summed[SECOND, np.uint64(term)]))
                        total = multiply_add(factor, other, total)
                    put(results, target, total)
                at = advance(loops, depth, at[RESULT], at[FIRST], at[SECOND])
        # Positive floats order as their bits do, and integers can be compared many at a time.
        start = places[result] * width
        largest = np.uint64(0)
        below_smallest = _BITS_OF_LARGEST
        for entry in range(np.uint64(start), np.uint64(start + entries * width)):
            largest = max(largest, bits[entry])
            below_smallest = min(below_smallest, bits[entry] - np.uint64(1))  # zero wraps around
        if largest > _BITS_OF_LARGEST or below_smallest < _BITS_OF_SMALLEST - np.uint64(1):
            _rescale(results.view(np.float64), start, entries, shifts[result], lost)


@kernel
def _rescale(numbers: Floats, start: int, entries: int, shifts: Floats, lost: Bools) -> None:
    """Centre on 1 the entries of each lane that has left the range."""
    width = len(lost)
    for lane in range(width):
        largest = 0.0
        smallest = np.inf
        for at in range(start + lane, start + entries * width, width):
            largest = max(largest, numbers[at])
            if numbers[at] > 0:
                smallest = min(smallest, numbers[at])
        if largest <= 2.0**RANGE and smallest >= 2.0**-RANGE:
            continue
        top = math.frexp(largest)[1]
        bottom = math.frexp(smallest)[1]
        shifts[lane] = (top + bottom) // 2
        lost[lane] |= top - bottom > WIDEST_SPAN
        scale = 0.0 if lost[lane] else math.ldexp(1.0, -((top + bottom) // 2))
        for at in range(start + lane, start + entries * width, width):
            numbers[at] *= scale


@kernel
def _is_matrix_product(loops: Ints, depth: int) -> bool:
    of_first = turns(loops, depth, KEPT_OF_FIRST)
    of_second = turns(loops, depth, KEPT_OF_SECOND)
    reuses = min(of_first, of_second, turns(loops, depth, SUMMED))
    return reuses >= _FEWEST_REUSES and 2 * max(of_first, of_second) >= _PANEL_WIDTH


@kernel
def _multiply_matrices(
    depth: int, at: tuple[int, int, int], numbers: Memories, loops: Ints, offsets: Ints, panels: np.ndarray
) -> None:
    """Gather the wider operand into panels, and use each panel for every line of the narrower one."""
    first_is_wide = turns(loops, depth, KEPT_OF_FIRST) >= turns(loops, depth, KEPT_OF_SECOND)
    wide, narrow = (FIRST, SECOND) if first_is_wide else (SECOND, FIRST)
    results, wides, narrows = numbers[RESULT], numbers[wide], numbers[narrow]
    entries = turns(loops, depth, KEPT)
    all_terms = turns(loops, depth, SUMMED)
    columns = tabulate(loops, depth, KEPT_OF_FIRST if first_is_wide else KEPT_OF_SECOND, offsets[0])
    lines = tabulate(loops, depth, KEPT_OF_SECOND if first_is_wide else KEPT_OF_FIRST, offsets[1])
    terms = tabulate(loops, depth, SUMMED, offsets[2])
    column_in_wide, column_in_result = offsets[0, wide], offsets[0, RESULT]
    line_in_narrow, line_in_result = offsets[1, narrow], offsets[1, RESULT]
    term_in_wide, term_in_narrow = offsets[2, wide], offsets[2, narrow]
    resumes = terms < all_terms
    if resumes:
        results[at[RESULT] : at[RESULT] + entries] = 0.0
    lanes = panels.view(np.float64)  # panel 0 holds the sums, and the others one term each
    for _ in range(entries * all_terms // (columns * lines * terms)):
        for begin in range(0, columns, _PANEL_WIDTH):
            count = np.uint64(min(_PANEL_WIDTH, columns - begin))
            column = np.uint64(begin)
            for term in range(terms):
                source = np.uint64(at[wide]) + term_in_wide[term]
                panel = np.uint64((term + 1) * _PANEL_WIDTH)
                for lane in range(count):
                    lanes[panel + lane] = wides[source + column_in_wide[column + lane]]
            for line in range(lines):
                target = np.uint64(at[RESULT]) + line_in_result[line]
                source = np.uint64(at[narrow]) + line_in_narrow[line]
                total = filled(0.0, panels)
                if resumes:
                    for lane in range(count):
                        lanes[lane] = results[target + column_in_result[column + lane]]
                    total = fetch(panels, 0)
                for term in range(terms):
                    factor = narrows[source + term_in_narrow[np.uint64(term)]]
                    total = multiply_add(fetch(panels, term + 1), factor, total)
                put(panels, 0, total)
                for lane in range(count):
                    results[target + column_in_result[column + lane]] = lanes[lane]
        at = advance(loops, depth, at[RESULT], at[FIRST], at[SECOND])


@kernel
def contract_unbounded(
    steps: Ints, shapes: Shapes, places: Ints, memories: Memories, scratch: Scratch
) -> None:
    """Run one row whose entries are pairs: a fraction, and its power of two, which is -inf for zero."""
    results = memories[RESULT].view(np.float64)
    firsts = memories[FIRST].view(np.float64)
    seconds = memories[SECOND].view(np.float64)
    loops = scratch[0]
    for step in range(len(steps)):
        result, first, second = steps[step, RESULT], steps[step, FIRST], steps[step, SECOND]
        depth = nest_loops(result, first, second, shapes, loops)
        at = (places[result], places[first], places[second])
        own = range(2 * at[RESULT], 2 * (at[RESULT] + turns(loops, depth, KEPT)), 2)
        for entry in own:
            results[entry] = 0.0
            results[entry + 1] = -np.inf
        for _ in range(turns(loops, depth, KEPT | SUMMED)):
            target, left, right = 2 * at[RESULT], 2 * at[FIRST], 2 * at[SECOND]
            fraction = firsts[left] * seconds[right]
            power = firsts[left + 1] + seconds[right + 1]
            if power > results[target + 1]:  # a sum keeps the larger power
                results[target] = fraction + shifted(results[target], results[target + 1] - power)
                results[target + 1] = power
            elif fraction:
                results[target] += shifted(fraction, power - results[target + 1])
            at = advance(loops, depth, at[RESULT], at[FIRST], at[SECOND])
        for entry in own:
            results[entry], excess = math.frexp(results[entry])
            results[entry + 1] += excess


@kernel
def contract_best(
    steps: Ints, shapes: Shapes, places: Ints, memories: Memories, scratch: Scratch, states: Ints
) -> None:
    """Run one row of logarithms with maxima in place of sums, and write each choice into `states`."""
    results, firsts, seconds = memories
    loops, offsets, _ = scratch
    kept, summed = offsets[0], offsets[1]
    bounds, axes, sizes = shapes
    for step in range(len(steps)):
        result, first, second = steps[step, RESULT], steps[step, FIRST], steps[step, SECOND]
        if result == CHOICE:
            axis = axes[bounds[first, 1] - 1]
            best = -np.inf
            chosen = 0
            for state in range(sizes[axis]):
                states[axis] = state
                weight = firsts[places[first] + _entry(first, shapes, states)]
                weight += seconds[places[second] + _entry(second, shapes, states)]
                if weight > best:
                    best = weight
                    chosen = state
            states[axis] = chosen
            continue
        depth = nest_loops(result, first, second, shapes, loops)
        at = (places[result], places[first], places[second])
        results[at[RESULT] : at[RESULT] + turns(loops, depth, KEPT)] = -np.inf
        outputs, addends = tabulate_tile(loops, depth, kept, summed)
        for _ in range(turns(loops, depth, KEPT | SUMMED)):
            for output in range(outputs):
                target = np.uint64(at[RESULT]) + kept[RESULT, output]
                left = np.uint64(at[FIRST]) + kept[FIRST, output]
                right = np.uint64(at[SECOND]) + kept[SECOND, output]
                best = results[target]
                for term in range(addends):
                    best = max(
                        best, firsts[left + summed[FIRST, term]] + seconds[right + summed[SECOND, term]]
                    )
                results[target] = best
            at = advance(loops, depth, at[RESULT], at[FIRST], at[SECOND])


@kernel
def _entry(tensor: int, shapes: Shapes, states: Ints) -> int:
    bounds, axes, sizes = shapes
    entry = 0
    for place in range(bounds[tensor, 0], bounds[tensor, 1]):
        entry = entry * sizes[axes[place]] + states[axes[place]]
    return entry
