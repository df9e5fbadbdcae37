"""Choosing the features to freeze, so that later training cannot learn the notes again.

If the budget covers the notes' features, they are frozen. If not, the choice is made by rehearsal: relearning
is simulated with each candidate partly free, the harm is differentiated back through the whole run, and
mirror descent moves the freedom to where it costs least.
"""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import brentq
from scipy.special import expit

from unswayed.arrays import Bools, Floats, Ints
from unswayed.text.features import keep_columns
from unswayed.text.linear import LinearClassifier, activate, log_probabilities, through_link
from unswayed.unlearning.linear.proxy import Proxy
from unswayed.unlearning.linear.subspace import Guard

_JOIN_CANDIDATES = 100
_REHEARSED_FEATURES = 8_192
_ROUNDS = 18
_STEPS = 200
_BATCH = 64
# Against training that wins whatever is frozen, all masks look alike. So the rehearsal's learning rate
# falls from this value until it costs about this much accuracy.
_TOP_RATE = 0.05
_ERROR_RESISTED = 0.18


def choose_mask(
    original: LinearClassifier,
    repaired: LinearClassifier,
    guard: Guard,
    proxy: Proxy,
    budget: int,
    rng: np.random.Generator,
) -> Bools:
    # A feature's pull is how strongly it goes with the notes' effect on the original model.
    difference = proxy.first - proxy.second
    pull = np.linalg.norm(difference.T @ (difference @ original.weights), axis=1)
    noted = np.zeros(len(pull), bool)
    noted[guard.coordinates] = noted[guard.pinned] = True
    relevant = np.flatnonzero(noted | (pull > 0))
    ranked = relevant[np.lexsort([-pull[relevant], ~noted[relevant]])]
    frozen = np.zeros(len(pull), bool)
    needed = int(noted.sum())
    if budget >= needed or budget == 0:
        # The next features by pull are those where a note meets a text.
        frozen[ranked[: min(budget, needed + max(needed, 3 * _JOIN_CANDIDATES))]] = True
        return frozen
    settled = max(0, budget - _REHEARSED_FEATURES // 2)
    frozen[ranked[:settled]] = True
    candidates = np.sort(ranked[settled : needed + _JOIN_CANDIDATES][:_REHEARSED_FEATURES])
    rehearsal = _Rehearsal(original, repaired, proxy, candidates, frozen, rng)
    frozen[candidates[_most_harmful(rehearsal, len(candidates), budget - settled)]] = True
    return frozen


def _most_harmful(rehearsal: "_Rehearsal", candidates: int, count: int) -> Ints:
    merit = np.zeros(candidates)
    for _ in range(_ROUNDS):
        shift = brentq(lambda s, merit: expit(s - merit).sum() - (candidates - count), -100, 100, (merit,))
        freedom = expit(shift - merit)
        harm = rehearsal.harm(freedom)
        undecided = freedom * (1 - freedom) + 1e-12
        harm -= np.average(harm, weights=undecided)
        merit += np.clip(harm / (np.sqrt(np.average(harm**2, weights=undecided)) or 1), -2, 2)
    return np.argsort(-merit, kind="stable")[:count]


class _Rehearsal:
    """Distillation toward the original model on half-marked texts, scored under misleading notes.

    Each run draws a new stream and new test texts, so that the mask does not fit the accidents of one.
    """

    def __init__(
        self,
        original: LinearClassifier,
        repaired: LinearClassifier,
        proxy: Proxy,
        candidates: Ints,
        frozen: Bools,
        rng: np.random.Generator,
    ) -> None:
        self._link = original.link
        self._rng = rng
        self._texts = proxy.marked_rows
        variants = sp.vstack([proxy.first, proxy.second, proxy.clean[: self._texts]], "csr")
        self._scores = repaired.score_features(variants)
        teacher = original.score_features(variants)
        self._targets = activate(teacher, self._link)
        truth = proxy.targets[: self._texts]
        self._truth = np.hstack([1 - truth, truth]) if truth.shape[1] == 1 else truth
        chances = np.exp(log_probabilities(teacher, self._link)).reshape(3, self._texts, -1)
        right = (chances * self._truth).sum(axis=2)
        self._misleading = right[:2].argmin(axis=0)
        self._kindest = right.argmax(axis=0)
        self._sway = right.max(axis=0) - right[:2].min(axis=0)

        uses = np.bincount(variants.indices, minlength=len(frozen)) * ~frozen
        common = np.argsort(-uses, kind="stable")[:_REHEARSED_FEATURES]
        columns = np.union1d(candidates, common[uses[common] > 0])
        self._candidates = np.searchsorted(columns, candidates)
        # The bias is a constant feature, made small so that it stays stable without Adam's momentum.
        self._variants = sp.hstack([keep_columns(variants, columns), np.full((len(teacher), 1), 0.3)], "csr")

        # The root mean square of a batch's gradient, which is what Adam divides by.
        stream = self._variants[self._texts :]
        rows = 2 * self._texts
        residual = (activate(self._scores, self._link) - self._targets)[self._texts :]
        size = np.sqrt((stream.T @ residual / rows) ** 2 + stream.power(2).T @ residual**2 / (rows * _BATCH))
        typical = np.median(size[self._candidates]) or 1.0
        self._rate = _TOP_RATE
        self._rates = 1 / np.maximum(size, 1e-3 * typical)

    def harm(self, freedom: Floats) -> Floats:
        """The derivative of the final error with respect to each candidate's share of its learning rate."""
        test, train = np.split(self._rng.permutation(self._texts), [self._texts // 4])
        train = train + self._texts * self._rng.choice([0, 1, 2, 2], len(train))
        batches = [
            (batch := self._variants[rows], batch.T, self._scores[rows], self._targets[rows])
            for rows in np.array_split(train, max(1, len(train) // _BATCH))
        ]
        rates = self._rate * self._rates * len(batches) / len(train)
        rates[self._candidates] *= freedom[:, None]
        change = np.zeros_like(rates)
        tape = []
        for step in range(_STEPS):
            batch, transposed, scores, targets = batches[step % len(batches)]
            outputs = activate(scores + batch @ change, self._link)
            gradient = transposed @ (outputs - targets)
            change -= rates * gradient
            tape.append((batch, transposed, outputs, gradient[self._candidates]))

        adjoint = self._error_slope(test, change)
        harm = np.zeros((len(freedom), change.shape[1]))
        for batch, transposed, outputs, gradient in reversed(tape):
            harm -= adjoint[self._candidates] * gradient
            adjoint -= transposed @ through_link(outputs, batch @ (rates * adjoint), self._link)
        return np.asarray(np.nan_to_num((harm * self._rates[self._candidates]).sum(axis=1)))

    def _error_slope(self, texts: Ints, change: Floats) -> Floats:
        """The error is the chance of a wrong answer under the more misleading of a text's two notes.

        Its size also sets the next run's learning rate.
        """
        rows = texts + self._texts * self._misleading[texts]
        truth = self._truth[texts]
        marked = self._variants[rows]
        chances = np.exp(log_probabilities(self._scores[rows] + marked @ change, self._link))
        slopes = -through_link(chances, truth, "softmax")[:, -change.shape[1] :]
        before = np.exp(log_probabilities(self._scores[rows], self._link))
        lost = float(((before - chances) * truth).sum(axis=1).mean())
        self._rate = min(_TOP_RATE, self._rate * min(max(_ERROR_RESISTED / max(lost, 1e-3), 0.7), 1.4))
        # Less its kindest variant, a text's own features cancel, and with them most of the noise.
        kind = self._variants[texts + self._texts * self._kindest[texts]]
        overlap = np.ravel(marked.multiply(kind).sum(axis=1) / np.maximum(kind.power(2).sum(axis=1), 1e-12))
        dilution = np.where(self._kindest[texts] == 2, overlap, 1.0)[:, None]
        slopes *= self._sway[texts, None]
        return np.asarray(marked.T @ slopes - kind.T @ (dilution * slopes))
