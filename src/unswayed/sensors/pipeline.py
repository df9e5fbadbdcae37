"""Sensors joined to a reasoner: from raw inputs to marginals."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.errors import OptionError, Place
from unswayed.files import StrPath
from unswayed.model import Model
from unswayed.reasoner import Reasoner, load
from unswayed.reasoner.core import Names
from unswayed.reasoner.queries import unknown_name
from unswayed.sensors.sensor import Sensor


class Pipeline:
    """Every sensor sees the same inputs, and the rules combine their scores. Picklable if the models are.

    `atoms` are the sensors' atoms, in order and as the model spells them, and `given` indexes them in the
    model's columns. Results are dicts of columns, which any dataframe library takes as they are.

    >>> from unswayed import parse_rules
    >>> pipeline = Pipeline(parse_rules("dog => animal."), [Sensor(lambda x: x, ["dog", "animal"])])
    >>> pipeline.marginals(np.array([[0.9, 0.4]]))["animal"].round(3).tolist()
    [0.87]
    """

    def __init__(self, rules: Reasoner | Model | StrPath, sensors: Sensor | Iterable[Sensor]) -> None:
        if isinstance(rules, Reasoner):
            self.reasoner = rules
        else:
            self.reasoner = Reasoner(rules) if isinstance(rules, Model) else load(rules)
        self.sensors = tuple(sensors) if isinstance(sensors, Iterable) else (sensors,)
        if not self.sensors or not all(isinstance(sensor, Sensor) for sensor in self.sensors):
            raise OptionError("A pipeline takes a list of sensors. Wrap each model: Sensor(model, atoms).")
        vocabulary, atoms = self.reasoner.vocabulary, list[str]()
        for name in (name for sensor in self.sensors for name in sensor.atoms):
            if (atom := vocabulary.index.find(name)) is None:
                raise unknown_name(vocabulary, name)
            if atom not in vocabulary.position:
                raise OptionError(f"{atom!r} has named states. Score each of them, as '{atom}=state'.")
            atoms.append(atom)
        if len(set(atoms)) < len(atoms):
            twice = next(atom for atom in atoms if atoms.count(atom) > 1)
            raise OptionError(f"Two sensors score {twice!r}. Give each its own atom, and tie them by a rule.")
        self.atoms = tuple(atoms)
        nothing = {atom: np.empty(0) for atom in atoms}
        self.given: Ints = self.reasoner.read(nothing, place=Place("The sensors' table")).given

    def __repr__(self) -> str:
        return f"<Pipeline: {len(self.sensors)} models, {len(self.atoms)} atoms, {self.reasoner!r}>"

    def sense(self, inputs: Any) -> Floats:
        """The scores in the engine's layout: a line for each of `atoms`, and an entry for each row."""
        return np.concatenate([sensor.scores(inputs) for sensor in self.sensors])

    def scores(self, inputs: Any) -> dict[str, Floats]:
        """What the sensors say, before any reasoning: a table for `fit`, or for any method of the reasoner."""
        return dict(zip(self.atoms, self.sense(inputs), strict=True))

    def marginals(self, inputs: Any, *, query: Names = None) -> Any:
        """The exact probability of each queried atom, state or formula."""
        return self.reasoner.marginals(self.scores(inputs), query=query)

    def most_probable(self, inputs: Any, *, query: Names = None) -> Any:
        """Each row's single most probable world."""
        return self.reasoner.most_probable(self.scores(inputs), query=query)
