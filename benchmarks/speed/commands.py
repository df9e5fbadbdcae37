"""The command as a whole process: starting, streaming large files, fitting and writing reports."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from fit import HIERARCHIES, VOTES, fit_even_rows
from harness import command, duration, table

from speed.workloads import SEED


def start_up(data):
    files = data / "pipelines/guardrail/rules.mln", data / "pipelines/guardrail/scores.csv"

    def row(verb, *arguments):
        with tempfile.TemporaryDirectory() as cache:
            runs = [command(verb, *arguments, all_cores=True, NUMBA_CACHE_DIR=cache) for _ in range(4)]
        best = min(runs[1:])
        return f"`{verb}`", duration(runs[0].wall), duration(best.wall), f"{best.megabytes:.0f} MB"

    return table(
        ["Command", "First run", "Later runs", "Peak memory"],
        [row("--help"), row("infer", *files), row("certify", *files, "--shift", 0.1)],
    )


def streaming(data):
    folder = data / "pipelines/roadsign"
    # Real rows with a little noise, since repeated ones would compress to nothing.
    signs = pl.read_csv(folder / "scores.csv").sample(10**6, with_replacement=True, seed=SEED)
    noise = pl.Series(np.random.default_rng(SEED).uniform(0.99, 1, len(signs)))
    million = signs.with_columns(pl.exclude("label") * noise).lazy()

    def row(name, millions):
        with tempfile.TemporaryDirectory() as scratch:
            source, target = (Path(scratch, f"{stem}.{name.lower()}") for stem in ("in", "out"))
            scores = pl.concat([million] * millions)
            scores.sink_csv(source) if name == "CSV" else scores.sink_parquet(source, row_group_size=1 << 20)
            used = command("infer", folder / "rules.mln", source, "-o", target, all_cores=True)
        return (
            name,
            f"{millions * 10**6:,}",
            duration(used.wall),
            duration(used.cpu),
            f"{used.megabytes:.0f} MB",
        )

    header = ["Format", "Rows", "Wall clock", "CPU time", "Peak memory"]
    return table(header, [row("CSV", 1), row("Parquet", 1), row("Parquet", 10)])


def fitting(data):
    def row(name, scores, threat, *options):
        used = fit_even_rows(data / "pipelines" / name, scores, *options)[1]
        return name, threat, f"{len(scores[::2]):,}", duration(used.cpu), f"{used.megabytes:.0f} MB"

    votes = pl.read_csv(data / "pipelines/roadsign/votes.csv")
    rows = [
        row(name, pl.read_parquet(data / f"pipelines/{name}/scores.parquet"), "none") for name in HIERARCHIES
    ]
    rows.append(row("roadsign", votes, "r/sigma = 1", "--radius", 1, "--sigma", 1, "--votes", VOTES))
    return table(["Pipeline", "Threat", "Rows", "CPU time", "Peak memory"], rows)


def reports(data):
    def row(atoms, rows):
        values = np.random.default_rng(SEED).beta(0.3, 0.3, (rows, atoms))
        with tempfile.TemporaryDirectory() as scratch:
            rules, scores, page = (Path(scratch, name) for name in ("tree.mln", "in.parquet", "page.html"))
            rules.write_text("\n".join(f"3 n{child} => n{child // 2}" for child in range(2, atoms + 1)))
            pl.DataFrame(values, [f"n{atom}" for atom in range(1, atoms + 1)]).write_parquet(scores)
            line = "certify", rules, scores, "--shift", 0.05, "-o", Path(scratch, "out.parquet")
            runs = command(*line), command(*line, "--report", page)
            size = f"{page.stat().st_size / 1000:.0f} kB"
        times, peaks = (duration(run.cpu) for run in runs), (f"{run.megabytes:.0f} MB" for run in runs)
        return f"{atoms:,}", f"{rows:,}", *times, *peaks, size

    header = ["Atoms", "Rows", "`certify`", "With `--report`", "Peak memory", "With `--report`", "Page"]
    return table(header, [row(15, 1_000), row(15, 1_000_000), row(4_095, 200)])
