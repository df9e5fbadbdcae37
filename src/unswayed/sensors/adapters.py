"""One forward pass of each kind of model. A library is imported only if a user brings it."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unswayed.errors import ModelError, OptionError
from unswayed.extras import require
from unswayed.pretrained import load_pretrained

Activation = Literal["none", "sigmoid", "softmax"]
_ONNX_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}
_CHANGING_MODE = threading.RLock()


class Outputs(NamedTuple):
    values: NDArray[Any]  # (rows, outputs)
    labels: tuple[str, ...] | None


class Adapter:
    """Any callable, and what is known of a model before it runs."""

    labels: tuple[str, ...] | None = None
    activation: Activation = "none"
    batch_size = 1024
    exclusive = False  # whether the outputs are the classes of one choice

    def __init__(self, model: Callable[[Any], Any]) -> None:
        self.model: Any = model

    def forward(self, inputs: Any) -> Any:
        return self.model(inputs)

    def __call__(self, inputs: Any) -> Outputs:
        result = self.forward(inputs)
        if isinstance(result, Mapping) and "logits" in result:
            result = result["logits"]
        if isinstance(result, list) and result and isinstance(result[0], Mapping):
            result = {label: [row[label] for row in result] for label in result[0]}
        if isinstance(result, Mapping) or hasattr(result, "columns"):
            names = list(result if isinstance(result, Mapping) else result.columns)
            return Outputs(np.column_stack([_array(result[name]) for name in names]), tuple(map(str, names)))
        values = _array(result)
        return Outputs(values[:, None] if values.ndim == 1 else values, self.labels)


def _array(result: Any) -> NDArray[Any]:
    if (torch := sys.modules.get("torch")) and isinstance(result, torch.Tensor):
        result = result.detach().cpu()
        result = result.float() if result.dtype is torch.bfloat16 else result
    return np.asarray(result)


class ScikitLearnAdapter(Adapter):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if not hasattr(model, "classes_"):
            raise ModelError(f"The {type(model).__name__} is not a fitted classifier. Call its fit first.")
        if not hasattr(model, "predict_proba"):
            raise ModelError(
                f"The {type(model).__name__} gives no probabilities. Wrap it in CalibratedClassifierCV, or "
                'pass its decision_function with activation="sigmoid" or "softmax".'
            )
        last = model
        while hasattr(last, "steps") or hasattr(last, "best_estimator_"):
            last = last.steps[-1][1] if hasattr(last, "steps") else last.best_estimator_
        self.exclusive = not (
            isinstance(model.classes_, list)
            or getattr(last, "multilabel_", False)
            or (getattr(last, "out_activation_", "") == "logistic" and last.n_outputs_ > 1)
        )
        if self.exclusive:
            self.labels = tuple(map(str, model.classes_))

    def forward(self, inputs: Any) -> Any:
        result = self.model.predict_proba(inputs)
        if not isinstance(result, list):
            return result
        if not all(set(classes) <= {0, 1} for classes in self.model.classes_):
            raise ModelError("A classifier with several targets needs labels of 0 and 1 for each of them.")
        parts = zip(result, self.model.classes_, strict=True)
        return np.column_stack([part @ (classes == 1) for part, classes in parts])


class LinearTextAdapter(Adapter):
    exclusive = True

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.labels = tuple(map(str, model.classes))

    def forward(self, inputs: Any) -> Any:
        return self.model.predict_proba(list(inputs))


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Run a torch module in eval mode without gradients, and hand it back in the mode it came in."""
    with sys.modules["torch"].inference_mode():
        with _CHANGING_MODE:
            if training := [part for part in module.modules() if part.training]:
                module.eval()
                try:
                    yield
                finally:
                    for part in training:
                        part.training = True
                return
        yield


