"""Between users' tables and the array-level engine and certifier."""

from unswayed.reasoner.core import Reasoner
from unswayed.reasoner.opening import load

__all__ = ["Reasoner", "load"]
