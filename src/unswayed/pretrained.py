"""Hugging Face text classifiers: recognised, read with no remote code, run by the library, and saved."""

import inspect
import json
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unswayed.arrays import Floats
from unswayed.errors import DataError, ModelError
from unswayed.eval_mode import evaluating
from unswayed.extras import require
from unswayed.files import StrPath, atomic_path

ERASER_KEY = "unswayed_eraser"  # in tokenizer_config.json: the eraser that the normaliser begins with

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*|\w+(-\w+)+")
_MODEL_FILES = (".skops", ".safetensors", ".joblib", ".pkl", ".pickle", ".onnx")
_POSITION_TABLES = ("position_embeddings", "embed_positions", "positions_embed", "wpe")
_NO_LIMIT = 1 << 20  # a tokenizer that knows no limit states a huge one
_TOKENS_AT_ONCE = 4_096

Text = str | Mapping[str, str]  # a pair has the keys `text` and `text_pair`


class Pretrained(NamedTuple):
    """A sequence classifier and its tokenizer."""

    model: Any
    tokenizer: Any

    def save_pretrained(self, folder: StrPath) -> None:
        """Write the model and its tokenizer. No file is replaced until all have been written.

        Args:
            folder: Where to write an ordinary Hugging Face folder.

        Raises:
            OutputError: The folder cannot be written.
        """
        with tempfile.TemporaryDirectory(prefix="unswayed-") as scratch, _quietly(), ExitStack() as stack:
            # One shard, so that the weights of an earlier model in the folder cannot outlive this one.
            self.model.save_pretrained(scratch, max_shard_size="1000GB")
            save_tokenizer(self.tokenizer, scratch)
            for file in filter(Path.is_file, Path(scratch).rglob("*")):
                target = Path(folder, file.relative_to(scratch))
                shutil.copyfile(file, stack.enter_context(atomic_path(target)))


def save_tokenizer(tokenizer: Any, folder: StrPath) -> None:
    """One that erases is saved under the name that every version of the library has for its generic class."""
    tokenizer.save_pretrained(folder)
    if ERASER_KEY in getattr(tokenizer, "init_kwargs", ()):
        file = Path(folder, "tokenizer_config.json")
        settings = json.loads(file.read_bytes()) | {"tokenizer_class": "PreTrainedTokenizerFast"}
        file.write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


def is_pretrained(model: Any) -> bool:
    """Whether this is a Hugging Face model, pipeline or (model, tokenizer), its folder, or a hub name."""
    if isinstance(model, str | os.PathLike):
        path = Path(model)
        if path.exists():
            return (path / "config.json").is_file()
        local = path.suffix.lower() in _MODEL_FILES or (len(path.parts) > 1 and path.parent.exists())
        return not local and _HUB_NAME.fullmatch(path.as_posix()) is not None
    inner = model[0] if isinstance(model, tuple) and len(model) == 2 else model
    return is_pipeline(model) or hasattr(getattr(inner, "config", None), "id2label")


def is_pipeline(model: Any, kind: str = "Pipeline") -> bool:
    """Whether this is an instance of the library's pipeline class of that name."""
    return any(
        parent.__name__ == kind and parent.__module__.startswith("transformers.")
        for parent in type(model).__mro__
    )


def class_names(model: Any) -> tuple[str, ...]:
    return tuple(str(model.config.id2label[index]) for index in range(model.config.num_labels))


def chooses_one_class(model: Any) -> bool:
    config = model.config
    return config.num_labels > 1 and config.problem_type in (None, "single_label_classification")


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
    transformers = require("transformers", extra="transformers")
    name = os.fspath(name)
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
    if is_pipeline(model):
        return Pretrained(model.model, model.tokenizer)
    if not getattr(model, "name_or_path", ""):
        raise ModelError("This model does not say where its tokenizer is. Pass (model, tokenizer).")
    return Pretrained(model, load_tokenizer(model.name_or_path))


def pipeline_options(pipeline: Any) -> dict[str, Any]:
    """The options with which a pipeline was made. The library has no public way to read them."""
    return {**pipeline._preprocess_params, **pipeline._postprocess_params}


