"""Models that are too wide to compile. They have no exact answers, but their marginals can be bounded."""

from unswayed.engine.wide.core import WideEngine, engine_for

__all__ = ["WideEngine", "engine_for"]
