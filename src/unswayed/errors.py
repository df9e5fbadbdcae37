"""The errors that a user's input can cause. Each message names the place and the remedy."""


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


class MissingExtraError(UnswayedError, ImportError):
    """An optional dependency is not installed."""
