"""What the reasoner needs from a table in memory, and the columns that it hands back."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from unswayed.arrays import Bools, Floats, Ints
from unswayed.errors import DataError, Place

if TYPE_CHECKING:
    import polars as pl

_Column = TypeVar("_Column")


@dataclass(frozen=True, slots=True)
class Numbers:
    """Result columns, as one array of shape (columns, rows). The cells under `empty` have no value."""

    names: tuple[str, ...]
    values: NDArray[Any]
    empty: Bools | None = None  # broadcasts against the values

    def masks(self) -> Bools | None:
        return None if self.empty is None else np.broadcast_to(self.empty, self.values.shape)

    def with_nan(self) -> NDArray[Any]:
        return self.values if self.empty is None else np.where(self.empty, np.nan, self.values)


@dataclass(frozen=True, slots=True)
class Words:
    """A result column of text: each code is an index into the words, or -1 for an empty cell."""

    name: str
    codes: Ints
    words: Sequence[str]

    @property
    def names(self) -> tuple[str]:
        return (self.name,)

    def objects(self) -> NDArray[np.object_]:
        return np.array([*self.words, None], dtype=object)[self.codes]


@dataclass(frozen=True, slots=True)
class Categories:
    """Result columns over one fixed set of words. Codes have shape (columns, rows); -1 is an empty cell."""

    names: tuple[str, ...]
    codes: Ints
    words: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Interleaved:
    """Blocks of one shape whose columns take turns. Each keeps its own array, which spares a copy."""

    parts: tuple[Numbers, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(in_turns(part.names for part in self.parts))


Result = Numbers | Words | Categories | Interleaved


def in_turns(parts: Iterable[Iterable[_Column]]) -> Iterator[_Column]:
    return chain.from_iterable(zip(*parts, strict=True))


def cell_text(cell: Any) -> str | None:
    """None for an empty cell, however its library spells one."""
    if isinstance(cell, str):
        return cell
    pandas = sys.modules.get("pandas")
    if cell is None or cell is np.ma.masked or (pandas and (cell is pandas.NA or cell is pandas.NaT)):
        return None
    if getattr(cell, "shape", None) == ():  # as it stands, a float32 would print as another number
        cell = cell.item()
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return None if isinstance(cell, float) and math.isnan(cell) else str(cell)


class Frame(ABC):
    """One kind of table. Columns go by position, and numbers cross the boundary one column after another."""

    names: tuple[str, ...]
    height: int
    one_row = False  # given as one row, and not as a table that happens to have one

    @property
    def index(self) -> Any:
        """The rows' labels, as a pandas Index; None for a table that has none."""
        return None

    def column(self, position: int) -> "pl.Series":
        """Any one column. This is the slow road, for text. A subclass replaces either this or `words`."""
        import polars as pl

        return pl.Series(self.names[position], self.words(position).objects().tolist(), dtype=pl.String)

    @abstractmethod
    def floats(self, position: int) -> NDArray[Any] | None:
        """A numeric column, with NaN for an empty cell; None for any other."""

    @abstractmethod
    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        """A table of this kind: the columns at those positions, under those names, and then the results."""

    @abstractmethod
    def rows(self, rows: Ints) -> "Frame":
        """Those rows, in that order."""

    def block(self, positions: tuple[int, ...]) -> NDArray[Any] | None:
        """Numeric columns as one array of shape (columns, rows), if that is faster than one by one."""
        return None

    def numbers(self, positions: tuple[int, ...], place: Place, *, counts: bool = False) -> Floats:
        """Shape (columns, rows), C-contiguous. It may be the table's own memory: never write to it."""
        block = self.block(positions) if positions else None
        if block is not None:
            return np.ascontiguousarray(block, dtype=np.float64)
        values = np.empty((len(positions), self.height))
        for index, position in enumerate(positions):
            column = self.floats(position)
            if column is None:
                from unswayed.tables import numbers

                column = numbers(self.column(position), place, counts=counts)
            values[index] = column
        return values

    def not_words(self, position: int) -> DataError:
        return DataError(f"The column {self.names[position]!r} must hold one number or name in each cell.")

    def words(self, position: int) -> Words:
        """A column as text."""
        import polars as pl

        column = self.column(position)
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
            raise self.not_words(position)
        text = column.cast(pl.String)
        distinct = text.drop_nulls().unique(maintain_order=True)
        codes = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1)
        return Words(self.names[position], codes.to_numpy(), distinct.to_list())
