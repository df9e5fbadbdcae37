"""Progress bars on standard error, for work that turns out to be slow."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_QUIET_SECONDS = 1.0  # work that ends sooner shows nothing, and never pays for importing rich

_lock = threading.Lock()
_display: "Progress | None" = None  # a terminal takes one live display, which all bars share


class _Bar:
    """One line of the display, which counts from its start and shows later."""

    def __init__(self, description: str, total: float | None) -> None:
        self._description = description
        self._total = total
        self._done = 0.0
        self._task: TaskID | None = None
        self._closed = False

    def show(self) -> None:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        global _display
        with _lock:
            if self._closed:
                return
            if _display is None:
                _display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                _display.start()
            self._task = _display.add_task(
                escape(self._description),
                total=self._total,
                completed=self._done,  # type: ignore[arg-type]
            )

    def advance(self, amount: float) -> None:
        with _lock:
            self._done += amount
            if _display is not None and self._task is not None:
                _display.update(self._task, completed=self._done)

    def close(self) -> None:
        global _display
        with _lock:
            self._closed = True
            if _display is None or self._task is None:
                return
            _display.remove_task(self._task)
            self._task = None
            if not _display.task_ids:
                _display.stop()
                _display = None


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar once the work has lasted a second, on a terminal only. Bars may nest, in any thread.

    Args:
        description: What is being done.
        total: The amount at which the bar is full. With none, the bar only shows that work goes on.

    Yields:
        A function that advances the bar by some amount.
    """
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda amount: None
        return
    bar = _Bar(description, total)
    timer = threading.Timer(_QUIET_SECONDS, bar.show)
    timer.daemon = True
    timer.start()
    try:
        yield bar.advance
    finally:
        timer.cancel()
        bar.close()
        timer.join()
