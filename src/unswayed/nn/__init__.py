"""The reasoner as a torch layer and a torch loss, so that sensors can be trained through the rules."""

from unswayed.extras import require

require("torch", extra="torch")

from unswayed.nn.modules import ReasoningLayer, ReasoningLoss  # noqa: E402

__all__ = ["ReasoningLayer", "ReasoningLoss"]
