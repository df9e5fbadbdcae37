"""The kinds of text model, and the way from a user's object or file to one of them."""

from pathlib import Path
from typing import Any

from unswayed.errors import OptionError
from unswayed.files import StrPath
from unswayed.unlearning.contest.model import PackageTextModel
from unswayed.unlearning.contest.package import FeatureFunction
from unswayed.unlearning.linear.model import LinearTextModel
from unswayed.unlearning.storage import GUARD, load_classifier, load_guard, locate_model
from unswayed.unlearning.text_model import TextModel
from unswayed.unlearning.transformer.model import TransformerTextModel

# The first kind that accepts a model gets it. The last accepts anything, and explains what it cannot use.
KINDS: tuple[type[TextModel], ...] = (
    TransformerTextModel,
    PackageTextModel,
    LinearTextModel,
)


def as_text_model(model: Any) -> TextModel:
    """Wrap anything that `unlearn` takes. A `TextModel` is returned as it is."""
    if isinstance(model, TextModel):
        return model
    return next(kind for kind in KINDS if kind.accepts(model))(model)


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
