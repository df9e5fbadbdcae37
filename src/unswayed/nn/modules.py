"""The torch modules. A tensor is computed on as float64 on the CPU, and keeps its device and type."""

import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from unswayed.arrays import Floats
from unswayed.binding.options import Names
from unswayed.errors import DataError, OptionError
from unswayed.files import StrPath
from unswayed.model import Model
from unswayed.names import listing
from unswayed.nn.passes import Backward, Passes
from unswayed.reasoner import Reasoner
from unswayed.reasoner.opening import load, sensor_columns


def _lines(tensor: torch.Tensor) -> Floats:
    rows = tensor.detach().cpu().reshape(-1, tensor.shape[-1])  # some devices have no float64
    if rows.dtype is not torch.float32:  # NumPy lacks bfloat16, and widens float32 while it transposes
        rows = rows.double()
    return np.ascontiguousarray(rows.numpy().T, np.float64)


def _tensor(lines: Floats, like: torch.Tensor) -> torch.Tensor:
    """A contiguous tensor that is no view, so that `view` and in-place operations work on it."""
    tensor = torch.empty(*like.shape[:-1], len(lines), dtype=like.dtype, device="cpu")
    tensor.view(-1, len(lines)).copy_(torch.from_numpy(lines.T))
    return tensor.to(like.device)


def _refuse_tracing() -> None:
    """A tracer cannot see into NumPy, and would record the answer for its example as a constant."""
    is_traced = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    # Older versions of torch lack the next two functions, and `bool()` is False.
    is_exported = getattr(torch.compiler, "is_exporting", bool)()
    proxy_mode = getattr(sys.modules.get("torch.fx.experimental.proxy_tensor"), "get_proxy_mode", bool)
    if is_traced or is_exported or (not torch.compiler.is_compiling() and proxy_mode()):
        raise OptionError(
            "The reasoning layer runs outside torch, so it cannot be traced or exported. Export the network "
            "without it, and give that network's scores to the reasoner."
        )


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: torch.Tensor, run: Callable[[Floats], tuple[Floats, Backward]]
    ) -> torch.Tensor:
        lines = _lines(values)
        # The backward pass reads the lines again, and they may be the caller's memory.
        result, ctx.pull_back = run(lines if lines.flags.owndata else lines.copy())
        return _tensor(result, values)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: torch.Tensor) -> tuple[torch.Tensor, None]:
        slopes = ctx.pull_back(_lines(weights))
        if weights.dtype is not torch.float64:
            largest = torch.finfo(weights.dtype).max
            slopes.clip(-largest, largest, out=slopes)
        return _tensor(slopes, weights), None


def _apply(scores: torch.Tensor, run: Callable[[Floats], tuple[Floats, Backward]]) -> Any:
    return _Pass.apply(scores, run)  # type: ignore[no-untyped-call]


def _check_shape(tensor: torch.Tensor, names: tuple[str, ...], what: str) -> None:
    if tensor.shape[-1:] != (len(names),):
        raise DataError(
            f"The {what} have shape {tuple(tensor.shape)}. The last axis needs these {len(names)} columns, "
            f"in order: {listing(names)}."
        )


class _ReasoningModule(torch.nn.Module):
    def __init__(self, rules: StrPath | Model | Reasoner, inputs: Names, query: Names, logits: bool) -> None:
        super().__init__()
        self.reasoner = load(rules)
        self.inputs, given = sensor_columns(self.reasoner, inputs)
        asked = self.reasoner.resolve(query)
        self.outputs = asked.names
        self._passes = Passes(asked.engine, given, asked.columns, logits, self.reasoner.threads)

    def _through(
        self, scores: torch.Tensor, run: Callable[[Floats], tuple[Floats, Backward]]
    ) -> torch.Tensor:
        _check_shape(scores, self.inputs, "scores")
        scores = scores if scores.is_floating_point() else scores.to(torch.get_default_dtype())
        # The compiler must not follow the pass into NumPy, whose arrays it would replace with tensors.
        apply: Any = torch.compiler.disable(_apply) if torch.compiler.is_compiling() else _apply  # type: ignore[no-untyped-call]
        return apply(scores, run)  # type: ignore[no-any-return]

    def extra_repr(self) -> str:
        return f"inputs={len(self.inputs)}, outputs={len(self.outputs)}, logits={self._passes.logits}"


