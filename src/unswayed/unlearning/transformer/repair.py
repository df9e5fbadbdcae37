"""Repairing a transformer: its head in closed form and, where that is not enough, by fine-tuning."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import torch
from scipy.special import log_softmax, softmax

from unswayed.arrays import Floats, Ints
from unswayed.errors import DataError
from unswayed.text.grammar import Grammar
from unswayed.unlearning.repair import MIN_TEXTS
from unswayed.unlearning.transformer.network import Network, descend
from unswayed.unlearning.transformer.settings import Progress, Tuned, Tuning

_CHECK_TEXTS = 200
_HEAD_PAIRS = 1_000
_CHECK_EVERY = 25
_LABEL_SHARE = 0.25  # of a target. The rest is the model's own answer, which holds what it knew.
_PENALTIES = (0.0, *np.logspace(-2, 4, 13))

_log = logging.getLogger("unswayed")


@dataclass(frozen=True, eq=False)
class _Check:
    """Texts kept out of the fit, by which repairs are compared."""

    clean: list[str]
    marked: list[str]
    targets: Floats
    original: Floats

    def progress(self, clean: Floats, marked: Floats) -> Progress:
        sway = np.abs(np.exp(clean) - np.exp(marked)).sum(axis=1).mean() / 2
        return Progress(float(sway), float((self.targets * (self.original - clean)).sum(axis=1).mean()))


def repair(
    original: Network, texts: list[str], truth: Ints | None, grammar: Grammar, tuning: Tuning,
    rng: np.random.Generator,
) -> tuple[Network, Tuned]:  # fmt: skip
    """`truth` holds indices into the classes. Without it the model's own answers are the targets."""
    if len(texts) < MIN_TEXTS:
        raise DataError(f"There are {len(texts)} texts. Give at least {MIN_TEXTS}, and hundreds if you can.")
    rows = rng.permutation(len(texts))[: _CHECK_TEXTS + max(_HEAD_PAIRS, tuning.steps * tuning.pairs)]
    texts, kept = grammar.strip(texts[row] for row in rows), min(_CHECK_TEXTS, len(rows) // 4)
    network = original.copy()
    weights = _head_weights(network.head)
    clean = _with_constant(network.features(texts), weights)
    marked_texts = grammar.mark(texts[: kept + _HEAD_PAIRS], rng)
    marked = _with_constant(network.features(marked_texts), weights)
    targets = softmax(clean @ weights, axis=1)
    if truth is not None:
        targets += _LABEL_SHARE * (np.eye(len(network.classes))[truth[rows]] - targets)
    check = _Check(
        texts[:kept], marked_texts[:kept], targets[:kept], log_softmax(clean[:kept] @ weights, axis=1)
    )

    def judged(head: Floats) -> tuple[Progress, Floats]:
        return check.progress(*(log_softmax(part[:kept] @ head, axis=1) for part in (clean, marked))), head

    heads = _steadied_heads(weights, clean[kept:], marked[kept:] - clean[kept : len(marked)])
    reached, head = min(map(judged, heads), key=lambda pair: pair[0].fault)
    if reached.fault > tuning.tolerance and tuning.steps:
        _log.info("With the head repaired, a note still moves scores by %.3f. Fine-tuning.", reached.sway)
        steps, tuned = _fine_tune(network, texts[kept:], targets[kept:], grammar, check, tuning, rng)
        if tuned.fault < reached.fault:
            return network, Tuned("fine-tuning", steps, reached, tuned, tuned.fault <= tuning.tolerance)
        network = original.copy()
    _set_head(network.head, head)
    return network, Tuned("head", 0, reached, reached, reached.fault <= tuning.tolerance)


def _head_weights(head: torch.nn.Linear) -> Floats:
    """A column for each class. The bias, where there is one, is the last row."""
    parts = [part.detach().cpu().double().numpy().T for part in head.parameters()]
    return np.vstack(parts)


def _set_head(head: torch.nn.Linear, weights: Floats) -> None:
    with torch.no_grad():
        for part, values in zip(head.parameters(), np.split(weights, [head.in_features]), strict=False):
            part.copy_(torch.from_numpy(values.T).reshape(part.shape))


def _with_constant(features: Floats, weights: Floats) -> Floats:
    return np.hstack([features, np.ones((len(features), len(weights) - features.shape[1]))])


def _steadied_heads(weights: Floats, clean: Floats, moves: Floats) -> Iterator[Floats]:
    """For each penalty, the W that minimises mean |clean (W - W0)|^2 + penalty * mean |moves W|^2.

    One generalised eigendecomposition solves them all: each direction shrinks by how far notes move it.
    """
    spread = clean.T @ clean / len(clean)
    spread += 1e-4 * (np.trace(spread) / len(spread) or 1.0) * np.eye(len(spread))
    sway, directions = scipy.linalg.eigh(moves.T @ moves / len(moves), spread)
    coordinates = directions.T @ spread @ weights
    for penalty in _PENALTIES:
        yield directions @ (coordinates / (1 + penalty * np.maximum(sway, 0))[:, None])


def _fine_tune(
    network: Network, texts: list[str], targets: Floats, grammar: Grammar, check: _Check, tuning: Tuning,
    rng: np.random.Generator,
) -> tuple[int, Progress]:  # fmt: skip
    """Teach a text and its marked twin the same answer. Each update draws new notes."""
    weights = list(network.model.requires_grad_(True).parameters())
    optimiser = torch.optim.Adam(weights, fused=True)
    epochs = -(-tuning.steps * tuning.pairs // len(texts))
    order = np.concatenate([rng.permutation(len(texts)) for _ in range(epochs)])
    step = 0
    while True:
        rows = order[step * tuning.pairs : (step + 1) * tuning.pairs]
        pace = min((step + 1) / min(10, tuning.steps), 1 - step / tuning.steps)
        optimiser.param_groups[0]["lr"] = tuning.learning_rate * pace
        batch = [texts[row] for row in rows]
        with torch.enable_grad():
            both = network.logits(batch + grammar.mark(batch, rng)).log_softmax(dim=1)
            clean, marked = both.chunk(2)
            fit = -(torch.from_numpy(targets[rows]).to(both) * (clean + marked)).sum(dim=1).mean() / 2
            divergence = ((clean.exp() - marked.exp()) * (clean - marked)).sum(dim=1).mean() / 2
            descend(fit + divergence, optimiser, weights)
        step += 1
        if step % _CHECK_EVERY == 0 or step == tuning.steps:
            reached = check.progress(*map(network.log_probabilities, (check.clean, check.marked)))
            _log.info("Step %d of %d: a note moves scores by %.3f.", step, tuning.steps, reached.sway)
            if reached.fault <= tuning.tolerance or step == tuning.steps:
                return step, reached
