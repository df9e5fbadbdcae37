"""Noisy copies of each row, from a stream of its own."""

import hashlib
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unswayed.errors import DataError, OptionError
from unswayed.sensors.sensor import row_count

_VALUES_AT_ONCE = 1 << 24


def check_sigma(sigma: float) -> None:
    if not 0 < sigma < math.inf:
        raise OptionError(f"Sigma is above 0, but {sigma} was given.")


class Points:
    """A user's inputs as real vectors, and the way back to the kind of batch that the models take."""

    def __init__(self, inputs: Any) -> None:
        self.count, self._inputs, self._frame, self._device = row_count(inputs), inputs, None, None
        if hasattr(inputs, "columns"):
            import narwhals

            self._frame = narwhals.from_native(inputs, eager_only=True)
            self._inputs = self._frame.to_numpy()
        elif (torch := sys.modules.get("torch")) and isinstance(inputs, torch.Tensor):
            self._inputs, self._device = inputs.detach(), inputs.device
        elif hasattr(inputs, "iloc"):
            self._inputs = inputs.to_list()
        elif hasattr(inputs, "tocsr"):
            self._inputs = inputs.tocsr()
        elif hasattr(inputs, "keys"):
            raise DataError("Noise is added to one array. Join the inputs, and split them in `prepare`.")

    def __getitem__(self, row: int) -> NDArray[Any]:
        point = self._inputs[row] if self._device is None else self._inputs[row].cpu()
        values = np.asarray(point.toarray().ravel() if hasattr(point, "toarray") else point)
        if values.dtype.kind not in "fiub" or not values.size or not np.isfinite(values).all():
            raise DataError(
                f"Input {row + 1} is not an array of finite numbers, so noise cannot be added to it. Fill in "
                "missing values. For texts, smooth their embeddings, or use a grammar of notes."
            )
        return values.astype(np.result_type(values.dtype, np.float32))

    def batch(self, values: NDArray[Any]) -> Any:
        if self._frame is not None:
            import narwhals

            backend = self._frame.implementation
            return narwhals.from_numpy(values, self._frame.columns, backend=backend).to_native()
        return values if self._device is None else sys.modules["torch"].from_numpy(values).to(self._device)


def digest(point: NDArray[Any]) -> bytes:
    layout = f"{point.dtype.str}{point.shape}".encode()
    return hashlib.blake2b(layout + point.tobytes(), digest_size=16).digest()


class Noise:
    """The draws for one row depend on its values and the seed, and never on its place or its neighbours.

    Batches hold copies of one row only. Were rows mixed, a model's rounding could differ with its company.
    """

    def __init__(self, points: Points, row: int, sigma: float, seed: int, batch_size: int) -> None:
        self._points, self._row, self._sigma, self._batch_size = points, row, sigma, batch_size
        self.key = digest(points[row])
        streams = np.random.SeedSequence([int.from_bytes(self.key), seed]).spawn(3)
        self._draws, self.rounding, self._probe = (np.random.Generator(np.random.SFC64(s)) for s in streams)

    def batches(self, draws: int) -> Iterator[Any]:
        point = self._points[self._row]
        size = max(1, min(self._batch_size, _VALUES_AT_ONCE // point.size))
        for start in range(0, draws, size):
            yield self._copies(point, min(size, draws - start), self._draws)

    def probe(self, draws: int) -> Any:
        """A batch from outside the counted draws."""
        return self._copies(self._points[self._row], draws, self._probe)

    def _copies(self, point: NDArray[Any], count: int, generator: np.random.Generator) -> Any:
        copies = generator.standard_normal((count, *point.shape), point.dtype)
        copies *= self._sigma
        copies += point
        return self._points.batch(copies)
