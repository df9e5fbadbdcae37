"""Refitting a classifier on clean proxy texts, among the weights that no note can move.

The weights are `P(sum_b trust_b * W0_b + V)`: P projects off the notes' subspace, W0_b is block b of the
original weights, and V pays a ridge penalty. Held-out rows choose the penalty.
"""

from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.text.features import Sparse, keep_columns, used_columns
from unswayed.text.linear import LinearClassifier, Link, activate, log_probabilities
from unswayed.unlearning.subspace import Guard

_SELECTION_ROWS = 5_000
_TRUST_SPREAD = 0.5  # The prior's standard deviation around full trust in the original weights.
# Proxy rows that the model was trained on look separable, and would inflate the trust without limit.
_MAX_TRUST = 2.0
_PENALTY_STEP = 2.5
_NEAR_DUPLICATE = 0.5


@dataclass(frozen=True)
class Settings:
    """What the held-out rows chose."""

    penalty: float
    trust: tuple[float, ...]
    keeps_bias: bool


class _Problem:
    """Summed log-loss + |theta|^2 / 2. Theta holds V, the trusts and the bias, each scaled by its prior."""

    def __init__(
        self,
        matrix: Sparse,
        targets: Floats,
        link: Link,
        guard: Guard,
        blocks: list[Floats],
        settings: Settings,
        bias: Floats,
        trust_spread: float,
    ) -> None:
        self.matrix, self.targets, self.link, self.guard = matrix, targets, link, guard
        self.blocks, self.settings, self.trust_spread = blocks, settings, trust_spread
        self.transposed = matrix.T
        self.bias = bias * settings.keeps_bias
        self.block_scores = np.stack([matrix @ block for block in blocks], axis=-1)
        self.offset = self.block_scores @ settings.trust + self.bias
        self.shape = blocks[0].shape
        self.size = blocks[0].size + len(blocks) + len(bias)

    def unpack(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        change, trust, bias = np.split(theta, [self.blocks[0].size, -len(self.bias)])
        return (
            change.reshape(self.shape) / np.sqrt(self.settings.penalty),
            trust * self.trust_spread,
            bias * self.settings.keeps_bias,
        )

    def forward(self, theta: Floats) -> Floats:
        change, trust, bias = self.unpack(theta)
        return np.asarray(self.matrix @ change + self.block_scores @ trust + bias)

    def backward(self, residual: Floats) -> Floats:
        """Projecting every gradient keeps every iterate in the guarded subspace."""
        change = self.transposed @ (residual / np.sqrt(self.settings.penalty))
        trust = self.trust_spread * np.tensordot(residual, self.block_scores)
        bias = residual.sum(axis=0) * self.settings.keeps_bias
        return np.concatenate([self.guard.project_in_place(change).ravel(), trust, bias])

    def solve(self) -> tuple[Floats, Floats, Floats]:
        """Truncated Newton. Returns the weights, the bias and the trusts."""
        theta, scores = np.zeros(self.size), self.offset
        value = _loss(scores, self.targets, self.link)
        for _ in range(50):
            outputs = activate(scores, self.link)
            gradient = self.backward(outputs - self.targets) + theta
            step = self._newton_step(gradient, outputs)
            moved, promised = self.forward(step), -float(gradient @ step)
            for length in 0.5 ** np.arange(40):
                trial = theta + length * step
                reached = _loss(scores + length * moved, self.targets, self.link) + float(trial @ trial) / 2
                if reached <= value - 1e-4 * length * promised:
                    break
            theta, scores, value = trial, scores + length * moved, reached
            if promised <= 1e-4 * value:
                break
        weights, trust, bias = self.unpack(theta)
        trust = trust + self.settings.trust
        for share, block in zip(trust, self.blocks, strict=True):
            weights += share * block
        return weights, bias + self.bias, trust

    def _newton_step(self, gradient: Floats, outputs: Floats) -> Floats:
        step, remainder, direction = np.zeros(self.size), -gradient, -gradient
        initial = current = float(gradient @ gradient)
        for _ in range(100):
            if current <= 0.01 * initial:
                break
            moved = outputs * self.forward(direction)
            moved -= outputs * (moved.sum(axis=1, keepdims=True) if self.link == "softmax" else moved)
            curved = self.backward(moved)
            curved += direction
            length = current / float(direction @ curved)
            step += length * direction
            remainder -= length * curved
            previous, current = current, float(remainder @ remainder)
            direction *= current / previous
            direction += remainder
        return step


def _loss(scores: Floats, targets: Floats, link: Link) -> float:
    if link == "softmax":
        return -float((targets * log_probabilities(scores, link)).sum())
    return float((np.logaddexp(0, scores) - targets * scores).sum())


def _guarded_blocks(model: LinearClassifier, guard: Guard, columns: Ints) -> list[Floats]:
    inside = guard.within(columns)
    return [
        inside.project_in_place(model.weights[columns] * ((s.start <= columns) & (columns < s.stop))[:, None])
        for s in model.features.spans
    ]


def _novel_rows(held: Sparse, seen: Sparse) -> Ints:
    """Held-out rows without a near-duplicate among those fitted, which phrase corpora are full of."""
    from sklearn.preprocessing import normalize

    # Common features say little about duplication and would make the product dense.
    frequency = np.bincount(seen.indices, minlength=seen.shape[1])
    rare = np.flatnonzero(frequency <= max(20, np.median(frequency[seen.indices]) / 2 if seen.nnz else 0))
    if not len(rare):
        return np.arange(held.shape[0])
    held, seen = (normalize(keep_columns(matrix, rare)) for matrix in (held, seen))
    novel = np.flatnonzero((held @ seen.T).max(axis=1).toarray().ravel() < _NEAR_DUPLICATE)
    return novel if len(novel) >= 0.1 * held.shape[0] else np.arange(held.shape[0])


def choose_settings(
    model: LinearClassifier, guard: Guard, clean: Sparse, targets: Floats, rng: np.random.Generator
) -> Settings:
    rows = rng.permutation(clean.shape[0])[:_SELECTION_ROWS]
    held, seen = np.split(rows, [len(rows) // 4])
    columns = np.union1d(used_columns(clean[rows]), guard.coordinates)
    held_matrix, matrix = (keep_columns(clean[part], columns) for part in (held, seen))
    novel = _novel_rows(held_matrix, matrix)
    held, held_matrix = held[novel], held_matrix[novel]
    blocks, inside = _guarded_blocks(model, guard, columns), guard.within(columns)

    def attempt(settings: Settings) -> tuple[float, Settings]:
        start = replace(settings, trust=(1.0,) * len(blocks))
        problem = _Problem(
            matrix, targets[seen], model.link, inside, blocks, start, model.bias, _TRUST_SPREAD
        )
        weights, bias, trust = problem.solve()
        loss = _loss(held_matrix @ weights + bias, targets[held], model.link) / len(held)
        return loss, replace(settings, trust=tuple(np.clip(trust, 0, _MAX_TRUST).tolist()))

    # Normalisation lets a note dilute a text's score but not the bias, so a bias would flip decisions.
    usual = 0.75 * float(matrix.data @ matrix.data) / len(seen) or 1.0
    least, best = attempt(Settings(usual, (), not model.features.normalised))
    for factor in (_PENALTY_STEP, 1 / _PENALTY_STEP):
        start = best
        for _ in range(4):
            loss, settings = attempt(replace(best, penalty=best.penalty * factor))
            if loss > 0.997 * least:
                break
            least, best = loss, settings
        if best is not start:
            break
    if not best.keeps_bias:
        loss, settings = attempt(replace(best, keeps_bias=True))
        if loss < least - max(0.15 * least, 0.03):
            return settings
    return best


def refit(
    model: LinearClassifier, guard: Guard, clean: Sparse, targets: Floats, settings: Settings
) -> LinearClassifier:
    """Only the features that the proxy or the notes use are optimised, so the rest cost nothing."""
    columns = np.union1d(used_columns(clean), guard.coordinates)
    weights = model.weights.copy()
    for span, trust in zip(model.features.spans, settings.trust, strict=True):
        weights[span] *= trust
    start = guard.project_in_place(weights)[columns]
    problem = _Problem(
        keep_columns(clean, columns), targets, model.link, guard.within(columns), [start],
        replace(settings, trust=(1.0,)), model.bias, 0.0,
    )  # fmt: skip
    weights[columns], bias, _ = problem.solve()
    return replace(model, weights=guard.project_in_place(weights), bias=bias)
