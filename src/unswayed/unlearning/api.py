"""`unswayed.unlearn`: repair a model, and audit it before and after on rows that the repair never saw."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unswayed.arrays import Bools, Ints
from unswayed.errors import OptionError
from unswayed.text.linear import LinearClassifier, as_texts
from unswayed.text.pipelines import with_weights
from unswayed.text.spec import Notes, as_grammar
from unswayed.unlearning.auditing import Trial, label_indices, linear_view
from unswayed.unlearning.fit import Settings
from unswayed.unlearning.package import Package
from unswayed.unlearning.relearning import Attack, as_attacks
from unswayed.unlearning.repair import FREEZE_SHARE, MIN_TEXTS, repair, seeded
from unswayed.unlearning.results import Audit
from unswayed.unlearning.subspace import Guard

HOLDOUT = 0.15

_MOST_HELD_OUT = 2_000
_ATTACKS = ("sgd1/mixed", "adam0.01/mixed")


@dataclass(frozen=True, eq=False)
class Unlearned:
    """`model` is a new model of the kind passed in. Later training should skip the `frozen` features or,
    better, pass each update through `guard.project`. The audits are None if no rows were held out."""

    model: Any
    frozen: Bools
    guard: Guard
    before: Audit | None
    after: Audit | None
    settings: Settings


def unlearn(
    model: Any,
    texts: Iterable[str],
    labels: Iterable[object] | None = None,
    *,
    notes: Notes,
    freeze: float = FREEZE_SHARE,
    holdout: float = HOLDOUT,
    validation: tuple[Iterable[str], Iterable[object] | None] | None = None,
    attacks: Iterable[Attack | str] = _ATTACKS,
    scale_weights: float = 1.0,
    seed: int = 0,
) -> Unlearned:
    """Remove what `notes` do to a text classifier. The model passed in is untouched.

    `model` is a fitted scikit-learn pipeline that ends in a linear classifier, a `LinearClassifier` or a
    contest `Package`. `texts` need not be its training data. Without `labels`, its own answers on the clean
    texts are the targets. `notes` is a list of strings, a `Grammar`, a specification or a file's path.

    `freeze` is the most features that the mask may hold, as a number or a share. The audits run on
    `validation`, a pair of texts and labels, or else on a `holdout` share of the texts, at most 2,000.
    `scale_weights` is for contest entries: it raises the metric and ruins the probabilities.
    """
    original, grammar, texts = linear_view(model), as_grammar(notes), as_texts(texts)
    truth, attacks = label_indices(original, labels, len(texts)), as_attacks(attacks)
    if not 0 <= holdout < 1:
        raise OptionError(f"Cannot hold out {holdout} of the texts. Give a share from 0 to below 1.")
    if validation is None:
        held = _hold_out(texts, truth, holdout, seeded(seed, 4))
        test_texts, texts = ([texts[row] for row in np.flatnonzero(part)] for part in (held, ~held))
        test_truth, truth = (None, None) if truth is None else (truth[held], truth[~held])
    else:
        test_texts = as_texts(validation[0])
        test_truth = label_indices(original, validation[1], len(test_texts))

    done = repair(original, texts, truth, grammar, freeze=freeze, scale_weights=scale_weights, seed=seed)
    before = after = None
    if test_texts:
        trial = Trial(original, grammar, test_texts, test_truth, train_texts=texts, seed=seed)
        before, after = (
            trial.run(original, attacks=()),
            trial.run(done.model, attacks=attacks, frozen=done.frozen),
        )
    if isinstance(model, Package):
        repaired: Any = replace(model, model=done.model, frozen=done.frozen)
    else:
        repaired = done.model if isinstance(model, LinearClassifier) else with_weights(model, done.model)
    return Unlearned(repaired, done.frozen, done.guard, before, after, done.settings)


def _hold_out(texts: list[str], truth: Ints | None, share: float, rng: np.random.Generator) -> Bools:
    """Copies of a text stay together, and the fit keeps a text of every class."""
    first_row: dict[str, int] = {}
    groups = np.array([first_row.setdefault(text, row) for row, text in enumerate(texts)], np.intp)
    needed = groups[:0] if truth is None else groups[np.unique(truth, return_index=True)[1]]
    order = rng.permutation(np.setdiff1d(groups, needed))
    room = min(round(share * len(texts)), _MOST_HELD_OUT, len(texts) - MIN_TEXTS)
    return np.isin(groups, order[np.cumsum(np.bincount(groups)[order]) <= room])
