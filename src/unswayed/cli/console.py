"""What all commands share: data goes to standard output, and messages and progress to standard error."""

import dataclasses
import json
import math
import os
import sys
from collections.abc import Mapping
from enum import Enum, IntEnum
from typing import Annotated

import typer


class ExitCode(IntEnum):
    OK = 0
    CHECK_FAILED = 1
    BAD_INPUT = 2
    TOO_LARGE = 3
    CANNOT_WRITE = 4
    MISSING_EXTRA = 5
    INTERRUPTED = 130
    PIPE_CLOSED = 141


JsonFlag = Annotated[bool, typer.Option("--json", help="Print the summary as JSON on standard output.")]


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Enum):
        return value.value if isinstance(value.value, str) else value.name.lower()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: object) -> None:
    """Print dataclasses, mappings, arrays and paths as strict JSON, in which NaN and infinity are null."""
    print(json.dumps(_plain(value), indent=2, allow_nan=False), flush=True)
