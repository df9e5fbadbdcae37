"""ONNX files, run by ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unswayed.errors import DataError, ModelError
from unswayed.extras import require
from unswayed.names import listing
from unswayed.sensors.adapters.base import (
    Adapter,
    as_array,
    column_names,
    fixed_batches,
    require_columns,
)
from unswayed.sensors.onnx_files import onnx_digest

_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}  # the others are spelt alike


class OnnxAdapter(Adapter):
    """The scores are the graph's one output that holds floats."""

    def __init__(self, path: Path) -> None:
        runtime = require("onnxruntime", extra="onnx")
        if not path.is_file():
            raise ModelError(f"{path}: no such file. Check the path.")
        try:
            session = runtime.InferenceSession(path, providers=runtime.get_available_providers())
        except Exception as cause:  # the runtime's errors share no base class
            raise ModelError(f"{path} is not an ONNX model that can be run: {cause}") from None
        super().__init__(session)
        outputs = session.get_outputs()
        scores = [output for output in outputs if "float" in output.type or "double" in output.type]
        tensors = [given for given in session.get_inputs() if given.type.startswith("tensor(")]
        if len(scores) != 1 or not tensors or len(tensors) < len(session.get_inputs()):
            raise ModelError(
                f"{path} has {len(tensors)} tensor inputs and {len(scores)} outputs of floats, and a sensor "
                "needs one such output. Pass a function that runs the session and returns the scores."
            )
        self._path = path.resolve()
        self.digest = onnx_digest(path)
        self._output = scores[0].name
        # A classifier's graph gives a map from class to probability, or the chosen class beside the scores.
        chosen = [output.shape for output in outputs if "label" in output.name and output is not scores[0]]
        if chosen:
            self.exclusive = all(shape[1:] in ([], [1]) for shape in chosen)
        else:
            self.exclusive = "map(" in scores[0].type

    def __reduce__(self) -> tuple[type["OnnxAdapter"], tuple[Path]]:
        return OnnxAdapter, (self._path,)

    def forward(self, inputs: Any) -> Any:
        feed = self._feed(inputs)
        rows = len(next(iter(feed.values())))
        size = next(iter(self.model.get_inputs()[0].shape), None)
        if not isinstance(size, int) or size < 1:
            return self._run(feed)
        # Exporters fix the batch size unless told otherwise.
        parts = [
            self._run({name: values[batch] for name, values in feed.items()})
            for batch in fixed_batches(rows, size)
        ]
        whole = (
            [row for part in parts for row in part] if isinstance(parts[0], list) else np.concatenate(parts)
        )
        return whole[:rows]

    def _feed(self, inputs: Any) -> dict[str, NDArray[Any]]:
        wanted = self.model.get_inputs()
        names = [given.name for given in wanted]
        present = column_names(inputs)
        if len(wanted) == 1 and names[0] not in (present or ()):
            return {names[0]: self._converted(inputs, wanted[0])}
        if present is None:
            raise DataError(
                f"{self._path} has the inputs {listing(names)}. Pass a dataframe or a dict of them."
            )
        require_columns(inputs, names)
        return {given.name: self._converted(inputs[given.name], given) for given in wanted}

    def _converted(self, inputs: Any, wanted: Any) -> NDArray[Any]:
        kind = wanted.type.removeprefix("tensor(").removesuffix(")")
        values = np.asarray(inputs, object) if kind == "string" else as_array(inputs)
        refusal = DataError(f"{self._path} takes {kind} as {wanted.name!r}, which cannot hold these inputs.")
        try:
            with np.errstate(invalid="ignore"):
                converted = values.astype(_NUMPY_NAMES.get(kind, kind), copy=False)
        except (TypeError, ValueError, OverflowError):
            raise refusal from None
        if converted.dtype.kind in "iub" and not np.array_equal(converted, values):
            raise refusal
        if kind == "string" and not all(isinstance(value, str) for value in converted.flat):
            raise refusal
        if converted.ndim == 1 and len(wanted.shape) == 2:
            return converted[:, None]
        return converted[:, 0] if len(wanted.shape) == 1 and converted.shape[1:] == (1,) else converted

    def _run(self, feed: dict[str, NDArray[Any]]) -> Any:
        try:
            return self.model.run([self._output], feed)[0]
        except Exception as cause:  # the runtime's errors share no base class
            raise DataError(f"{self._path} does not run on these inputs: {cause}") from None