class TorchAdapter(Adapter):
    def forward(self, inputs: Any) -> Any:
        torch = sys.modules["torch"]
        if isinstance(inputs, torch.Tensor):
            tensor = inputs
        else:
            tensor = torch.from_numpy(np.require(inputs, requirements=["C", "W"]))
        if (like := next(self.model.parameters(), next(self.model.buffers(), None))) is not None:
            convert = tensor.is_floating_point() and like.is_floating_point()
            tensor = tensor.to(like.device, like.dtype if convert else tensor.dtype)
        with evaluating(self.model):
            return self.model(tensor)


class HuggingFaceAdapter(TorchAdapter):
    """Texts go through the tokenizer. With none, the inputs are the model's tensors, such as pixel values."""

    batch_size = 32

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model)
        self.tokenizer, config = tokenizer, model.config
        self.labels = tuple(str(config.id2label[index]) for index in range(config.num_labels))
        self.exclusive = config.num_labels > 1 and config.problem_type != "multi_label_classification"
        self.activation = "softmax" if self.exclusive else "sigmoid"

    def forward(self, inputs: Any) -> Any:
        if not isinstance(next(iter(inputs)), str):
            return super().forward(inputs)
        if self.tokenizer is None:
            raise OptionError("This model was given texts, but no tokenizer. Pass (model, tokenizer).")
        positions = getattr(self.model.config, "max_position_embeddings", None) or 1 << 20
        longest = min(self.tokenizer.model_max_length, positions)
        tokens = self.tokenizer(
            list(inputs), padding=True, truncation=True, max_length=longest, return_tensors="pt"
        )
        with evaluating(self.model):
            return self.model(**tokens.to(self.model.device), return_dict=True)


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
        inputs = session.get_inputs()
        outputs = [out.name for out in session.get_outputs() if "float" in out.type or "double" in out.type]
        if len(inputs) != 1 or len(outputs) != 1:
            raise ModelError(
                f"{path} has {len(inputs)} inputs and {len(outputs)} outputs of floats, and a sensor needs "
                "one of each. Pass a function that runs the session and returns the scores."
            )
        self._path, self._input, self._output = path.resolve(), inputs[0], outputs[0]

    def __reduce__(self) -> tuple[type["OnnxAdapter"], tuple[Path]]:
        return OnnxAdapter, (self._path,)

    def forward(self, inputs: Any) -> Any:
        batch = np.asarray(inputs, _ONNX_TYPES.get(self._input.type))
        one_at_a_time = self._input.shape[:1] == [1]  # exporters fix the batch size unless told otherwise
        parts = [
            self.model.run([self._output], {self._input.name: part})[0]
            for part in (batch[:, None] if one_at_a_time else [batch])
        ]
        return (
            [row for part in parts for row in part] if isinstance(parts[0], list) else np.concatenate(parts)
        )


def adapt(model: Any) -> Adapter:
    if isinstance(model, str | os.PathLike):
        path = Path(model)
        return (
            OnnxAdapter(path)
            if path.suffix.lower() == ".onnx"
            else HuggingFaceAdapter(*load_pretrained(model))
        )
    if isinstance(model, tuple) and len(model) == 2 and hasattr(model[0], "config"):
        return HuggingFaceAdapter(*model)
    if hasattr(model, "task") and hasattr(getattr(model, "model", None), "config"):
        return HuggingFaceAdapter(model.model, model.tokenizer)
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        labelled = hasattr(getattr(model, "config", None), "id2label")
        return HuggingFaceAdapter(model, None) if labelled else TorchAdapter(model)
    if (text := sys.modules.get("unswayed.text.linear")) and isinstance(model, text.LinearClassifier):
        return LinearTextAdapter(model)
    if hasattr(model, "fit"):
        return ScikitLearnAdapter(model)
    if callable(model):
        return Adapter(model)
    raise OptionError(
        f"A {type(model).__name__} cannot be a sensor. Pass a function, a fitted scikit-learn classifier, a "
        "torch module, an .onnx file, or a Hugging Face classifier's name, folder or (model, tokenizer)."
    )
