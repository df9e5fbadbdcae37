"""A private copy of a transformer, run on texts."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, softmax

from unswayed.arrays import Floats
from unswayed.errors import DataError, ModelError
from unswayed.pretrained import TextPipeline, chooses_one_class, pipeline_options

_TOKENS_AT_ONCE = 2_048
_PROBES = ("1 a", "the 2 of a and to in is it 3 that for")  # of unlike lengths, so that one is padded
_COMPARED = 16
_MOST_MISMATCH = 1e-3
_ROUNDING_STEPS = 16  # how far a model in half precision may stray from its copy in single precision


class Network:
    """It runs in single precision with no dropout, so a clean text and its marked twin differ only by the
    note, and a seed fixes the result."""

    def __init__(self, source: Any) -> None:
        """`source` is a model with its tokenizer, or a pipeline, whose way of tokenising is kept."""
        self._library = TextPipeline(source)
        model, self.tokenizer = self._library.source
        if not chooses_one_class(model):
            raise ModelError(
                "The model does not choose one class for a text. Pass a single-label classifier."
            )
        self.model = copy.deepcopy(model).float().eval()
        self.classes = self._library.labels
        self._pad = getattr(model.config, "pad_token_id", None)
        self._padding_side = self._harmless_padding()

    def copy(self) -> "Network":
        twin = copy.copy(self)
        twin.model = copy.deepcopy(self.model)
        return twin

    def _harmless_padding(self) -> str | None:
        """The side on which padding leaves this model's answers as they are, if there is one."""
        if self._pad is None or self._pad < 0:
            return None
        encoded = self._encode(_PROBES)
        rows = list(range(len(_PROBES)))
        with torch.no_grad():
            alone = torch.cat([self._run(self._tensors(encoded, [row], None)) for row in rows])
            for side in ("right", "left"):
                if torch.allclose(self._run(self._tensors(encoded, rows, side)), alone, 1e-4, 1e-5):
                    return side
        return None

    def check_against_library(self, texts: list[str]) -> None:
        """Refuse unless this copy answers as the user's own model or pipeline does."""
        by_length = sorted((text for text in texts if text.strip()), key=len)
        if not by_length:
            raise DataError("Every text is blank. Give texts like those that the model will see.")
        sample = [by_length[row] for row in np.linspace(0, len(by_length) - 1, _COMPARED, dtype=int)]
        function = pipeline_options(self._library.pipeline).get("function_to_apply")
        theirs = self._library.scores(sample)
        if getattr(function, "value", function) == "none":
            theirs = softmax(theirs, axis=1)
        gap = np.abs(np.exp(self.log_probabilities(sample)) - theirs).max()
        rounding = _ROUNDING_STEPS * torch.finfo(self._library.source.model.dtype).eps
        if not gap <= max(_MOST_MISMATCH, rounding):
            raise ModelError(
                f"The repair would work on a copy whose scores differ from this model's by {gap:.3g}. "
                "Pass a model or a pipeline that only tokenises, runs the network and takes a softmax."
            )

    def round_as_given(self) -> None:
        """Round the weights to the precision in which they are returned, so that those are what is judged."""
        given = self._library.source.model.state_dict()
        weights = self.model.state_dict()
        self.model.load_state_dict({name: weights[name].to(like.dtype) for name, like in given.items()})

    def room_beside(self, notes: Sequence[str]) -> int:
        """How many tokens a text may have, if the model is still to read the whole of any of these notes."""
        limit: int = self._library.tokenizing["max_length"]
        return max(limit - max(self._lengths(notes)), limit // 4)

    def cut(self, texts: Sequence[str], room: int) -> list[str]:
        """The texts, shortened to at most `room` tokens at the end that the tokenizer would drop."""
        keeps_end = self.tokenizer.truncation_side == "left"
        cut = list(texts)
        for row, length in enumerate(self._lengths(texts)):
            while length > room and len(cut[row]) > 1:
                kept = max(1, len(cut[row]) * room // length)
                cut[row] = cut[row][-kept:] if keeps_end else cut[row][:kept]
                length = self._lengths([cut[row]])[0]
        return cut

    def _lengths(self, texts: Sequence[str]) -> list[int]:
        return [len(tokens) for tokens in self.tokenizer(list(texts), verbose=False)["input_ids"]]

    def _encode(self, texts: Sequence[str]) -> Any:
        # Padding to the longest does nothing to a text alone, which is the answer that counts.
        options = self._library.tokenizing
        return self.tokenizer(
            list(texts), **options | ({} if options.get("padding") == "max_length" else {"padding": False})
        )

    def _tensors(self, encoded: Any, rows: list[int], side: str | None) -> dict[str, torch.Tensor]:
        # A text of no tokens becomes one of padding.
        width = max(1, *(len(encoded["input_ids"][row]) for row in rows))
        inputs = {}
        for name, values in encoded.items():
            filler = (self._pad or 0) if name == "input_ids" else 0
            parts = [(values[row], [filler] * (width - len(values[row]))) for row in rows]
            padded = [pad + own if side == "left" else own + pad for own, pad in parts]
            inputs[name] = torch.tensor(padded, device=self.model.device)
        return inputs

    def _batches(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Any]]:
        """Texts of like length run together, which spares the padding."""
        encoded = self._encode(texts)
        lengths = [len(tokens) for tokens in encoded["input_ids"]]
        batches: list[list[int]] = []
        for row in sorted(range(len(texts)), key=lengths.__getitem__, reverse=True):
            if batches and self._joins(lengths[row], lengths[batches[-1][0]], len(batches[-1])):
                batches[-1].append(row)
            else:
                batches.append([row])
        for rows in batches:
            yield rows, self._tensors(encoded, rows, self._padding_side)

    def _joins(self, length: int, width: int, rows: int) -> bool:
        # A decoder with no pad token takes one text at a time.
        if self._pad is None or width * rows >= _TOKENS_AT_ONCE:
            return False
        return 4 * length + 8 >= 3 * width if self._padding_side and length else length == width

    def _run(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        logits: torch.Tensor = self.model(**inputs, return_dict=True).logits
        return logits

    def logits(self, texts: Sequence[str]) -> torch.Tensor:
        return _in_order([(rows, self._run(inputs)) for rows, inputs in self._batches(texts)])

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
        seen = list[tuple[torch.Tensor, torch.Tensor]]()
        parts = []
        hook = self.head.register_forward_hook(lambda _, given, result: seen.append((given[0], result)))
        with hook, torch.no_grad():
            for rows, inputs in self._batches(texts):
                logits = self._run(inputs)
                if not seen:
                    raise _no_head()
                # A decoder scores every position, and then answers with one of them.
                given, result = (part.reshape(len(rows), -1, part.shape[-1]) for part in seen.pop())
                distance, position = (result - logits[:, None]).abs().sum(dim=2).min(dim=1)
                if distance.max() > 0:
                    raise _no_head()
                parts.append((rows, given[torch.arange(len(rows)), position]))
        return np.asarray(_in_order(parts).cpu().double().numpy())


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
