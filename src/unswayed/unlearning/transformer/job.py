"""A transformer's way through `unswayed.unlearn`."""

import copy
from collections.abc import Iterable
from typing import Any

from unswayed.arrays import Ints
from unswayed.pretrained import Pretrained, as_pretrained, is_pipeline
from unswayed.text.grammar import Grammar
from unswayed.unlearning.relearning import Attack, as_attacks
from unswayed.unlearning.repair import seeded
from unswayed.unlearning.results import Audit
from unswayed.unlearning.transformer.auditing import Trial, check_attacks
from unswayed.unlearning.transformer.network import Network
from unswayed.unlearning.transformer.repair import repair
from unswayed.unlearning.transformer.settings import Tuned, Tuning

_ATTACKS = ("adam2e-05/mixed",)


class TransformerJob:
    MOST_HELD_OUT = 300  # each is run three times at every checkpoint of an audit

    def __init__(self, model: Any, tuning: Tuning, attacks: Iterable[Attack | str] | None) -> None:
        self._attacks = as_attacks(_ATTACKS if attacks is None else attacks)
        check_attacks(self._attacks)
        self._given = model
        self._source = as_pretrained(model)
        self._tuning = tuning
        self.original = Network(model if is_pipeline(model) else self._source)

    def run(
        self, texts: list[str], truth: Ints | None, grammar: Grammar, test_texts: list[str],
        test_truth: Ints | None, seed: int,
    ) -> tuple[Any, None, None, Audit | None, Audit | None, Tuned]:  # fmt: skip
        """The fields of the result."""
        self.original.check_against_library(texts)
        network, tuned = repair(self.original, texts, truth, grammar, self._tuning, seeded(seed, 0))
        before = after = None
        if test_texts:
            trial = Trial(self.original, grammar, test_texts, test_truth, train_texts=texts, seed=seed)
            before, after = trial.run(self.original), trial.run(network, attacks=self._attacks)
        return self._as_given(network), None, None, before, after, tuned

    def _as_given(self, network: Network) -> Any:
        """The new weights in a copy of what came in, with its precision and its mode."""
        model = copy.deepcopy(self._source.model)
        model.load_state_dict(network.model.state_dict())
        if self._given is self._source.model:
            return model
        if is_pipeline(self._given):
            pipeline = copy.copy(self._given)
            pipeline.model = model
            return pipeline
        return Pretrained(model, self._source.tokenizer)
