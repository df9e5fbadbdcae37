"""Each text sensor's interval under every note of a grammar."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from unswayed.arrays import Floats
from unswayed.errors import ModelError
from unswayed.text.certificate import NoteCertifier
from unswayed.text.grammar import Grammar

if TYPE_CHECKING:
    from unswayed.sensors import Sensor


class TextSensors:
    """Linear text classifiers, compiled against one grammar. Arrays have a line for each of their atoms."""

    def __init__(self, sensors: Sequence["Sensor"], grammar: Grammar) -> None:
        self.sensors = tuple(sensors)
        self.grammar = grammar
        self._certifiers = [_certifier(sensor, grammar) for sensor in sensors]

    def scores(self, texts: Sequence[str]) -> Floats:
        return np.concatenate([sensor.scores(texts) for sensor in self.sensors])

    def intervals(self, texts: Sequence[str]) -> tuple[Floats, Floats, list[list[str]]]:
        """The lower and upper ends, and for each sensor the marked texts that harm its own decisions most."""
        lower = []
        upper = []
        worst = []
        for sensor, certifier in zip(self.sensors, self._certifiers, strict=True):
            found = certifier.certify(texts)
            classes = tuple(map(str, certifier.model.classes))
            chosen = sensor.selection(classes, len(classes))
            low = found.lower.T
            high = found.upper.T
            # Room for a sum of classes, and for probabilities whose sum is not quite 1.
            slack = 4 * len(classes) * max(certifier.model.features.precision, 2.0**-52)
            lower.append(np.maximum(chosen @ low, 1 - ~chosen @ high) - slack)
            upper.append(np.minimum(chosen @ high, 1 - ~chosen @ low) + slack)
            worst.append(found.worst_texts)
        return np.concatenate(lower).clip(0, 1), np.concatenate(upper).clip(0, 1), worst


def _certifier(sensor: "Sensor", grammar: Grammar) -> NoteCertifier:
    if sensor.prepare is not None or sensor.activation != "none":
        raise ModelError(
            f"{sensor!r} cannot be certified against notes: that takes a linear text classifier, with no "
            "`prepare` and no activation. For any other model, sampled notes are only evidence."
        )
    try:
        return NoteCertifier(sensor.model, grammar)
    except ModelError as cause:
        raise ModelError(f"{sensor!r} cannot be certified against notes. {cause}") from None
