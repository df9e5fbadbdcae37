"""A circuit flattened to sums of terms, and its derivatives written as more of the same."""

from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.engine.circuit import LEAF, ONE, PRODUCT, RECIPROCAL, SUM, ZERO, Circuit
from unswayed.jit import kernel

# These stand in place of a second operand.
LINEAR = -1
INVERSE = -2
# Derivatives of log Z are carried times this. One that is large enough to make an underflow matter then
# overflows, which shows in the result; the absolute error that can go unnoticed is below 2^-500.
_LOG_ALARM = 512 * np.log(2)
_STORED = 3  # a use that rules out folding the node into its consumers


@dataclass(frozen=True, eq=False)
class Terms:
    """`value[target] += c * value[first] * value[second]`, in order, with each target's terms together.

    The term is `c * value[first]` when `second` is LINEAR, and `c / value[first]` when it is INVERSE.
    """

    target: Ints
    first: Ints
    second: Ints
    log_constant: Floats

    def __getitem__(self, rows: np.ndarray) -> "Terms":
        return Terms(self.target[rows], self.first[rows], self.second[rows], self.log_constant[rows])

    @staticmethod
    def of(
        target: Ints | int, first: Ints, second: Ints | int, log_constant: Floats | float = 0.0
    ) -> "Terms":
        """Terms from arrays or single numbers, which are broadcast together."""
        *indices, logs = np.broadcast_arrays(target, first, second, log_constant)
        targets, firsts, seconds = (part.astype(np.int32) for part in indices)
        return Terms(targets, firsts, seconds, logs.astype(np.float64))

    @staticmethod
    def joined(*parts: "Terms") -> "Terms":
        """The terms of all the parts, in order."""
        columns = [(part.target, part.first, part.second, part.log_constant) for part in parts]
        return Terms(*map(np.concatenate, zip(*columns, strict=True)))


def flatten(circuit: Circuit, roots: Ints) -> tuple[Terms, np.ndarray]:
    """The terms of the nodes that the roots need, and which nodes the roots' derivatives reach."""
    nodes = len(circuit.kind)
    uses = np.zeros(nodes, np.int32)
    uses[roots] = _STORED
    reached = uses > 0
    terms = Terms.of(0, np.zeros(2 * nodes, np.int32), 0)
    folding = np.arange(nodes, dtype=np.int32), np.zeros(nodes)  # made here, since that is slow to compile
    count = _fuse(
        circuit, uses, reached, folding, (terms.target, terms.first, terms.second), terms.log_constant
    )
    reached[ONE] = False  # a constant needs no derivative
    return terms[terms.target[:count].argsort(kind="stable")], reached


def adjoints(forward: Terms, roots: Ints, reached: np.ndarray) -> Terms:
    """Reverse-mode differentiation of log Z. The derivative in node n is value `len(reached) + n`."""
    offset = len(reached)
    used = forward[reached[forward.target]]
    products = used[used.second >= 0]
    terms = Terms.joined(
        Terms.of(roots, roots, INVERSE, _LOG_ALARM),
        Terms.of(used.first, used.target + offset, used.second, used.log_constant),
        Terms.of(products.second, products.target + offset, products.first, products.log_constant),
    )
    terms = terms[reached[terms.target]]
    # A derivative is taken as soon as that of the node's first consumer is known, which frees slots early.
    first_consumer = np.full(offset, offset)
    inner = terms.second != INVERSE
    np.minimum.at(first_consumer, terms.target[inner], terms.first[inner] - offset)
    terms = terms[np.argsort(terms.target - first_consumer[terms.target] * offset, kind="stable")]
    return Terms.of(terms.target + offset, terms.first, terms.second, terms.log_constant)


def with_tangents(terms: Terms, tangent_of: Ints) -> Terms:
    """Forward-mode differentiation. Values whose tangent is ZERO, as all inverses must be, are held still."""
    rows = np.flatnonzero(tangent_of[terms.target] != ZERO)
    pairs = rows[terms.second[rows] >= 0]
    each = terms[rows]
    both = terms[pairs]
    joined = Terms.joined(
        terms,
        Terms.of(tangent_of[each.target], tangent_of[each.first], each.second, each.log_constant),
        Terms.of(tangent_of[both.target], both.first, tangent_of[both.second], both.log_constant),
    )
    # Each value's tangent is computed right after the value, while its operands are still alive.
    step = 2 * np.cumsum(np.diff(terms.target, prepend=-1) != 0)
    return joined[np.concatenate([step, step[rows] + 1, step[pairs] + 1]).argsort(kind="stable")]


@kernel
def _fuse(
    circuit: Circuit,
    uses: Ints,
    reached: np.ndarray,
    folding: tuple[Ints, Floats],
    code: tuple[Ints, Ints, Ints],
    logs: Floats,
) -> int:
    """Fold into a sum the sums and products that little else uses: a store costs more than a term."""
    kind, left, right, log_ratio = circuit[:4]
    target, first, second = code
    owner, log_share = folding  # the stored sum that a node is folded into, and its weight there
    for node in range(len(kind) - 1, -1, -1):
        if uses[node] and kind[node] != LEAF:
            reached[node] &= kind[node] != RECIPROCAL
            for child in (left[node], right[node]):
                uses[child] += 1 if kind[node] == SUM else _STORED
                reached[child] |= reached[node]
    count = 0
    for node in range(len(kind) - 1, -1, -1):
        if uses[node] and kind[node] == SUM:
            for child, log_weight in ((left[node], -log_ratio[node]), (right[node], log_ratio[node])):
                log_weight = min(log_weight, 0.0) + log_share[node]
                if kind[child] == SUM and uses[child] == 1:
                    owner[child] = owner[node]
                    log_share[child] = log_weight
                    continue
                folded = kind[child] == PRODUCT and uses[child] < _STORED
                target[count] = owner[node]
                first[count] = left[child] if folded else child
                second[count] = right[child] if folded else LINEAR
                logs[count] = log_weight
                count += 1
        elif kind[node] != LEAF and uses[node] >= _STORED:
            target[count] = node
            first[count] = left[node]
            second[count] = right[node] if kind[node] == PRODUCT else INVERSE
            count += 1
    return count
