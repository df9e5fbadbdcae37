"""What all commands share: data goes to standard output, and messages and progress to standard error."""

import sys
from enum import IntEnum
from typing import Annotated

import typer

from unswayed.display import to_json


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


def print_json(value: object) -> None:
    print(to_json(value), flush=True)
