"""Randomised smoothing: certificates on the input itself."""

from unswayed.sensors.smoothing.core import Smoothed
from unswayed.sensors.smoothing.results import SmoothedDecisions
from unswayed.sensors.smoothing.training import train_with_noise

__all__ = ["Smoothed", "SmoothedDecisions", "train_with_noise"]
