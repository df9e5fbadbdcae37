"""Refitting a classifier on the proxy texts, among the weights that no note can move.

The weights are `P(trust * W0 + V)`: P projects off the notes' subspace, W0 is the original weights, and V
pays a ridge penalty. Each block has one trust for its rare features and one for its common ones, because a
model that leaned on notes has learned them unequally well. Held-out rows choose the penalty.
"""

from dataclasses import dataclass, replace

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.text.features import Sparse, keep_columns
from unswayed.text.linear import LinearClassifier
from unswayed.unlearning.linear.objective import BiasRule, Loss, Problem, log_losses
from unswayed.unlearning.linear.proxy import Proxy
from unswayed.unlearning.linear.subspace import Guard

# Proxy rows that the model was trained on look separable, and would inflate the trust without limit.
_MAX_TRUST = 2.5
_PENALTY_STEP = 3.0
_MOST_PENALTY_STEPS = 4
_FIRST_PENALTY = 0.75  # times the mean squared length of a text's features
_BIAS_WORTH = 0.85  # a bias is kept only if it brings the loss below this share
_CLEAR_ERRORS = 1.5  # standard errors
_NEAR_DUPLICATE = 0.3
_FOLDS = 4
_ENOUGH_HELD_OUT = 800


@dataclass(frozen=True)
class Settings:
    """What the proxy chose. `trust` has two values a block: for its rarest and its commonest features.

    The penalty is infinite where the weights were not fitted again.
    """

    penalty: float
    trust: tuple[float, ...]
    keeps_bias: bool


def refit(
    model: LinearClassifier, guard: Guard, proxy: Proxy, settings: Settings, *, fix_bias: bool
) -> LinearClassifier:
    """Only the features that the proxy or the notes use are optimised, so the rest cost nothing."""
    commonness = _commonness(model, proxy)
    weights = model.weights.copy()
    for span, ends in zip(model.features.spans, np.reshape(settings.trust, (-1, 2)), strict=True):
        weights[span] *= np.interp(commonness[span], [0, 1], ends)[:, None]
    columns = np.union1d(proxy.columns, guard.coordinates)
    weights[columns], bias, _ = Problem(
        Loss(proxy.within(columns), model.link),
        guard.within(columns),
        guard.project_in_place(weights)[columns],
        [],
        model.bias,
        penalty=settings.penalty,
        bias_rule=_bias_rule(settings.keeps_bias, fix_bias),
    ).solve()
    return replace(model, weights=guard.project_in_place(weights), bias=bias)


def _commonness(model: LinearClassifier, proxy: Proxy) -> Floats:
    frequency = np.log1p(np.bincount(proxy.clean.indices, minlength=model.features.size))
    return np.concatenate([frequency[span] / (frequency[span].max() or 1) for span in model.features.spans])


def _bias_rule(keeps_bias: bool, fix_bias: bool) -> BiasRule:
    if fix_bias:
        return "fixed"
    return "fitted" if keeps_bias else "dropped"


def choose_settings(model: LinearClassifier, guard: Guard, proxy: Proxy, *, fix_bias: bool) -> Settings:
    """Cross-validate the penalty and the trusts, and unless it is fixed, whether there is a bias."""
    commonness = _commonness(model, proxy)
    proxy = proxy.take(np.arange(proxy.marked_rows))
    columns = np.union1d(proxy.columns, guard.coordinates)
    proxy = proxy.within(columns)
    guard = guard.within(columns)
    weights = model.weights[columns]
    parts = [
        guard.project_in_place(weights * (share * (span.start <= columns) * (columns < span.stop))[:, None])
        for span in model.features.spans
        for share in (1 - commonness[columns], commonness[columns])
    ]
    start = np.sum(parts, axis=0)
    rows = np.arange(proxy.marked_rows)
    folds = []
    for fold in range(min(_FOLDS, -(-_FOLDS * _ENOUGH_HELD_OUT // len(rows)))):
        seen = proxy.take(rows[rows % _FOLDS != fold])
        held = proxy.take(rows[fold::_FOLDS])
        folds.append((Loss(seen, model.link), held.take(novel_rows(held.clean, seen.clean))))

    def attempt(penalty: float, keeps_bias: bool) -> tuple[Floats, Settings]:
        losses = []
        trusts = []
        rule = _bias_rule(keeps_bias, fix_bias)
        for loss, held in folds:
            problem = Problem(loss, guard, start, parts, model.bias, penalty=penalty, bias_rule=rule)
            fitted, bias, trust = problem.solve()
            both = [log_losses(m @ fitted + bias, held.targets, model.link) for m in (held.clean, held.first)]
            losses.append(np.mean(both, axis=0))
            trusts.append(np.clip(1 + trust, 0, _MAX_TRUST))
        return np.concatenate(losses), Settings(penalty, tuple(np.mean(trusts, axis=0).tolist()), keeps_bias)

    # Normalisation lets a note dilute a text's score but not the bias, so a bias would flip decisions.
    usual = _FIRST_PENALTY * float(proxy.clean.data @ proxy.clean.data) / len(rows) or 1.0
    least, best = attempt(usual, fix_bias or not model.features.normalised)
    for factor in (1 / _PENALTY_STEP, _PENALTY_STEP):
        for _ in range(_MOST_PENALTY_STEPS):
            losses, settings = attempt(best.penalty * factor, best.keeps_bias)
            if not _clearly_positive(least - losses):
                break
            least = losses
            best = settings
        if best.penalty != usual:
            break
    # With few features, or one class far ahead, nothing else can stand in for the bias.
    if not best.keeps_bias and np.abs(model.bias).max() > 0:
        losses, settings = attempt(best.penalty, True)
        if _clearly_positive(_BIAS_WORTH * least - losses):
            return settings
    return best


def _clearly_positive(gains: Floats) -> bool:
    return bool(gains.mean() > _CLEAR_ERRORS * gains.std() / np.sqrt(len(gains)))


def novel_rows(held: Sparse, seen: Sparse) -> Ints:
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
