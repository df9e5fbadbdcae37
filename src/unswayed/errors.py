"""The errors that a user's input can cause. Each message names the place and the remedy."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Place:
    """Where some rows came from, for messages. The first row under the header is row 1.

    Attributes:
        source: The name of the table.
        rows_before: How many of its rows came before these.
    """

    source: str = "the table"
    rows_before: int = 0

    def cell(self, row: int, column: str) -> str:
        """Name a cell.

        Args:
            row: Its index among these rows.
            column: The name of its column.

        Returns:
            The table, the row and the column, in words.
        """
        return f"{self.source}, row {self.rows_before + row + 1}, column {column!r}"


class UnswayedError(Exception):
    """Base of every error that unswayed raises on purpose."""


class ModelError(UnswayedError, ValueError):
    """A model, or the file that holds it, is malformed or contradicts itself."""


class DataError(UnswayedError, ValueError):
    """A table, a text or a note specification cannot be used as it is."""


class OptionError(UnswayedError, ValueError):
    """An option has a value that makes no sense, alone or beside another."""


class TooLargeError(UnswayedError):
    """The job is past a stated limit of size, width or nesting."""


class OutputError(UnswayedError):
    """A result cannot be written. Whatever was at the path is untouched."""


class ClusterError(UnswayedError):
    """A scheduler cannot be reached, or its workers cannot do the job."""


class MissingExtraError(UnswayedError, ImportError):
    """An optional dependency is not installed."""
