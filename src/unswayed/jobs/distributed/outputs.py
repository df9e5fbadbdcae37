"""Where results go: to one file, which the caller writes, or to a folder, which the workers fill.

Dask may run a task twice, and a worker may end in the middle of a write. So each attempt writes under a name
of its own, and only the attempts that were reported back are moved into the folder.
"""

import itertools
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from unswayed.errors import OptionError, OutputError
from unswayed.files import StrPath, is_stream
from unswayed.tables import check_output, table_writer, write_table

_PART = re.compile(r"unswayed-\d{9}\.parquet")


@dataclass(frozen=True)
class Courier:
    """A worker's side of an output. What it returns goes to the caller's side."""

    attempts: Path | None

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame | str:
        if self.attempts is None:
            return frame
        if not self.attempts.is_dir():
            raise OutputError(
                f"A worker cannot see {self.attempts.parents[1]}. Choose a shared folder, or a single file."
            )
        name = f"{secrets.token_hex(8)}.parquet"
        write_table(frame, self.attempts / name)
        return name


def is_folder(path: StrPath) -> bool:
    return not is_stream(path) and (Path(path).is_dir() or not Path(path).suffix)


def _check_folder(path: StrPath) -> None:
    folder = Path(path)
    if folder.is_file():
        raise OutputError(f"{path} is a file. Name a folder, or a file with a table's extension.")
    if not folder.is_dir():
        return
    for entry in folder.iterdir():
        if not (_PART.fullmatch(entry.name) and entry.is_file()):
            raise OutputError(
                f"{path} holds {entry.name}, which is not an earlier result. Name a new folder."
            )


def check_outputs(outputs: Sequence[StrPath], inputs: Sequence[StrPath | None], *, folders: bool) -> None:
    """Refuse outputs that clash with each other or with an input. Only a cluster writes `folders`."""
    for one, other in itertools.permutations(outputs, 2):
        if Path(one).resolve().is_relative_to(Path(other).resolve()):
            raise OptionError(f"The two outputs {one} and {other} overlap. Give each a path of its own.")
    for path in outputs:
        if not (folders and is_folder(path)):
            check_output(path, inputs)
            continue
        target = Path(path).resolve()
        for source in (Path(source).resolve() for source in inputs if source):
            if target.is_relative_to(source) or source.is_relative_to(target):
                raise OutputError(f"{path} overlaps the input {source}. Choose another path for the output.")
        _check_folder(path)


@contextmanager
def _folder(path: StrPath) -> Iterator[tuple[Courier, Callable[[Any], None]]]:
    target = Path(path).resolve()
    numbers = itertools.count()
    staging = target.with_name(f".{secrets.token_hex(6)}.{target.name[-60:]}")
    attempts = staging / "attempts"
    parts = staging / "parts"
    old = staging / "old"

    def accept(name: str) -> None:
        (attempts / name).rename(parts / f"unswayed-{next(numbers):09}.parquet")

    try:
        attempts.mkdir(parents=True)
        parts.mkdir()
        if target.is_dir():  # a private folder stays private, also while it is being written
            shutil.copymode(target, staging)
            shutil.copymode(target, parts)
        yield Courier(attempts), accept
        _check_folder(path)
        try:
            if target.is_dir():
                target.rename(old)
            parts.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
    except OSError as cause:
        raise OutputError(f"Cannot write {path}: {cause.strerror or cause}. Nothing was changed.") from None
    finally:
        if target.exists() or not old.exists():
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def open_output(path: StrPath) -> Iterator[tuple[Courier, Callable[[Any], None]]]:
    """The workers' side, and a function that takes what they return, in the order of the rows."""
    if is_folder(path):
        with _folder(path) as sides:
            yield sides
    else:
        with table_writer(path) as write:
            yield Courier(None), write
