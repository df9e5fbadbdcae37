"""One forward pass of each kind of model. A library is imported only if a user brings it."""

import os
import sys
from pathlib import Path
from typing import Any

from unswayed.errors import OptionError
from unswayed.pretrained import is_pretrained
from unswayed.sensors.adapters.base import Activation, Adapter, Outputs
from unswayed.sensors.adapters.of_hugging_face import adapt_pretrained
from unswayed.sensors.adapters.of_onnx import OnnxAdapter
from unswayed.sensors.adapters.of_scikit_learn import LinearTextAdapter, ScikitLearnAdapter
from unswayed.sensors.adapters.of_torch import TorchAdapter

__all__ = ["Activation", "Adapter", "OnnxAdapter", "Outputs", "adapt"]


def adapt(model: Any, *, logits: bool = False) -> Adapter:
    """`logits` asks a model that would apply an activation of its own to leave it out."""
    is_path = isinstance(model, str | os.PathLike)
    if is_path and Path(model).suffix.lower() == ".onnx":
        return OnnxAdapter(Path(model))
    if is_path or is_pretrained(model):
        return adapt_pretrained(model, logits=logits)
    if torch := sys.modules.get("torch"):
        if isinstance(model, torch.nn.Module):
            return TorchAdapter(model)
        if isinstance(model, torch.export.ExportedProgram):
            return TorchAdapter(model.module())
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
