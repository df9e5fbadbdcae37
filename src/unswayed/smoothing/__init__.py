"""Randomised smoothing: certificates on the input itself."""

from unswayed.smoothing.core import Smoothed
from unswayed.smoothing.results import SmoothedDecisions
from unswayed.smoothing.training import train_with_noise

__all__ = ["Smoothed", "SmoothedDecisions", "train_with_noise"]
