"""A private copy of a transformer, run on texts."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax

from unswayed.arrays import Floats, Ints
from unswayed.errors import ModelError
from unswayed.pretrained import Pretrained
from unswayed.text.linear import class_indices

_TOKENS_AT_ONCE = 2_048


class Network:
    """It runs in single precision with no dropout, so a clean text and its marked twin differ only by the
    note, and a seed fixes the result."""

    def __init__(self, source: Pretrained) -> None:
        config = source.model.config
        if config.num_labels < 2 or config.problem_type in ("regression", "multi_label_classification"):
            raise ModelError(
                "The model does not choose one class for a text. Pass a single-label classifier."
            )
        if source.tokenizer.pad_token_id is None:
            raise ModelError("The tokenizer has no pad token. Set the one that the model was trained with.")
        self.model, self.tokenizer = copy.deepcopy(source.model).float().eval(), source.tokenizer
        self.classes = class_names(source.model)
        # Some families spend two of their positions on an offset.
        positions = (getattr(config, "max_position_embeddings", None) or 1 << 20) - 2
        stated = self.tokenizer.model_max_length
        self._longest = stated if stated <= positions + 2 else positions

    def copy(self) -> "Network":
        return Network(Pretrained(self.model, self.tokenizer))

    def class_indices(self, labels: Sequence[object]) -> Ints:
        return label_positions(self.classes, labels)

    def _batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Any]]:
        """Texts of like length run together, which spares the padding."""
        encoded = self.tokenizer(list(texts), truncation=True, max_length=self._longest)
        lengths = [len(tokens) for tokens in encoded["input_ids"]]
        batches: list[list[int]] = []
        for row in sorted(range(len(texts)), key=lengths.__getitem__, reverse=True):
            width = lengths[batches[-1][0]] if batches else _TOKENS_AT_ONCE
            if not batches or width * len(batches[-1]) >= _TOKENS_AT_ONCE or 4 * lengths[row] + 8 < 3 * width:
                batches.append([])
            batches[-1].append(row)
        for rows in batches:
            width, inputs = max(lengths[rows[0]], 1), {}
            for name, values in encoded.items():
                filler = self.tokenizer.pad_token_id if name == "input_ids" else 0
                parts = [(values[row], [filler] * (width - lengths[row])) for row in rows]
                left = self.tokenizer.padding_side == "left"
                padded = [pad + own if left else own + pad for own, pad in parts]
                inputs[name] = torch.tensor(padded, device=self.model.device)
            yield rows, inputs

    def logits(self, texts: Sequence[str]) -> torch.Tensor:
        parts = [
            (rows, self.model(**inputs, return_dict=True).logits) for rows, inputs in self._batches(texts)
        ]
        return _in_order(parts)

    def log_probabilities(self, texts: Sequence[str]) -> Floats:
        with torch.no_grad():
            logits = self.logits(texts).cpu().double().numpy()
        if not np.isfinite(logits).all():
            raise ModelError("The model's scores are not finite. If it was being trained, lower the rate.")
        return np.asarray(log_softmax(logits, axis=1))

    @property
    def head(self) -> torch.nn.Linear:
        layers = [part for part in self.model.modules() if isinstance(part, torch.nn.Linear)]
        if not layers or layers[-1].out_features != len(self.classes):
            raise _no_head()
        return layers[-1]

    def features(self, texts: Sequence[str]) -> Floats:
        """What the head reads for each text."""
        seen, parts = list[tuple[torch.Tensor, torch.Tensor]](), []
        hook = self.head.register_forward_hook(lambda _, given, result: seen.append((given[0], result)))
        with hook, torch.no_grad():
            for rows, inputs in self._batches(texts):
                logits = self.model(**inputs, return_dict=True).logits
                if not seen:
                    raise _no_head()
                # A decoder scores every position, and then answers with one of them.
                given, result = (part.reshape(len(rows), -1, part.shape[-1]) for part in seen.pop())
                distance, position = (result - logits[:, None]).abs().sum(dim=2).min(dim=1)
                if distance.max() > 0:
                    raise _no_head()
                parts.append((rows, given[torch.arange(len(rows)), position]))
        return np.asarray(_in_order(parts).cpu().double().numpy())


def class_names(model: Any) -> tuple[str, ...]:
    return tuple(model.config.id2label[index] for index in range(model.config.num_labels))


def label_positions(classes: Sequence[str], labels: Sequence[object]) -> Ints:
    """Labels are the names in the model's configuration or, as data sets have them, their numbers."""
    numbers = all(
        str(label).strip().removesuffix(".0").isdigit() or isinstance(label, bool | np.bool_)
        for label in labels
    )
    named_by_number = all(str(name).isdigit() for name in classes)
    return class_indices(range(len(classes)) if numbers and not named_by_number else classes, labels)


def _no_head() -> ModelError:
    return ModelError(
        "The model's scores do not come from one last linear layer. Pass a sequence classifier."
    )


def _in_order(parts: list[tuple[list[int], torch.Tensor]]) -> torch.Tensor:
    order = np.argsort([row for rows, _ in parts for row in rows])
    return torch.cat([values for _, values in parts])[torch.from_numpy(order)]


def descend(loss: torch.Tensor, optimiser: torch.optim.Optimizer, weights: Iterable[torch.Tensor]) -> None:
    torch.autograd.backward(loss)
    torch.nn.utils.clip_grad_norm_(weights, 1.0)
    optimiser.step()
    optimiser.zero_grad()
