"""The loops of one contraction. The inner ones become tables of offsets, so that any layout runs fast."""

import numpy as np

from unswayed.arrays import Ints
from unswayed.jit import kernel

# A loop is a line of five numbers: its strides in the result and in the two operands, and these.
RESULT, FIRST, SECOND, LENGTH, COUNTER = range(5)
MOST_LOOPS = 64  # each has two or more turns
TILE = 1024  # the most offsets in a table, unless one axis alone is longer
# A set of kinds of loop has a bit for each kind. A kind has a bit for each tensor that has the axis.
SUMMED = 1 << 0b010 | 1 << 0b100 | 1 << 0b110
KEPT = 1 << 0b001 | 1 << 0b011 | 1 << 0b101 | 1 << 0b111
KEPT_OF_FIRST = 1 << 0b011
KEPT_OF_SECOND = 1 << 0b101

Shapes = tuple[Ints, Ints, Ints]  # where each tensor's axes start and end, all those axes, and their lengths


@kernel
def nest_loops(result: int, first: int, second: int, shapes: Shapes, loops: Ints) -> int:
    """Write a loop for each axis of the three tensors, innermost first, and return how many there are."""
    bounds, axes, sizes = shapes
    # The last three lines of `loops` are scratch: each tensor's first axis, next axis and next stride.
    begins, cursors, strides = MOST_LOOPS, MOST_LOOPS + 1, MOST_LOOPS + 2
    for side, tensor in enumerate((result, first, second)):
        loops[begins, side] = bounds[tensor, 0]
        loops[cursors, side] = bounds[tensor, 1] - 1
        loops[strides, side] = 1
    depth = 0
    while True:
        axis = -1
        for side in range(3):
            if loops[cursors, side] >= loops[begins, side]:
                axis = max(axis, axes[loops[cursors, side]])
        if axis < 0:
            return depth
        for side in range(3):
            loops[depth, side] = 0
            if loops[cursors, side] >= loops[begins, side] and axes[loops[cursors, side]] == axis:
                loops[depth, side] = loops[strides, side]
                loops[strides, side] *= sizes[axis]
                loops[cursors, side] -= 1
        loops[depth, LENGTH] = sizes[axis]
        loops[depth, COUNTER] = 0
        depth += sizes[axis] > 1


@kernel
def turns(loops: Ints, depth: int, kinds: int) -> int:
    """The product of the lengths of the loops of these kinds."""
    product = 1
    for loop in range(depth):
        if kinds >> _kind(loops, loop) & 1:
            product *= loops[loop, LENGTH]
    return product


@kernel
def tabulate(loops: Ints, depth: int, kinds: int, offsets: Ints) -> int:
    """Replace the innermost loops of these kinds by a table of their offsets, and return its length."""
    count = 1
    for side in range(3):
        offsets[side, 0] = 0
    for loop in range(depth):
        if not kinds >> _kind(loops, loop) & 1:
            continue
        length = loops[loop, LENGTH]
        if count > 1 and count * length > TILE:
            break
        for side in range(3):
            for turn in range(1, length):
                shift = np.uint64(turn * loops[loop, side])
                for earlier in range(count):
                    offsets[side, np.uint64(turn * count + earlier)] = (
                        offsets[side, np.uint64(earlier)] + shift
                    )
        count *= length
        loops[loop, LENGTH] = 1
    return count


@kernel
def tabulate_tile(loops: Ints, depth: int, kept: Ints, summed: Ints) -> tuple[int, int]:
    """Tabulate the innermost loops, which touch one stretch of each tensor: the kept ones, and the summed."""
    inner = 0
    size = 1
    while inner < depth and (inner < 2 or size * loops[inner, LENGTH] <= 4 * TILE):
        size *= loops[inner, LENGTH]
        inner += 1
    return tabulate(loops, inner, KEPT, kept), tabulate(loops, inner, SUMMED, summed)


@kernel
def advance(loops: Ints, depth: int, result: int, first: int, second: int) -> tuple[int, int, int]:
    """The three offsets at the next turn of the loops. After the last turn, they are those of the first."""
    for loop in range(depth):
        loops[loop, COUNTER] += 1
        wraps = loops[loop, COUNTER] == loops[loop, LENGTH]
        move = 1 - loops[loop, LENGTH] if wraps else 1
        result += move * loops[loop, RESULT]
        first += move * loops[loop, FIRST]
        second += move * loops[loop, SECOND]
        if not wraps:
            break
        loops[loop, COUNTER] = 0
    return result, first, second


@kernel
def _kind(loops: Ints, loop: int) -> int:
    return int((loops[loop, RESULT] > 0) + 2 * (loops[loop, FIRST] > 0) + 4 * (loops[loop, SECOND] > 0))
