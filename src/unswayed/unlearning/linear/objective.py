"""The convex problem that a repair solves, and a truncated Newton method for it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import scipy.sparse as sp

from unswayed.arrays import Floats
from unswayed.text.linear import Link, activate, log_probabilities, through_link
from unswayed.unlearning.linear.proxy import Proxy
from unswayed.unlearning.linear.subspace import Guard

BiasRule = Literal["fixed", "fitted", "dropped"]

# What a squared difference in score between two notes on one text costs, beside that text's log-loss.
_STEADINESS = 0.2
_TRUST_SPREAD = 0.7


def log_losses(scores: Floats, targets: Floats, link: Link) -> Floats:
    if link == "softmax":
        return np.asarray(-(targets * log_probabilities(scores, link)).sum(axis=1))
    return np.asarray((np.logaddexp(0, scores) - targets * scores).sum(axis=1))


class Loss:
    """Log-loss, averaged over each text and its two marked copies, plus those copies' disagreement."""

    def __init__(self, proxy: Proxy, link: Link) -> None:
        self.link = link
        self.matrix = sp.vstack([proxy.clean, proxy.first, proxy.second], "csr")
        clean = len(proxy.targets)
        marked = proxy.marked_rows
        self._targets = np.vstack([proxy.targets, proxy.targets[:marked], proxy.targets[:marked]])
        self._shares = np.repeat([1 / 3, 1.0, 1 / 3], [marked, clean - marked, 2 * marked])[:, None]
        self._first = slice(clean, clean + marked)
        self._second = slice(clean + marked, None)

    def _disagreement(self, scores: Floats) -> Floats:
        gaps: Floats = scores[self._first] - scores[self._second]
        return gaps - gaps.mean(axis=1, keepdims=True) if self.link == "softmax" else gaps

    def _with_disagreement(self, slopes: Floats, scores: Floats) -> Floats:
        slopes = self._shares * slopes
        gaps = _STEADINESS * self._disagreement(scores)
        slopes[self._first] += gaps
        slopes[self._second] -= gaps
        return np.asarray(slopes)

    def value(self, scores: Floats) -> float:
        losses = self._shares[:, 0] @ log_losses(scores, self._targets, self.link)
        return float(losses + _STEADINESS / 2 * (self._disagreement(scores) ** 2).sum())

    def slope(self, scores: Floats, outputs: Floats) -> Floats:
        return self._with_disagreement(outputs - self._targets, scores)

    def curve(self, outputs: Floats, move: Floats) -> Floats:
        """The Hessian times a move in the scores."""
        return self._with_disagreement(through_link(outputs, move, self.link), move)


class Problem:
    """Minimise the loss of `start + V + sum(trust * part)` and a bias, plus a Gaussian prior on all three.

    `start` and the parts must lie in the guarded subspace, and V is kept there. Where the bias is
    dropped, the classes share one, which cannot change a decision.
    """

    def __init__(
        self,
        loss: Loss,
        guard: Guard,
        start: Floats,
        parts: Sequence[Floats],
        bias: Floats,
        *,
        penalty: float,
        bias_rule: BiasRule,
    ) -> None:
        self._loss = loss
        self._guard = guard
        self._start = start
        self._parts = parts
        self._bias_rule = bias_rule
        self._spread = penalty**-0.5
        self._bias = bias if bias_rule == "fixed" else self._allowed(bias)
        self._transposed = loss.matrix.T
        shape = (len(parts), loss.matrix.shape[0], len(bias))
        self._part_scores = _TRUST_SPREAD * np.reshape([loss.matrix @ part for part in parts], shape)
        self._size = start.size + len(parts) + len(bias)

    def _allowed(self, bias: Floats) -> Floats:
        """The part of a change in the bias that the rule permits."""
        if self._bias_rule == "fitted":
            return bias
        shared = self._bias_rule == "dropped" and len(bias) > 1
        return np.full_like(bias, bias.mean() if shared else 0.0)

    def _unpack(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        change, trust, bias = np.split(theta, [self._start.size, -len(self._bias)])
        return change.reshape(self._start.shape), trust, self._allowed(bias)

    def _forward(self, theta: Floats) -> Floats:
        change, trust, bias = self._unpack(theta)
        return np.asarray(
            self._loss.matrix @ change * self._spread + np.tensordot(trust, self._part_scores, 1) + bias
        )

    def _backward(self, slopes: Floats) -> Floats:
        change = self._guard.project_in_place(self._transposed @ (slopes * self._spread))
        trust = np.tensordot(self._part_scores, slopes)
        return np.concatenate([change.ravel(), trust, self._allowed(slopes.sum(axis=0))])

    def solve(self) -> tuple[Floats, Floats, Floats]:
        """Returns the weights, the bias and the trusts."""
        theta = np.zeros(self._size)
        scores = self._loss.matrix @ self._start + self._bias
        value = self._loss.value(scores)
        for _ in range(50):
            outputs = activate(scores, self._loss.link)
            gradient = self._backward(self._loss.slope(scores, outputs)) + theta
            step = self._newton_step(gradient, outputs)
            move = self._forward(step)
            promised = -float(gradient @ step)
            for length in 0.5 ** np.arange(40):
                trial = theta + length * step
                reached = self._loss.value(scores + length * move) + float(trial @ trial) / 2
                if reached <= value - 1e-4 * length * promised:
                    break
            theta = trial
            scores = scores + length * move
            value = reached
            if promised <= 2e-3 * value:
                break
        change, trust, bias = self._unpack(theta)
        trust = trust * _TRUST_SPREAD
        weights = self._start + change * self._spread
        for share, part in zip(trust, self._parts, strict=True):
            weights += share * part
        return weights, self._bias + bias, trust

    def _newton_step(self, gradient: Floats, outputs: Floats) -> Floats:
        """Conjugate gradients, until the residual has shrunk tenfold."""
        step = np.zeros(self._size)
        residual = -gradient
        direction = -gradient
        initial = current = float(gradient @ gradient)
        for _ in range(100):
            if current <= 0.01 * initial:
                break
            curved = self._backward(self._loss.curve(outputs, self._forward(direction)))
            curved += direction
            length = current / float(direction @ curved)
            step += length * direction
            residual -= length * curved
            previous = current
            current = float(residual @ residual)
            direction *= current / previous
            direction += residual
        return step
