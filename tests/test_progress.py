import io
import sys
import time

from unswayed import progress as bars


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_quick_work_shows_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(bars, "_QUIET_SECONDS", 600)
    with bars.progress("Compiling", 2) as advance:
        advance(1)
    assert not terminal.getvalue()


def test_slow_work_shows_its_nested_bars_and_then_gives_back_the_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(bars, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with bars.progress("Reasoning", 2) as advance, bars.progress("Compiling"):
        advance(1)
        deadline = time.monotonic() + 30
        wanted = ("Reasoning", "50%", "Compiling")
        while not all(word in terminal.getvalue() for word in wanted) and time.monotonic() < deadline:
            time.sleep(0.01)
    assert all(word in terminal.getvalue() for word in wanted)
    assert sys.stderr is terminal
