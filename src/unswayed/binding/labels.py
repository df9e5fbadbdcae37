"""The truth that a table carries: `label:dog` for an atom, or one column that names the true class."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Ints
from unswayed.binding.batch import Batch
from unswayed.binding.columns import match_words, refuse_unknown_words
from unswayed.binding.queries import Query
from unswayed.binding.vocabulary import Classes, ModelNames
from unswayed.errors import DataError, OptionError
from unswayed.frames import Frame, Words
from unswayed.names import NameIndex, folded, suggestion

_FALSE_THEN_TRUE = ("0", "1", "false", "true", "no", "yes", "n", "y", "f", "t")


@dataclass(frozen=True, eq=False)
class Labels:
    """Negative where there is no label. Otherwise 0 or 1 for an atom, and an index for a class."""

    atoms: dict[int, Ints]  # by the atom's index among the model's columns
    classes: dict[Classes, Ints]
    unread: int  # cells that hold something other than a label

    @property
    def columns(self) -> list[int]:
        return [*self.atoms, *(column for classes in self.classes for column in classes.columns)]

    def class_of(self, columns: tuple[int, ...]) -> Ints | None:
        """Which of these atoms is each row's only true one. None unless all of them have labels."""
        if not self.atoms.keys() >= set(columns):
            return None
        marked = np.array([self.atoms[column] == 1 for column in columns])
        return np.where(marked.sum(axis=0) == 1, marked.argmax(axis=0), -1)


def _truths(frame: Frame, position: int) -> Ints:
    if (values := frame.floats(position)) is not None:
        return np.where(values == 1, 1, np.where(values == 0, 0, np.where(np.isnan(values), -1, -2)))
    codes = match_words(frame.words(position), _FALSE_THEN_TRUE)
    return np.where(codes < 0, codes, codes % 2)


class LabelReader:
    """`label` names the class column. By default it is `label`, if that holds the model's classes.

    If a batch is the `whole` table, the classes may also be atoms that no rule groups: those that it names.
    """

    def __init__(
        self, vocabulary: ModelNames, query: Query, label: str | None, *, whole: bool = False
    ) -> None:
        self._vocabulary = vocabulary
        self._label = label
        self._whole = whole
        self._asked = set(query.columns.tolist())

    def read(self, batch: Batch) -> Labels:
        vocabulary = self._vocabulary
        frame = batch.frame
        carried = {frame.names[position]: position for position in batch.binding.carried}
        labels = Labels({}, {}, 0)
        chosen = NameIndex(carried).find(self._label or "label")
        if chosen is None and self._label is not None:
            hint = suggestion(self._label, carried)
            raise OptionError(f"{batch.place.source} has no label column {self._label!r}. {hint}")
        for name, position in carried.items():
            found = (
                vocabulary.index.find(name.partition(":")[2]) if folded(name).startswith("label:") else None
            )
            if found in vocabulary.position:
                labels.atoms[vocabulary.position[found]] = _truths(frame, position)
            elif found is not None:
                span = tuple(vocabulary.spans[vocabulary.variable_of[found]])
                classes = vocabulary.classes[span]
                labels.classes[classes] = match_words(frame.words(position), classes.words)
            elif name == chosen and frame.height:
                # A column that only happens to be called `label` may hold anything.
                with suppress(DataError) if self._label is None else nullcontext():
                    self._read_class_column(batch, position, labels)
        unread = sum(
            np.count_nonzero(codes == -2) for codes in (*labels.atoms.values(), *labels.classes.values())
        )
        return Labels(labels.atoms, labels.classes, int(unread))

    def _atoms_named(self, words: Words) -> list[str]:
        named = set(map(self._vocabulary.index.find, words.words))
        return [column for column in self._vocabulary.columns if column in named]

    def _read_class_column(self, batch: Batch, position: int, labels: Labels) -> None:
        vocabulary = self._vocabulary
        words = batch.frame.words(position)
        present = {folded(word).removesuffix(".0") for word in words.words}
        matching = [
            classes for classes in vocabulary.classes.values() if present & set(map(folded, classes.words))
        ]
        matching = [c for c in matching if self._asked.issuperset(c.columns)] or matching
        if not matching and self._label is None:  # a chunk may hold nothing but unknown classes
            matching = [c for c in vocabulary.classes.values() if self._asked.issuperset(c.columns)]
            matching = matching if len(matching) == 1 else []
        complete = [classes for classes in matching if present <= set(map(folded, classes.words))]
        if len(matching := complete or matching) == 1:
            codes = labels.classes[matching[0]] = match_words(words, matching[0].words)
            if self._label is not None:
                refuse_unknown_words(codes, words, matching[0].words, "a class", batch.place)
        elif self._whole and not matching and len(atoms := self._atoms_named(words)) > 1:
            codes = match_words(words, atoms)
            refuse_unknown_words(codes, words, vocabulary.columns, "an atom of the model", batch.place)
            for index, atom in enumerate(atoms):
                labels.atoms.setdefault(vocabulary.position[atom], np.where(codes < 0, -1, codes == index))
        elif self._label is not None and present:
            codes = _truths(batch.frame, position)
            if len(self._asked) != 1 or max(self._asked) >= len(vocabulary.columns) or codes.min() == -2:
                raise DataError(
                    f"{batch.place.source}: the column {words.name!r} does not name the members of one "
                    "`exactly_one(...)` rule or the states of one variable. Add such a rule for the classes, "
                    "or give the truth of each atom in a column such as 'label:dog'."
                )
            labels.atoms[max(self._asked)] = codes
