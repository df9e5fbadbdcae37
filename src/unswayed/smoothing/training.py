"""Training on noisy inputs, without which a smoothed model has small radii."""

import copy
import math
import sys
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from unswayed.errors import DataError, OptionError, TooLargeError
from unswayed.smoothing.noise import Points, as_array, check_sigma

_Model = TypeVar("_Model")
_MOST_NOISY_VALUES = 1 << 30


def train_with_noise(
    model: _Model,
    inputs: Any,
    labels: Any,
    *,
    sigma: float,
    passes: int = 30,
    batch_size: int = 128,
    learning_rate: float = 0.003,
    seed: int = 0,
) -> _Model:
    """A trained copy of the model, which saw each row `passes` times, with fresh Gaussian noise each time.

    Args:
        model: A scikit-learn classifier, which is cloned and fitted on all the noisy copies at once. Or a
            torch module that gives logits, which goes on from its weights with Adam and a cosine schedule.
        inputs: The clean rows, in any form that `Smoothed` takes.
        labels: A label for each row. For torch these are class numbers, or 0 and 1 for each sigmoid output.
        sigma: The standard deviation of the noise. Use the one that you will certify with.
        passes: How many noisy copies of each row the model sees.
        batch_size: The rows in a step, for torch.
        learning_rate: The first step size, for torch.
        seed: The seed of the noise and of torch's dropout.

    Returns:
        A new model of the same kind. The one passed in is unchanged.

    Raises:
        OptionError: An option is out of range, or the model is of another kind.
        DataError: The inputs are not finite numbers, or the labels do not match them.
        TooLargeError: The noisy copies for scikit-learn would hold over 2^30 values.
    """
    check_sigma(sigma)
    if min(passes, batch_size) < 1:
        raise OptionError(f"passes and batch_size must be at least 1, but are {passes} and {batch_size}.")
    points = Points(inputs)
    generator = np.random.default_rng(seed)
    truth = as_array(labels)
    if not points.count or truth.shape[:1] != (points.count,):
        raise DataError(f"Labels of shape {truth.shape} do not match {points.count:,} rows of inputs.")
    clean = np.stack([points[row] for row in range(points.count)])
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        trained = copy.deepcopy(model)
        with torch.random.fork_rng():  # dropout draws from torch's global generator
            torch.manual_seed(seed)
            _descend(trained, clean, truth, sigma, passes, batch_size, learning_rate, generator)
        return trained
    if not hasattr(model, "get_params"):
        raise OptionError(
            f"Cannot train a {type(model).__name__}. Pass a scikit-learn or a torch classifier."
        )
    if passes * clean.size > _MOST_NOISY_VALUES:
        raise TooLargeError(f"{passes} noisy copies would hold over 2^30 values. Use fewer passes, or torch.")
    from sklearn.base import clone

    noisy = _noisy(np.concatenate([clean] * passes), sigma, generator)
    fitted: _Model = clone(model).fit(points.batch(noisy), np.concatenate([truth] * passes))
    return fitted


def _noisy(clean: NDArray[Any], sigma: float, generator: np.random.Generator) -> NDArray[Any]:
    return np.asarray(clean + float(sigma) * generator.standard_normal(clean.shape, clean.dtype))


def _descend(
    module: Any,
    clean: NDArray[Any],
    truth: NDArray[Any],
    sigma: float,
    passes: int,
    batch_size: int,
    learning_rate: float,
    generator: np.random.Generator,
) -> None:
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

    like = next(module.parameters())
    batches = math.ceil(len(clean) / batch_size)
    with torch.no_grad():
        outputs = module.eval()(torch.from_numpy(clean[:1]).to(like)).numel()
    sigmoid = truth.size == len(truth) * outputs
    if not (sigmoid or truth.ndim == 1) or not np.isin(truth, np.arange(2 if sigmoid else outputs)).all():
        raise DataError(
            f"The module has {outputs} outputs. Label each row with a class from 0 to {outputs - 1}, or with "
            "0 or 1 for each output."
        )
    targets = torch.tensor(truth).to(like.device, like.dtype if sigmoid else torch.long)
    optimiser = torch.optim.Adam(module.train().parameters(), learning_rate)
    cooling = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, passes * batches)
    for _ in range(passes):
        for rows in np.array_split(generator.permutation(len(clean)), batches):
            logits = module(torch.from_numpy(_noisy(clean[rows], sigma, generator)).to(like))
            target = targets[rows]
            if sigmoid:
                loss = binary_cross_entropy_with_logits(logits.reshape(target.shape), target)
            else:
                loss = cross_entropy(logits, target)
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            cooling.step()
    module.eval()
