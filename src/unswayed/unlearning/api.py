"""`unswayed.unlearn`: repair a model, and audit it before and after on rows that the repair never saw."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from unswayed.arrays import Bools, Ints
from unswayed.display import Displayed
from unswayed.errors import OptionError
from unswayed.extras import require
from unswayed.pretrained import is_pretrained
from unswayed.text.fidelity import check_copy
from unswayed.text.linear import LinearClassifier, as_texts
from unswayed.text.spec import Notes, as_grammar
from unswayed.unlearning.auditing import Trial, label_indices, linear_view
from unswayed.unlearning.careful import careful_repair
from unswayed.unlearning.fit import Settings
from unswayed.unlearning.package import Package
from unswayed.unlearning.relearning import Attack, as_attacks
from unswayed.unlearning.repair import FREEZE_SHARE, MIN_TEXTS, repair, seeded
from unswayed.unlearning.results import Audit, relearning_table, score_table
from unswayed.unlearning.subspace import Guard
from unswayed.unlearning.transformer.settings import Tuned, Tuning

HOLDOUT = 0.15

_MOST_HELD_OUT = 2_000
METHODS = {
    "unchanged": "The model is unchanged: the notes hardly move it, or no repair was worth its cost.",
    "projected": "The notes' direction was taken out of the weights, and nothing was refitted.",
    "zeroed": "The notes' features were set to zero, and nothing was refitted.",
    "refitted": "The notes were silenced, and the other weights were refitted on the texts.",
    "fine-tuned": "The model was fine-tuned.",
}
_ATTACKS = ("sgd1/mixed", "adam0.01/mixed")


@dataclass(frozen=True, eq=False)
class Unlearned(Displayed):
    """`model` is a new model of the kind passed in. Later training should skip the `frozen` features, or
    pass each update through `guard.project`. The audits are None if no rows were held out.
    A transformer has no mask and no guard. `method` names the repair that was returned: `unchanged`,
    `projected`, `zeroed`, `refitted` or, for a transformer, `fine-tuned`."""

    model: Any
    frozen: Bools | None = field(repr=False)
    guard: Guard | None = field(repr=False)
    before: Audit | None = field(repr=False)
    after: Audit | None = field(repr=False)
    settings: Settings | Tuned
    method: str = "fine-tuned"

    def __str__(self) -> str:
        if self.before is None or self.after is None:
            return f"{METHODS[self.method]} No texts were held out, so there is no audit."
        scores = score_table([("before", self.before), ("after", self.after)])
        return f"{METHODS[self.method]}\n\n{scores}\n\n{relearning_table(self.after)}"


def unlearn(
    model: Any,
    texts: Iterable[str],
    labels: Iterable[object] | None = None,
    *,
    notes: Notes,
    freeze: float = FREEZE_SHARE,
    holdout: float = HOLDOUT,
    validation: tuple[Iterable[str], Iterable[object] | None] | None = None,
    attacks: Iterable[Attack | str] | None = None,
    scale_weights: float = 1.0,
    tuning: Tuning | None = None,
    seed: int = 0,
) -> Unlearned:
    """Remove what `notes` do to a text classifier. The model passed in is untouched.

    `model` is a fitted scikit-learn pipeline that ends in a linear classifier, a `LinearClassifier` or a
    contest `Package`. `texts` need not be its training data. Without `labels`, its own answers on the clean
    texts are the targets. `notes` is a list of strings, a `Grammar`, a specification or a file's path.

    `freeze` is the most features that the mask may hold, as a number or a share. The audits run on
    `validation`, a pair of texts and labels, or else on a `holdout` share of the texts, at most 2,000.
    `scale_weights` is for contest entries: it raises the metric and ruins the probabilities.

    `model` may also be a Hugging Face sequence classifier: a name, a folder, a pipeline or a pair of model
    and tokenizer. `tuning` then bounds the fine-tuning, and the audit is evidence and no certificate.
    """
    grammar, texts, transformer = as_grammar(notes), as_texts(texts), None
    if is_pretrained(model):
        if (freeze, scale_weights) != (FREEZE_SHARE, 1):
            raise OptionError("Freezing and scaling weights are for linear models. Leave them out.")
        require("torch", extra="transformers")
        from unswayed.unlearning.transformer.job import TransformerJob

        transformer = TransformerJob(model, tuning or Tuning(), attacks)
    elif tuning is not None:
        raise OptionError("Fine-tuning is for transformers. Leave its options out.")
    labelled = transformer.original if transformer else linear_view(model)
    truth = label_indices(labelled, labels, len(texts))
    if not 0 <= holdout < 1:
        raise OptionError(f"Cannot hold out {holdout} of the texts. Give a share from 0 to below 1.")
    if validation is None:
        most = transformer.MOST_HELD_OUT if transformer else _MOST_HELD_OUT
        held = _hold_out(texts, truth, holdout, most, seeded(seed, 4))
        test_texts, texts = ([texts[row] for row in np.flatnonzero(part)] for part in (held, ~held))
        test_truth, truth = (None, None) if truth is None else (truth[held], truth[~held])
    else:
        test_texts = as_texts(validation[0])
        test_truth = label_indices(labelled, validation[1], len(test_texts))

    if transformer:
        return Unlearned(*transformer.run(texts, truth, grammar, test_texts, test_truth, seed))

    original = cast(LinearClassifier, labelled)
    attacks = as_attacks(_ATTACKS if attacks is None else attacks)
    check_copy(model, original, texts + test_texts, grammar)
    if isinstance(model, Package):
        done = repair(original, texts, truth, grammar, freeze=freeze, scale_weights=scale_weights, seed=seed)
        repaired: Any = replace(model, model=done.model, frozen=done.frozen)
    else:
        repaired, done = careful_repair(
            model, texts, truth, grammar, freeze=freeze, scale_weights=scale_weights, seed=seed
        )
        # The audit is of these weights, so the model that is returned must answer as they do.
        check_copy(repaired, done.model, texts + test_texts, grammar)
    before = after = None
    if test_texts:
        trial = Trial(original, grammar, test_texts, test_truth, train_texts=texts, seed=seed)
        before, after = (
            trial.run(original, attacks=()),
            trial.run(done.model, attacks=attacks, frozen=done.frozen),
        )
    return Unlearned(repaired, done.frozen, done.guard, before, after, done.settings, done.method)


def _hold_out(
    texts: list[str], truth: Ints | None, share: float, most: int, rng: np.random.Generator
) -> Bools:
    """Copies of a text stay together, and the fit keeps a text of every class."""
    first_row: dict[str, int] = {}
    groups = np.array([first_row.setdefault(text, row) for row, text in enumerate(texts)], np.intp)
    needed = groups[:0] if truth is None else groups[np.unique(truth, return_index=True)[1]]
    order = rng.permutation(np.setdiff1d(groups, needed))
    room = min(round(share * len(texts)), most, len(texts) - MIN_TEXTS)
    return np.isin(groups, order[np.cumsum(np.bincount(groups)[order]) <= room])
