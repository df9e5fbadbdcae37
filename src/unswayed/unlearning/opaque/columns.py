"""Models that take a table, one of whose columns holds the texts."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from unswayed.arrays import Ints
from unswayed.errors import DataError, ModelError, OptionError
from unswayed.text.eraser import Eraser
from unswayed.text.linear import as_texts
from unswayed.text.pipelines import flat_steps, prepend_eraser, split_eraser


def column_transformers(model: Any) -> list[Any]:
    """The fitted `ColumnTransformer`s through which all of a model's input goes, or none."""
    entrances = list(_entrances(model))
    return entrances if all(hasattr(one, "transformers_") for one in entrances) else []


def _entrances(model: Any) -> Iterator[Any]:
    first = flat_steps(model)[0]
    if isinstance(first, Pipeline) and first is not model:
        members = [first]
    elif hasattr(first, "calibrated_classifiers_"):
        members = [fold.estimator for fold in first.calibrated_classifiers_]
    elif hasattr(first, "estimators_"):
        members = list(first.estimators_)
    else:
        members = [first.estimator_] if hasattr(first, "estimator_") else []
    if not members:
        yield first
    for member in members:
        yield from _entrances(member)


def is_table(data: Any) -> bool:
    """Whether this is a frame or a matrix, and not one column."""
    return len(getattr(data, "shape", ())) == 2


def _is_single(selection: Any) -> bool:
    """Only a column that is named by itself, not in a list, reaches its transformer as texts."""
    return isinstance(selection, str | int | np.integer)


def _branches(transformer: Any) -> Iterator[tuple[Any, Any, set[int]]]:
    """Each step, with its selection of columns and their positions."""
    names = list(getattr(transformer, "feature_names_in_", ()))

    def position(column: Any) -> Any:
        return names.index(column) if isinstance(column, str) else column

    for _, step, selection in transformer.transformers_:
        if isinstance(selection, slice):
            # A slice of names includes its end.
            stop = position(selection.stop) + 1 if isinstance(selection.stop, str) else selection.stop
            places = slice(position(selection.start), stop, selection.step)
        else:
            places = [position(column) for column in ([selection] if _is_single(selection) else selection)]  # type: ignore[assignment]
        if step != "drop":
            yield step, selection, set(np.arange(transformer.n_features_in_)[places].tolist())


@dataclass(frozen=True, eq=False)
class TextColumn:
    """Where a model's table holds the texts, and the rows that supply its other columns.

    Attributes:
        position: The column's place among those that the model was fitted on.
        names: The names of those columns, or none for a model that was fitted on an array.
        width: Their number.
        table: The job's rows, as a narwhals frame or an array. None if the model reads only the texts.
    """

    position: int
    names: tuple[str, ...]
    width: int
    table: Any = None

    @classmethod
    def of(cls, model: Any, parts: Sequence[Any], wanted: str | int | None) -> "TextColumn":
        """The text column of a model that takes a table, with the rows of all these tables in turn."""
        transformers = column_transformers(model)
        names = tuple(getattr(transformers[0], "feature_names_in_", ()))
        width = transformers[0].n_features_in_
        branches = [branch for transformer in transformers for branch in _branches(transformer)]
        single = sorted({min(places) for _, selection, places in branches if _is_single(selection)})
        spelt = {place: names[place] if names else place for place in single}
        chosen = [place for place in single if wanted in (None, place, spelt[place])]
        if len(chosen) != 1:
            raise OptionError(
                f"The model reads texts from the columns {list(spelt.values())}. Name the one with the notes "
                "in the option text."
            )
        read = sorted(set().union(*(places for *_, places in branches)))
        if read == chosen and not (parts and all(map(is_table, parts))):
            return cls(chosen[0], names, width)
        needed = [names[place] if names else place for place in read]
        if not (parts and all(map(is_table, parts))):
            raise DataError(
                f"The model reads the columns {needed}. Give the whole table, not only the texts."
            )
        return cls(chosen[0], names, width, _joined(parts, names, needed, width))

    @property
    def key(self) -> str | int:
        return self.names[self.position] if self.names else self.position

    def texts(self, part: Any) -> list[str]:
        """The texts of one of the job's tables."""
        if not is_table(part):
            return as_texts(part)
        return as_texts(part[self.key] if self.names else np.asarray(part, object)[:, self.position])

    def rows_with(self, texts: list[str], rows: Ints) -> Any:
        """These rows of the table, with the texts in place of their own."""
        import narwhals as nw

        if not self.names:
            matrix = np.zeros((len(texts), self.width), object) if self.table is None else self.table[rows]
            matrix[:, self.position] = texts
            return matrix
        name = self.names[self.position]
        if self.table is None:
            return nw.from_dict(
                {name: texts}, backend="pandas" if find_spec("pandas") else "polars"
            ).to_native()
        column = nw.new_series(name, texts, backend=self.table.implementation)
        return self.table[rows].with_columns(column).to_native()

    def eraser(self, model: Any) -> Eraser | None:
        """The eraser through which every reader of this column gets it, if there is one."""
        found = [(*split_eraser(step)[0], None)[0] for step, _ in self._readers(model)]
        return found[0] if found[0] is not None and all(found[0].same_as(one) for one in found) else None

    def with_eraser(self, model: Any, eraser: Eraser) -> Any:
        """A copy of the model with the eraser before each transformer of this column."""
        if not all(_is_single(selection) for _, selection in self._readers(model)):
            raise ModelError(
                f"A transformer reads {self.key!r} among other columns, where an eraser cannot stand. Select "
                "that column by itself."
            )
        copies: dict[int, Any] = {}
        result = copy.deepcopy(model, copies)
        own = (self.key, self.position, self.position - self.width)
        # The unfitted templates get it too, so that fitting the model again keeps the eraser.
        for part in list(copies.values()):
            for attribute in {"transformers", "transformers_"} & set(getattr(part, "__dict__", ())):
                branches = [
                    (name, prepend_eraser(step, eraser), selection)
                    if _is_single(selection) and selection in own and step != "drop"
                    else (name, step, selection)
                    for name, step, selection in getattr(part, attribute)
                ]
                setattr(part, attribute, branches)
        return result

    def _readers(self, model: Any) -> list[tuple[Any, Any]]:
        branches = (branch for one in column_transformers(model) for branch in _branches(one))
        return [(step, selection) for step, selection, places in branches if self.position in places]


def _joined(parts: Sequence[Any], names: tuple[str, ...], needed: list[str | int], width: int) -> Any:
    import narwhals as nw

    if not names:
        if any(part.shape[1] != width for part in parts):
            raise DataError(f"The model was fitted on {width} columns. Give a table with those, in order.")
        return np.concatenate([np.asarray(part, object) for part in parts])
    frames = [nw.from_native(part, eager_only=True, pass_through=True) for part in parts]
    present = set(names).intersection(*(getattr(frame, "columns", ()) for frame in frames))
    if missing := [name for name in needed if name not in present]:
        raise DataError(f"The table lacks the columns {missing}, which the model reads. Add them.")
    return nw.concat([frame.select([name for name in names if name in present]) for frame in frames])