def scores_by_label(answers: Sequence[Any], labels: Sequence[str]) -> Floats:
    """A pipeline's answers, which it sorts by score, as columns. Outputs that share a label add up."""
    column = {label: index for index, label in enumerate(labels)}
    scores = np.zeros((len(answers), len(labels)))
    for row, answer in zip(scores, answers, strict=True):
        if isinstance(answer, Mapping) and "labels" in answer:
            pairs = list(zip(answer["labels"], answer["scores"], strict=True))
        else:
            pairs = [(part["label"], part["score"]) for part in answer] if isinstance(answer, list) else []
        if {str(label) for label, _ in pairs} != column.keys():
            raise ModelError(
                f"The pipeline answered {answer!s:.200}, which is not a score for each of its labels. "
                "Pass a function that calls it and returns the scores."
            )
        for label, score in pairs:
            row[column[str(label)]] += score
    return scores


class TextPipeline:
    """The library's text-classification pipeline: the user's own, or one made for their model."""

    def __init__(self, given: Any) -> None:
        self.source = as_pretrained(given)
        model, tokenizer = self.source
        self.labels = class_names(model)
        if len(set(self.labels)) < len(self.labels):
            raise ModelError("Two of the model's classes share a name. Tell them apart in its id2label.")
        plain = require("transformers", extra="transformers").TextClassificationPipeline
        if is_pipeline(given, "TextClassificationPipeline"):
            self.pipeline = given
            self.tokenizing = _tokenizer_options(self.source, given._preprocess_params)
        elif is_pipeline(given):
            raise ModelError(f"A {type(given).__name__} is not a text-classification pipeline. Pass one.")
        else:
            device = None if getattr(model, "hf_device_map", None) else model.device
            self.pipeline = plain(model=model, tokenizer=tokenizer, device=device)
            self.tokenizing = _tokenizer_options(self.source, {"truncation": True})
        # A subclass may tokenise in its own way, and the library batches nothing that it could not pad.
        pads = (tokenizer.pad_token_id, getattr(model.config, "pad_token_id", None))
        remembers = hasattr(model.config, "mem_len")  # it cannot split XLNet's memories by row
        self._batches = type(self.pipeline) is plain and None not in pads and not remembers

    def scores(self, texts: Sequence[Text], *, logits: bool = False) -> Floats:
        """What the pipeline returns for each text alone, with a column for each of `labels`."""
        options = self.tokenizing | ({"function_to_apply": "none"} if logits else {})
        scores = np.empty((len(texts), len(self.labels)))
        with evaluating(self.source.model):
            for length, rows in self._by_length(texts).items():
                size = max(1, _TOKENS_AT_ONCE // length) if self._batches else 1
                answers = self.pipeline([texts[row] for row in rows], top_k=None, batch_size=size, **options)
                scores[rows] = scores_by_label(answers, self.labels)
        return scores

    def _by_length(self, texts: Sequence[Text]) -> dict[int, list[int]]:
        """Only texts of one length share a batch, since padding changes the answers of many models."""
        groups = defaultdict(list)
        for row, text in enumerate(texts):
            parts = {"text": text} if isinstance(text, str) else text
            length = len(self.source.tokenizer(**parts, **self.tokenizing)["input_ids"])
            if not length:
                raise DataError(f"The text {text!r} has no tokens, so this model cannot score it. Drop it.")
            groups[length].append(row)
        return groups


def _tokenizer_options(source: Pretrained, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The user's options, and those without which the model would fail."""
    options = dict(chosen)
    if options.get("max_length") is None:
        limit = _positions(source.model)
        if options.get("truncation") not in (None, False, "do_not_truncate"):
            stated = getattr(source.model.config, "max_position_embeddings", None) or -1
            limit = min(limit, source.tokenizer.model_max_length, stated if stated > 0 else _NO_LIMIT)
        else:
            options["truncation"] = True
        if options.get("padding") == "max_length":
            limit = min(limit, source.tokenizer.model_max_length)
        options["max_length"] = int(limit)
    inner = source.model.get_base_model() if hasattr(source.model, "get_base_model") else source.model
    accepted = inspect.signature(inner.forward).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in accepted.values()):
        for name in {"token_type_ids", "attention_mask"} - accepted.keys():
            options[f"return_{name}"] = False
    return options


def _positions(model: Any) -> int:
    """The most tokens for which the model has a position. Relative positions set no limit."""
    for name, table in model.named_modules():
        if name.rpartition(".")[2] in _POSITION_TABLES and hasattr(table, "num_embeddings"):
            # RoBERTa and its kin count positions from past the padding's, and BART from an offset.
            skipped = getattr(table, "offset", 0 if table.padding_idx is None else table.padding_idx + 1)
            return int(table.num_embeddings - skipped)
    return _NO_LIMIT
