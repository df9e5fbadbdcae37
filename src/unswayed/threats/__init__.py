"""What may happen to the scores."""

from unswayed.certify import Shift

__all__ = ["Shift"]
