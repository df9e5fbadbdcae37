"""Optional dependencies."""

import importlib
from types import ModuleType

from unswayed.errors import MissingExtraError


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional module, or say which command installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as cause:
        raise MissingExtraError(
            f"This needs the package {cause.name or module}, which is not installed. "
            f'In your clone of unswayed, run: pip install ".[{extra}]"'
        ) from None
