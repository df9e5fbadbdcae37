"""Sensors joined to a reasoner: from raw inputs to marginals."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify import Smoothing, Threat
from unswayed.errors import OptionError, Place
from unswayed.files import StrPath
from unswayed.model import Model
from unswayed.reasoner import Reasoner, load
from unswayed.reasoner.core import CertifyOptions, Names, as_names
from unswayed.sensors.sensor import Sensor
from unswayed.threats.exposure import Intervals

if TYPE_CHECKING:
    from unswayed.text.spec import Notes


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
        self.atoms = atoms_of(self.sensors, self.reasoner)
        nothing = {atom: np.empty(0) for atom in self.atoms}
        self.given: Ints = self.reasoner.read(nothing, place=Place("The sensors' table")).given

    def __repr__(self) -> str:
        return f"<Pipeline: {len(self.sensors)} models, {len(self.atoms)} atoms, {self.reasoner!r}>"

    def sense(self, inputs: Any) -> Floats:
        """The scores in the engine's layout: a line for each of `atoms`, and an entry for each row."""
        return np.concatenate([sensor.scores(inputs) for sensor in self.sensors])

    def scores(self, inputs: Any) -> dict[str, Floats]:
        """What the sensors say, before any reasoning: a table for `fit`, or for the reasoner."""
        return dict(zip(self.atoms, self.sense(inputs), strict=True))

    def marginals(self, inputs: Any, *, query: Names = None) -> Any:
        """The exact probability of each queried atom, state or formula."""
        return self.reasoner.marginals(self.scores(inputs), query=query)

    def certify(self, inputs: Any, threat: Threat | Intervals, **options: Unpack[CertifyOptions]) -> Any:
        """As `Reasoner.certify`, under a threat on the scores. For one on the inputs, see `Smoothed`."""
        if isinstance(threat, Smoothing):
            raise OptionError("Smoothing is a threat on counted votes. Use Smoothed(pipeline, sigma=...).")
        return self.reasoner.certify(self.scores(inputs), threat, **options)

    def most_probable(self, inputs: Any, *, query: Names = None) -> Any:
        """Each row's single most probable world."""
        return self.reasoner.most_probable(self.scores(inputs), query=query)

    def certify_notes(
        self, texts: Iterable[str], notes: "Notes", *, query: Names = None, threshold: float = 0.5,
        work: float = 1.0,
    ) -> Any:  # fmt: skip
        """Bounds and verdicts, as from `Reasoner.certify`, under any one note attached to each text.

        The sensors must be linear text classifiers. A decision is `refuted` only by a real note, and
        `:flipped_by` then holds the marked text. `work` scales how large a grammar is tried in full.
        """
        from unswayed.sensors.notes.intervals import TextSensors
        from unswayed.sensors.notes.job import NotesJob
        from unswayed.text.linear import as_texts
        from unswayed.text.spec import as_grammar

        job = NotesJob(
            self.reasoner, as_names(query), sensors=TextSensors(self.sensors, as_grammar(notes)),
            atoms=self.atoms, text="row:text", threshold=threshold, work=work,
        )  # fmt: skip
        table = job.certify({job.text: as_texts(texts)}).table(reasons=False)
        return {name: column for name, column in table.items() if name != job.text}


def atoms_of(sensors: Iterable[Sensor], reasoner: Reasoner) -> tuple[str, ...]:
    """The sensors' atoms, as the model spells them."""
    vocabulary, atoms = reasoner.vocabulary, list[str]()
    for name in (name for sensor in sensors for name in sensor.atoms):
        if (atom := vocabulary.index.find(name)) is None:
            raise vocabulary.unknown(name)
        if atom not in vocabulary.position:
            raise OptionError(f"{atom!r} has named states. Score each of them, as '{atom}=state'.")
        atoms.append(atom)
    if len(set(atoms)) < len(atoms):
        twice = next(atom for atom in atoms if atoms.count(atom) > 1)
        raise OptionError(f"Two sensors score {twice!r}. Give each its own atom, and tie them by a rule.")
    return tuple(atoms)
