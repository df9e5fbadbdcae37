"""Ctrl-C and SIGTERM both unwind the job, so that it removes its scratch files."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_TO_REMINDER = 0.5


def _is_unwinding() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _interrupt(number: int, frame: object) -> None:
    # An exception that lands inside a compiled library's callback can be swallowed, so keep asking.
    reminder = threading.Timer(_SECONDS_TO_REMINDER, _thread.interrupt_main, [signal.SIGTERM])
    reminder.daemon = True
    reminder.start()
    if number == signal.SIGINT or not _is_unwinding():
        raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[None]:
    """For the whole life of the process."""
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is for a shell's background job
        signal.signal(signal.SIGINT, _interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, lambda number, frame: None)  # a last reminder may still be on its way
