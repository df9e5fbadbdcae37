"""Results in other forms: in a notebook, and as JSON."""

import dataclasses
import json
import math
import os
from collections.abc import Callable, Mapping
from enum import Enum
from typing import ClassVar

from unswayed.errors import OptionError


class Displayed:
    """A result that shows itself in a notebook."""

    __slots__ = ()
    _draw: ClassVar[Callable[[object], str]]

    def _repr_html_(self) -> str:
        return Displayed._draw(self)


def display_with(draw: Callable[[object], str]) -> None:
    """Set how results become HTML. Pages are built on the results, so this layer cannot import them."""
    Displayed._draw = draw


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        public = [field.name for field in dataclasses.fields(value) if not field.name.startswith("_")]
        return {name: _plain(getattr(value, name)) for name in public}
    if isinstance(value, Enum):
        return value.value if isinstance(value.value, str) else value.name.lower()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(result: object) -> str:
    """Write a summary, a description or an explanation as the command's JSON.

    Args:
        result: Such a result, or any dataclasses, mappings, lists and arrays of plain values.

    Returns:
        Strict JSON, in which NaN and infinity are null.

    Raises:
        OptionError: The result holds a model, as that of `fit` does. Pass its `summary`.

    Examples:
        >>> to_json(float("nan"))
        'null'
    """
    try:
        return json.dumps(_plain(result), indent=2, allow_nan=False)
    except TypeError as cause:
        raise OptionError(f"{cause}. If the result has a `summary`, pass that.") from None
