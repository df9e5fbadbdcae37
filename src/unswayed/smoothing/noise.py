"""Noisy copies of each row, from a stream of its own."""

import hashlib
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unswayed.checks import real_number
from unswayed.errors import DataError, OptionError
from unswayed.sensors.sensor import row_count

_VALUES_AT_ONCE = 1 << 24


def check_sigma(sigma: float) -> None:
    if not 0 < real_number(sigma, "sigma") < math.inf:
        raise OptionError(f"Sigma is above 0, but {sigma} was given.")


class Points:
    """A user's inputs as real vectors, and the way back to the kind of batch that the models take."""

    def __init__(self, inputs: Any) -> None:
        self.count = row_count(inputs)
        self._inputs = inputs
        self._frame: Any = None
        self._tensor: Any = None
        torch = sys.modules.get("torch")
        if hasattr(inputs, "columns"):
            self._frame = _open_frame(inputs)
            self._inputs = _frame_values(self._frame)
        elif torch and isinstance(inputs, torch.Tensor):
            self._tensor = inputs
        elif hasattr(inputs, "iloc"):
            self._inputs = inputs.to_list()
        elif hasattr(inputs, "tocsr"):
            self._inputs = inputs.tocsr()
        elif hasattr(inputs, "keys"):
            raise DataError("Noise is added to one array. Join the inputs, and split them in `prepare`.")

    @property
    def layout(self) -> list[str]:
        """What a model can tell from a batch besides its values: the columns' names, or a tensor's type."""
        if self._frame is not None:
            return ["frame", *map(repr, self._frame.columns)]
        return ["array"] if self._tensor is None else ["tensor", str(self._tensor.dtype)]

    def __getitem__(self, row: int) -> NDArray[Any]:
        point = self._inputs[row]
        values = as_array(point.toarray().ravel() if hasattr(point, "toarray") else point)
        is_numeric = values.dtype.kind in "fiub" and values.size > 0
        if not is_numeric or np.ma.is_masked(point) or not np.isfinite(values).all():
            raise DataError(
                f"Input {row + 1} is not an array of finite numbers, so noise cannot be added to it. Fill in "
                "missing values. For texts, smooth their embeddings, or use a grammar of notes."
            )
        return values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)

    def batch(self, values: NDArray[Any]) -> Any:
        """Noisy copies in the container that the inputs came in."""
        if self._tensor is not None:
            torch = sys.modules["torch"]
            # A function written for bfloat16 has weights of that type, and torch does not mix types.
            dtype = torch.bfloat16 if self._tensor.dtype is torch.bfloat16 else None
            return torch.from_numpy(values).to(self._tensor.device, dtype)
        if self._frame is None:
            return values
        if self._frame.implementation.is_pandas():  # its columns may be named by numbers or tuples
            return sys.modules["pandas"].DataFrame(values, columns=self._frame.to_native().columns)
        import narwhals

        backend = self._frame.implementation
        return narwhals.from_numpy(values, self._frame.columns, backend=backend).to_native()


def as_array(values: Any) -> NDArray[Any]:
    """Also from a tensor that is on a device, has gradients, or is of a type that NumPy lacks."""
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype is torch.bfloat16 else values
    return np.asarray(values)


def _open_frame(inputs: Any) -> Any:
    import narwhals

    try:
        return narwhals.from_native(inputs, eager_only=True)
    except (TypeError, ValueError):
        raise DataError(
            f"Noise cannot be added to this {type(inputs).__name__}. Pass a pandas, polars or Arrow table "
            "that is in memory, and whose columns have distinct names."
        ) from None


def _frame_values(frame: Any) -> NDArray[Any]:
    import narwhals

    for name, dtype in frame.schema.items():
        if dtype.is_nested() or dtype.is_temporal() or dtype == narwhals.String:
            raise DataError(f"The column {name!r} holds {dtype}, not numbers. Encode it, or leave it out.")
    values: NDArray[Any] = frame.to_numpy()
    if values.dtype.kind != "O":
        return values
    # Booleans beside numbers, decimals and Arrow-backed columns have no NumPy type in common.
    try:
        return np.column_stack([column.cast(narwhals.Float64).to_numpy() for column in frame.iter_columns()])
    except Exception as cause:  # the dataframe libraries' errors share no base class
        raise DataError(f"Noise is added to numbers, but a column holds something else: {cause}") from None


def _row_key(point: NDArray[Any]) -> bytes:
    layout = f"{point.dtype.str}{point.shape}".encode()
    return hashlib.blake2b(layout + point.tobytes(), digest_size=16).digest()


class Noise:
    """The draws for one row depend on its values and the seed, and never on its place or its neighbours.

    Batches hold copies of one row only. Were rows mixed, a model's rounding could differ with its company.
    """

    def __init__(self, points: Points, row: int, sigma: float, seed: int, batch_size: int) -> None:
        self._points = points
        self._row = row
        self._sigma = sigma
        self._batch_size = batch_size
        self.key = _row_key(points[row])
        streams = np.random.SeedSequence([int.from_bytes(self.key), seed]).spawn(3)
        self._draws, self.rounding, self._probe = (np.random.Generator(np.random.SFC64(s)) for s in streams)

    def batches(self, draws: int) -> Iterator[Any]:
        """The next `draws` counted copies."""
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
