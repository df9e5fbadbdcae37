"""The text of a model file, and errors that point into it."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from unswayed.errors import ModelError, TooLargeError, UnswayedError
from unswayed.files import StrPath, read_text

MAX_FILE_BYTES = 256 * 2**20


@dataclass(frozen=True, slots=True)
class Text:
    file: str
    content: str

    @classmethod
    def read(cls, path: StrPath) -> "Text":
        if Path(path).is_file() and (size := Path(path).stat().st_size) > MAX_FILE_BYTES:
            raise TooLargeError(
                f"{path} holds {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}. Split the model."
            )
        return cls(str(path), read_text(path, error=ModelError))

    @classmethod
    def of(cls, content: str, file: str) -> "Text":
        """Text from memory, as reading it from a file would give it."""
        return cls(file, content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))

    def line(self, offset: int) -> int:
        return self.content.count("\n", 0, offset) + 1

    def error(self, offset: int, message: str, kind: type[UnswayedError] = ModelError) -> UnswayedError:
        column = offset - self.content.rfind("\n", 0, offset)
        return kind(f"{self.file}, line {self.line(offset)}, column {column}: {message}")


def shown(name: str) -> str:
    """A piece of the input, fit to stand in a message."""
    return repr(name if len(name) <= 60 else name[:57] + "...")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_lower_case = {other.lower()[:100]: other for other in islice(known, 20_000)}
    nearest = get_close_matches(name.lower()[:100], by_lower_case, n=1)
    return f" Did you mean {shown(by_lower_case[nearest[0]])}?" if nearest else ""


def listed(names: Iterable[str]) -> str:
    first = list(islice(names, 9))
    return ", ".join(map(shown, first[:8])) + (", ..." if len(first) > 8 else "")
