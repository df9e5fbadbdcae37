"""What `certify --report` adds to a run, in CPU time and peak memory, on simulated scores."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_WRITE_SCORES = """
import sys, numpy, polars
atoms, rows = map(int, sys.argv[1:])
values = numpy.random.default_rng(0).beta(0.3, 0.3, (rows, atoms))
polars.DataFrame(values, [f"n{atom}" for atom in range(1, atoms + 1)]).write_parquet("scores.parquet")
"""


def cost(arguments, folder):
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(
        "| Atoms | Rows | CPU s | With the report | Peak MB | With the report | Page kB |\n"
        + "|---" * 7
        + "|"
    )
    command = [
        "-m",
        "unswayed",
        "certify",
        "tree.mln",
        "scores.parquet",
        "--shift",
        "0.05",
        "-o",
        "out.parquet",
    ]
    for atoms, rows in ((15, 1_000), (15, 500_000), (15, 2_000_000), (4_095, 200)):
        with tempfile.TemporaryDirectory() as folder:
            rules = (f"3 n{child} => n{child // 2}" for child in range(2, atoms + 1))
            Path(folder, "tree.mln").write_text("\n".join(rules))
            cost(["-c", _WRITE_SCORES, str(atoms), str(rows)], folder)  # apart, as children inherit our peak
            plain, paged = cost(command, folder), cost([*command, "--report", "page.html"], folder)
            size = Path(folder, "page.html").stat().st_size / 1000
        times, memory = f"{plain[0]:.1f} | {paged[0]:.1f}", f"{plain[1]:.0f} | {paged[1]:.0f}"
        print(f"| {atoms:,} | {rows:,} | {times} | {memory} | {size:.0f} |", flush=True)


if __name__ == "__main__":
    main()
