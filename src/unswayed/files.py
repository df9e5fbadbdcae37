"""Reading text, and writing outputs so that a path holds the old content or the new, never a part."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unswayed.errors import DataError, OutputError, UnswayedError

StrPath = str | os.PathLike[str]


def read_text(path: StrPath, *, error: type[UnswayedError] = DataError) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as cause:
        raise error(f"{path}: byte {cause.start} is not UTF-8. Save the file as UTF-8.") from None
    except OSError as cause:
        raise error(f"{path}: {cause.strerror}. Check the path.") from None


def refuse_overwriting(output: StrPath, inputs: Iterable[StrPath | None]) -> None:
    for source in inputs:
        if source and Path(source).exists() and Path(output).exists() and Path(output).samefile(source):
            raise OutputError(f"{output} is also an input. Choose another path for the output.")


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block ends without an error."""
    target = Path(path).resolve()
    scratch = target.with_name(f".{secrets.token_hex(6)}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as cause:
        raise OutputError(f"Cannot write {path}: {cause.strerror or cause}. Nothing was changed.") from None
    finally:
        if scratch.exists():
            scratch.unlink()