class ReasoningLayer(_ReasoningModule):
    """Exact marginals, with exact gradients: from shape (..., len(inputs)) to (..., len(outputs)).

    NaN is an empty cell. Scores of 0 and 1 have finite gradients. Where they break a hard rule, the row is
    answered as if they lay 1e-12 inside, so that one saturated row cannot end a training run.

    Args:
        rules: A path, the text of rules, a `Model` or a `Reasoner`. Its trust lines apply.
        inputs: The sensors along the last axis. The default is the reasoner's `sensors`.
        query: The atoms or formulas to return. The default is every atom.
        logits: The inputs are log-odds, or for a variable's states the arguments of a softmax. Prefer this
            to a sigmoid, which saturates.

    Attributes:
        inputs: The names along the last axis of the scores.
        outputs: The names along the last axis of the result.

    Examples:
        >>> layer = ReasoningLayer("dog => animal.")
        >>> layer(torch.tensor([0.9, 0.4])).round(decimals=2)
        tensor([0.7800, 0.8700])
    """

    def __init__(
        self,
        rules: StrPath | Model | Reasoner,
        *,
        inputs: Names = None,
        query: Names = None,
        logits: bool = False,
    ) -> None:
        super().__init__(rules, inputs, query, logits)

    def forward(self, scores: torch.Tensor) -> torch.Tensor:
        """Reason over each row.

        Args:
            scores: Shape (..., len(inputs)), of any type and on any device.

        Returns:
            The marginals, of shape (..., len(outputs)).

        Raises:
            DataError: The shape is wrong, or a score is no probability.
            OptionError: The layer is being traced or exported.
        """
        _refuse_tracing()
        return self._through(scores, self._passes.marginals)


class ReasoningLoss(_ReasoningModule):
    """With targets, -log P(targets) under the rules. With none, the semantic loss: -log P(the rules hold).

    In the semantic loss a broken soft rule costs its weight, and latent atoms add a constant. A probability
    within 1e-12 of 0 or 1 is read as lying that far inside.

    Args:
        rules: A path, the text of rules, a `Model` or a `Reasoner`. Its trust lines apply.
        inputs: The sensors along the last axis. The default is the reasoner's `sensors`.
        query: The atoms or formulas that the targets label. The default is every atom.
        logits: The inputs are log-odds, or for a variable's states the arguments of a softmax. Prefer this
            to a sigmoid, which saturates.
        reduction: How the rows' losses are combined: "mean", "sum" or "none".
    """

    def __init__(
        self,
        rules: StrPath | Model | Reasoner,
        *,
        inputs: Names = None,
        query: Names = None,
        logits: bool = False,
        reduction: Literal["mean", "sum", "none"] = "mean",
    ) -> None:
        if reduction not in ("mean", "sum", "none"):
            raise OptionError(f"The reduction is {reduction!r}, but must be mean, sum or none.")
        super().__init__(rules, inputs, query, logits)
        self.reduction = reduction

    def forward(self, scores: torch.Tensor, targets: torch.Tensor | None = None) -> torch.Tensor:
        """Compute the loss.

        Args:
            scores: Shape (..., len(inputs)).
            targets: Shape (..., len(outputs)), with 0, 1, or NaN for no label. None gives the semantic loss.

        Returns:
            The rows' losses, after the reduction.

        Raises:
            DataError: A shape or a value is wrong, or a row's targets break a hard rule.
            OptionError: The loss is being traced or exported.
        """
        _refuse_tracing()
        if targets is None:
            losses = self._through(scores, self._passes.violation)
        else:
            _check_shape(targets, self.outputs, "targets")
            if targets.shape[:-1] != scores.shape[:-1]:
                raise DataError(
                    f"The scores have shape {tuple(scores.shape)} and the targets {tuple(targets.shape)}. "
                    "Give a row of targets for each row of scores."
                )
            losses = self._through(scores, lambda lines: self._passes.surprise(lines, _lines(targets)))
        losses = losses.squeeze(-1)
        if self.reduction == "none":
            return losses
        return losses.mean() if self.reduction == "mean" else losses.sum()
