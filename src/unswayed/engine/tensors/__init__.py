"""A plan run as contractions of dense tensors: quick to prepare, and able to hold very large tables."""

from unswayed.engine.tensors.runner import TensorRunner
from unswayed.engine.tensors.slicing import TensorsTooLargeError

__all__ = ["TensorRunner", "TensorsTooLargeError"]
