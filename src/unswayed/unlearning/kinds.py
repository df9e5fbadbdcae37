"""The kinds of text model, and the way from a user's object or file to one of them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from unswayed.errors import ModelError, OptionError
from unswayed.files import StrPath
from unswayed.text.fidelity import check_copy
from unswayed.text.linear import as_list
from unswayed.text.pipelines import has_known_classifier
from unswayed.unlearning.contest.model import PackageTextModel
from unswayed.unlearning.contest.package import FeatureFunction
from unswayed.unlearning.linear.model import LinearTextModel
from unswayed.unlearning.opaque.answers import dense
from unswayed.unlearning.opaque.estimator import EstimatorTextModel
from unswayed.unlearning.opaque.function import FunctionTextModel
from unswayed.unlearning.storage import GUARD, load_classifier, load_guard, locate_model
from unswayed.unlearning.text_model import TextModel
from unswayed.unlearning.transformer.model import TransformerTextModel

# The first kind that accepts a model gets it.
KINDS: tuple[type[TextModel], ...] = (
    TransformerTextModel,
    PackageTextModel,
    LinearTextModel,
    EstimatorTextModel,
    FunctionTextModel,
)


def as_text_model(model: Any) -> TextModel:
    """Wrap anything that `unlearn` takes. A `TextModel` is returned as it is."""
    if isinstance(model, TextModel):
        return model
    # The linear kind explains what is wrong with a model that no kind accepts.
    return next((kind for kind in KINDS if kind.accepts(model)), LinearTextModel)(model)


def listed_labels(labels: Iterable[object] | None) -> list[object] | None:
    """An entry for each text: its class, or its row of a matrix of labels."""
    if labels is None:
        return None
    return as_list(dense(labels) if len(getattr(labels, "shape", ())) == 2 else labels)


def model_for_job(
    model: Any, parts: Sequence[Any], labels: Sequence[object], text: str | int | None
) -> tuple[TextModel, list[list[str]]]:
    """`TextModel.for_job` for anything that `unlearn` takes."""
    wrapped, texts = as_text_model(model).for_job(parts, labels, text)
    if isinstance(wrapped, LinearTextModel) and not has_known_classifier(wrapped.source):
        try:
            check_copy(wrapped.source, wrapped.linear, texts[0])
        except ModelError:
            # It has weights but does not answer by them alone, as a subclass with a threshold does.
            return EstimatorTextModel(wrapped.source), texts
    return wrapped, texts


def load_text_model(
    path: StrPath, *, trust: bool = False, features: FeatureFunction | None = None, guarded: bool = False
) -> TextModel:
    """Read a model of any kind, held to the mask that `Unlearned.save` wrote beside it.

    Args:
        path: What `load_classifier` reads, or a Hugging Face classifier's folder or name.
        trust: As for `load_classifier`.
        features: As for `load_classifier`.
        guarded: Hold later training to the saved guard, and not to the mask.

    Returns:
        The model, with its `path` set.

    Raises:
        ModelError: The model or its guard cannot be read.
        OptionError: An option is for another kind of model.
    """
    model: TextModel
    if TransformerTextModel.accepts(path):
        if features or guarded:
            raise OptionError("Feature functions and guards are for linear models. Leave them out.")
        model = TransformerTextModel(Path(path).as_posix())
        model.path = Path(path)
        return model
    file = locate_model(path)
    model = as_text_model(load_classifier(file, trust=trust, features=features))
    model.path = file
    guard_file = file.with_name(GUARD)
    if guarded:
        return model.held_to(None, load_guard(guard_file)[0])
    if file.stem == "model" and guard_file.is_file():
        return model.held_to(load_guard(guard_file)[1], None)
    return model
