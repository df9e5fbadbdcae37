"""A model compiled to a plan, and the kernels that run it."""

from unswayed.engine.choosing import Limits
from unswayed.engine.core import Engine
from unswayed.engine.execution import Answer, Status

__all__ = ["Answer", "Engine", "Limits", "Status"]
