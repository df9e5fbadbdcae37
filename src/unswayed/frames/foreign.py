"""Tables of other libraries, read by way of a kind that has a `Frame` of its own."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from unswayed.arrays import Ints
from unswayed.frames.base import Frame, Result, Words

if TYPE_CHECKING:
    import polars as pl


class ConvertedFrame(Frame):
    """`restore` turns a table of the inner frame's kind back into the user's."""

    def __init__(self, inner: Frame, restore: Callable[[Any], Any]) -> None:
        self._inner = inner
        self._restore = restore
        self.names = inner.names
        self.height = inner.height
        self.one_row = inner.one_row

    @property
    def index(self) -> Any:
        return self._inner.index

    def column(self, position: int) -> "pl.Series":
        return self._inner.column(position)

    def floats(self, position: int) -> NDArray[Any] | None:
        return self._inner.floats(position)

    def block(self, positions: tuple[int, ...]) -> NDArray[Any] | None:
        return self._inner.block(positions)

    def words(self, position: int) -> Words:
        return self._inner.words(position)

    def rows(self, rows: Ints) -> Frame:
        return ConvertedFrame(self._inner.rows(rows), self._restore)

    def with_results(self, carried: dict[int, str], results: Sequence[Result]) -> Any:
        return self._restore(self._inner.with_results(carried, results))
