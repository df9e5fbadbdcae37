"""Hugging Face text classifiers: read from safetensors with no remote code, and written as a folder."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from unswayed.errors import ModelError
from unswayed.extras import require
from unswayed.files import StrPath, atomic_path

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*|\w+(-\w+)+")
_MODEL_FILES = (".skops", ".safetensors", ".joblib", ".pkl", ".pickle", ".onnx")


class Pretrained(NamedTuple):
    """A sequence classifier and its tokenizer."""

    model: Any
    tokenizer: Any

    def save_pretrained(self, folder: StrPath) -> None:
        """Write both as an ordinary folder. No file there is replaced until all have been written."""
        with tempfile.TemporaryDirectory(prefix="unswayed-") as scratch, _quietly(), ExitStack() as stack:
            # One shard, so that the weights of an earlier model in the folder cannot outlive this one.
            self.model.save_pretrained(scratch, max_shard_size="1000GB")
            self.tokenizer.save_pretrained(scratch)
            for file in filter(Path.is_file, Path(scratch).rglob("*")):
                target = Path(folder, file.relative_to(scratch))
                shutil.copyfile(file, stack.enter_context(atomic_path(target)))


def is_pretrained(model: Any) -> bool:
    """Whether this is a Hugging Face model, pipeline or (model, tokenizer), its folder, or a hub name."""
    if isinstance(model, str | os.PathLike):
        path = Path(model)
        if path.exists():
            return (path / "config.json").is_file()
        local = path.suffix.lower() in _MODEL_FILES or (len(path.parts) > 1 and path.parent.exists())
        return not local and _HUB_NAME.fullmatch(path.as_posix()) is not None
    inner = model[0] if isinstance(model, tuple) and model else getattr(model, "model", model)
    return hasattr(getattr(inner, "config", None), "id2label")


@contextmanager
def _quietly() -> Iterator[None]:
    """The library draws its progress bars into logs and pipes too."""
    logging = require("transformers", extra="transformers").utils.logging
    hide = logging.is_progress_bar_enabled() and not sys.stderr.isatty()
    if hide:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        if hide:
            logging.enable_progress_bar()


def load_tokenizer(name: StrPath) -> Any:
    transformers = require("transformers", extra="transformers")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(os.fspath(name), trust_remote_code=False)
    except Exception as cause:  # the tokenizers library raises bare exceptions
        raise ModelError(f"The tokenizer of {os.fspath(name)!r} does not load: {cause!s:.300}") from None
    # With no files to read, the library makes an empty tokenizer, to which every word is unknown.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ModelError(
            f"{os.fspath(name)!r} has no tokenizer. Save it there with tokenizer.save_pretrained."
        )
    return tokenizer


def load_pretrained(name: StrPath) -> Pretrained:
    """A trained sequence classifier, from its folder or its name on the hub."""
    from safetensors import SafetensorError

    require("torch", extra="transformers")
    transformers, name = require("transformers", extra="transformers"), os.fspath(name)
    try:
        with _quietly():
            model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True, output_loading_info=True
            )
    except (OSError, ValueError, RuntimeError, SafetensorError) as cause:
        raise ModelError(
            f"{name!r} is not a Hugging Face text classifier in safetensors with no remote code. "
            f"Check the name or the path, or load it yourself and pass (model, tokenizer). {cause!s:.300}"
        ) from None
    if report["missing_keys"]:
        raise ModelError(f"{name!r} has no trained classifier, so its scores would be random. Fine-tune it.")
    return Pretrained(model, load_tokenizer(name))


def as_pretrained(model: Any) -> Pretrained:
    """The model and the tokenizer of anything that `is_pretrained`."""
    if isinstance(model, str | os.PathLike):
        return load_pretrained(model)
    if isinstance(model, tuple) and len(model) == 2:
        return Pretrained(*model)
    if getattr(model, "tokenizer", None) is not None:
        return Pretrained(model.model, model.tokenizer)
    if not getattr(model, "name_or_path", ""):
        raise ModelError("This model does not say where its tokenizer is. Pass (model, tokenizer).")
    return Pretrained(model, load_tokenizer(model.name_or_path))
