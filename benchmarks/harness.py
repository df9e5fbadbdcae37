"""What every benchmark shares: arguments, the reference data, clocks and tables."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"), "1"
)

# A child inherits its parent's peak memory, so a small process starts the command and reports on it.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
if done.returncode:
    sys.exit(f"{' '.join(sys.argv[3:])} ended with status {done.returncode}:\\n{done.stderr}")
print(wall, used.ru_utime + used.ru_stime, used.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10))
"""


class Data:
    """The folder of public data. Without it a benchmark is skipped."""

    def __init__(self, folder):
        self.folder = Path(folder).resolve()

    def __truediv__(self, name):
        if not self.folder.is_dir():
            sys.exit(f"Skipped: there is no reference data at {self.folder}. Name its folder with --data.")
        return self.folder / name


def parser(description, parts=()):
    """With `--data` and, if there are parts to choose from, `--only`."""
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    made.add_argument("--data", type=Data, default="../shared/data", help="default: %(default)s")
    if parts:
        made.add_argument("--only", action="extend", nargs="+", choices=parts, metavar="PART")
        made.epilog = f"Parts: {' '.join(parts)}"
    return made


def timed(run, *arguments, **options):
    """The result of one call, and its CPU seconds."""
    start = time.process_time()
    return run(*arguments, **options), time.process_time() - start


def seconds(run, *arguments, spell=0.05, tries=3, clock=time.process_time):
    """Seconds a call, in the fastest of a few spells. Calls of over a second get two tries.

    The first call loads kernels and fills caches, so it counts only if it is the fastest.
    """

    def mean_of(calls):
        start = clock()
        for _ in range(calls):
            run(*arguments)
        return (clock() - start) / calls

    best = min(mean_of(1), mean_of(1))
    for _ in range(tries if best < 1 else 0):
        best = min(best, mean_of(int(spell / max(best, 1e-6)) + 1))
    return best


class Usage(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def command(*arguments, all_cores=False, **variables):
    """What `unswayed ARGUMENTS` uses as a new process with these environment variables."""
    inherited = {name: value for name, value in os.environ.items() if name not in ONE_THREAD}
    line = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "unswayed", *map(str, arguments)]
    report = subprocess.check_output(line, env=inherited | ({} if all_cores else ONE_THREAD) | variables)
    return Usage(*map(float, report.split()))


def figure(number):
    """Two significant digits below 100, and three above."""
    rounded = float(f"{number:.{2 if number < 100 else 3}g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:#.2g}"


def duration(spent):
    unit, scale = next(pair for pair in _UNITS if spent * pair[1] >= 0.995 or pair[0] == "ns")
    return f"{figure(spent * scale)} {unit}"


_UNITS = ("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)


def table(header, rows):
    """Markdown, ending in an empty line so that tables can be joined."""
    top, *lines = (f"| {' | '.join(map(str, cells))} |\n" for cells in (header, *rows))
    return f"{top}{'|---' * len(header)}|\n{''.join(lines)}\n"


def show(markdown):
    print(markdown, end="", flush=True)
