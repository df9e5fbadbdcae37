"""Users' models as sensors, joined to a reasoner."""

from unswayed.sensors.pipeline import Pipeline
from unswayed.sensors.sensor import Sensor
from unswayed.sensors.smoothing import Smoothed, SmoothedDecisions, train_with_noise

__all__ = ["Pipeline", "Sensor", "Smoothed", "SmoothedDecisions", "train_with_noise"]
