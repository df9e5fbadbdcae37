"""Users' models as sensors, joined to a reasoner."""

from unswayed.sensors.pipeline import Pipeline
from unswayed.sensors.sensor import Sensor

__all__ = ["Pipeline", "Sensor"]
