"""Marginals beside KLay, pyAgrum, pgmpy and PySDD, then threads, start-up and streaming.

Scores are simulated.

python benchmarks/marginals.py [--data FOLDER] [--only PART]...
"""

import argparse
import importlib
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import unswayed

MODELS = ["dog", "tax25", "tax1000", "guard36", "grid10"]
NETWORKS = ["alarm", "insurance", "hepar2", "win95pts"]
BATCHES = [1024, 8192, 65536]


def seconds(run, least=0.15, clock=time.process_time):
    """The fastest of three spells, after one call to warm up."""
    run()
    spells = []
    for _ in range(3):
        start, calls = clock(), 0
        while clock() - start < least:
            run()
            calls += 1
        spells.append((clock() - start) / calls)
    return min(spells)


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def best_rate(klay, reasoner, make, columns):
    """Rows a second at the best batch size, which is how KLay is timed too."""
    sizes = [size for size in BATCHES if size * reasoner.engine.cost < 1e9] or BATCHES[:1]
    frames = [make({name: values[:size].copy() for name, values in columns.items()}) for size in sizes]
    return max(klay.rows_per_second(partial(reasoner.marginals, frame), len(frame)) for frame in frames)


def rule_case(klay, name):
    atoms, rules = klay.benchmark_rules(name)
    scores = np.random.default_rng(1).uniform(0.02, 0.98, (8192 if atoms > 100 else BATCHES[-1], atoms))
    likelihoods = np.stack([1 - scores[:8192], scores[:8192]], axis=2).reshape(8192, -1)
    reasoner = unswayed.Reasoner(unswayed.parse_rules(klay.as_mln(rules)), threads=1)
    columns = {f"x{atom}": scores[:, atom] for atom in range(atoms)}
    states = {name: 2 * atom + 1 for atom, name in enumerate(columns)}
    return reasoner, columns, ([2] * atoms, klay.as_factors(rules), likelihoods), states


def network_case(data, name):
    """Soft evidence on every leaf."""
    reasoner = unswayed.load(data / f"networks/bif/{name}.bif", threads=1)
    model = reasoner.model
    leaves = set(range(len(model.variables))) - {v for table in model.tables for v in table.scope[:-1]}
    draw = np.random.default_rng(1)
    columns = {
        n: draw.uniform(0.05, 1, BATCHES[-1]) for n, a in model.columns.items() if a.variable in leaves
    }
    likelihoods = np.array([columns.get(n, np.ones(8192))[:8192] for n in model.columns]).T.copy()
    peer = [v.size for v in model.variables], [(t.scope, t.values) for t in model.tables], likelihoods
    return reasoner, columns, peer, {name: state for state, name in enumerate(model.columns)}


def beside_klay(data, klay):
    def rows(names, case):
        ratios = []
        for name in names:
            reasoner, columns, peer, states = case(name)
            expected = klay.klay_marginals(*peer[:2])[0](peer[2][:4])[:, list(states.values())]
            ours = reasoner.marginals(pd.DataFrame(columns).head(4))[list(states)]
            np.testing.assert_allclose(ours, expected, atol=1e-9)
            theirs = klay.best_klay_rate(*peer)
            rates = [best_rate(klay, reasoner, make, columns) for make in (pd.DataFrame, pl.DataFrame)]
            ratios.append([rate / theirs for rate in rates])
            yield [name, f"{theirs:,.0f}", f"{rates[0]:,.0f}", *(f"{ratio:.1f}" for ratio in ratios[-1])]
        means = (statistics.geometric_mean(kind) for kind in zip(*ratios, strict=True))
        yield ["**geometric mean**", "", "", *(f"**{mean:.1f}**" for mean in means)]

    header = ["KLay, rows/s", "unswayed, rows/s", "Ratio, pandas", "Ratio, polars"]
    table(["Model", *header], rows(MODELS, partial(rule_case, klay)))
    table(["Network", *header], rows(NETWORKS, partial(network_case, data)))


def beside_network_tools(data, klay):
    import pyagrum
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    pyagrum.setNumberOfThreads(1)
    logging.disable(logging.WARNING)

    def row(name):
        path = str(data / f"networks/bif/{name}.bif")
        reasoner, columns, _, _ = network_case(data, name)
        variables = [variable.name for variable in reasoner.model.variables]
        inference = pyagrum.LazyPropagation(pyagrum.loadBN(path))
        evidence = [{}, {}]
        for column, values in columns.items():
            for index, one in enumerate(evidence):
                one.setdefault(column.partition("=")[0], []).append(float(values[index]))
        inference.setEvidence(evidence[0])

        def agrum():
            for one in evidence:
                inference.updateEvidence(one)
                inference.makeInference()
                posteriors = [inference.posterior(variable) for variable in variables]
            return posteriors

        ours = reasoner.marginals(pd.DataFrame(columns).head(2)).iloc[1]
        np.testing.assert_allclose(ours, np.concatenate([p.toarray() for p in agrum()]), atol=1e-5)
        ratio = best_rate(klay, reasoner, pd.DataFrame, columns) * seconds(agrum) / len(evidence)
        first = seconds(lambda: unswayed.load(path).marginals())
        theirs = seconds(
            lambda: VariableElimination(BIFReader(path).get_model()).query(
                variables[-1:], show_progress=False
            )
        )
        return [name, f"{ratio:,.0f}", f"{first * 1e3:.0f} ms", f"{theirs * 1e3:.0f} ms"]

    table(
        ["Network", "Rows/s, times pyAgrum", "File to first answer", "pgmpy, one query"], map(row, NETWORKS)
    )


def elimination_vtree(klay, atoms, rules):
    """The text of a vtree that branches on atoms in the order of min-fill, with each rule under its atoms."""
    order, separators = klay.min_fill(atoms, klay.as_factors(rules))
    lines, below = [], {atom: [] for atom in [*order, None]}

    def node(kind, *parts):
        lines.append(" ".join(map(str, (kind, len(lines), *parts))))
        return len(lines) - 1

    def joined(nodes):
        half = len(nodes) // 2
        return node("I", joined(nodes[:half]), joined(nodes[half:])) if half else nodes[0]

    for index, (_, a, b, _) in enumerate(rules, atoms + 1):
        below[min(a, b, key=order.index)].append(node("L", index))
    for atom in order:
        leaf, parent = node("L", atom + 1), min(separators[atom], key=order.index, default=None)
        below[parent].append(node("I", leaf, joined(below[atom])) if below[atom] else leaf)
    joined(below[None])
    return "\n".join([f"vtree {len(lines)}", *lines, ""])


def pysdd_marginals(klay, atoms, rules):
    """A minimised SDD of implications, with one more variable for each, which carries its weight."""
    from pysdd.sdd import SddManager, Vtree

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "order.vtree").write_text(elimination_vtree(klay, atoms, rules))
        manager = SddManager.from_vtree(Vtree.from_file(os.fsencode(Path(folder, "order.vtree"))))
    root = manager.true()
    for index, (_, a, b, _) in enumerate(rules, atoms + 1):
        root &= manager.literal(index).equiv(~manager.literal(a + 1) | manager.literal(b + 1))
    root.ref()
    manager.minimize_limited()
    counter, total = root.wmc(log_mode=False), atoms + len(rules)
    weights = np.ones(2 * total)  # the literals from -total to total, without 0
    weights[total + atoms :] = np.exp([rule[3] for rule in rules])

    def marginals(scores):
        weights[total : total + atoms], weights[total - atoms : total] = scores, 1 - scores[::-1]
        counter.set_literal_weights_from_array(weights)
        counter.propagate()
        return [counter.literal_pr(atom) for atom in range(1, atoms + 1)]

    marginals.keeps = manager, root
    return marginals


def one_row(data, klay):
    reasoner, columns, _, _ = rule_case(klay, "guard36")
    row = {name: float(values[0]) for name, values in columns.items()}
    scores, theirs = np.array([*row.values()]), pysdd_marginals(klay, *klay.benchmark_rules("guard36"))
    np.testing.assert_allclose([reasoner.marginals(row)[name] for name in row], theirs(scores), atol=1e-9)

    def hundred(function, argument):
        return seconds(lambda: [function(argument) for _ in range(100)]) / 100

    times = hundred(reasoner.marginals, row), hundred(theirs, scores)
    cells = [f"{spent * 1e6:.1f} µs" for spent in times]
    table(
        ["One row", "unswayed, a dict", "PySDD, an array", "Share"],
        [["guard36", *cells, f"{times[0] / times[1]:.2f}"]],
    )


def two_cores(data, klay):
    def row(name):
        one, columns, _, _ = rule_case(klay, name)
        frame = pd.DataFrame(columns).sample(
            int(2e9 / (one.engine.cost + 20 * len(columns))) // 8, replace=True
        )
        reasoners = one, unswayed.Reasoner(one.model, threads=2)
        times = [
            seconds(partial(reasoner.marginals, frame), 0.3, time.perf_counter) for reasoner in reasoners
        ]
        return [name, f"{len(frame):,}", f"{times[0] / times[1]:.2f}"]

    table(["Model", "Rows", "Two cores, times one"], map(row, MODELS))


def command(*arguments, **environment):
    """Wall and CPU seconds, and peak megabytes. A small process starts it, as a child inherits the peak."""
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"
    )
    line = [sys.executable, "-c", launcher, sys.executable, "-m", "unswayed", *map(str, arguments)]
    return tuple(map(float, subprocess.check_output(line, env=os.environ | environment).split()))


def start_up(data, klay):
    rules, scores = data / "pipelines/guardrail/rules.mln", data / "pipelines/guardrail/scores.csv"
    with tempfile.TemporaryDirectory() as cache:
        lines = {
            "--help": ["--help"],
            "infer": ["infer", rules, scores],
            "certify": ["certify", rules, scores, "--shift", 0.1],
        }

        def row(name):
            first, *later = (command(*lines[name], NUMBA_CACHE_DIR=f"{cache}/{name}") for _ in range(4))
            return [f"`{name}`", *(f"{cpu:.2f} s ({wall:.2f} s)" for wall, cpu, _ in (first, min(later)))]

        table(["Command", "First run, CPU (wall)", "Later runs, CPU (wall)"], map(row, lines))


def streaming(data, klay):
    folder = data / "pipelines/roadsign"
    signs, draw = pl.read_csv(folder / "scores.csv"), np.random.default_rng(1)

    def row(scratch, rows, extension):
        # Real rows with a little noise, since repeated ones would compress to nothing.
        base = signs.sample(min(rows, 10**6), with_replacement=True, seed=1)
        noise = pl.Series(draw.uniform(0.99, 1, len(base)))
        scores = pl.concat([base.with_columns(pl.exclude("label") * noise).lazy()] * (rows // len(base)))
        source, target = Path(scratch, f"in.{extension}"), Path(scratch, f"out.{extension}")
        scores.sink_csv(source) if extension == "csv" else scores.sink_parquet(source, row_group_size=1 << 20)
        wall, cpu, peak = command("infer", folder / "rules.mln", source, "-o", target)
        return [extension, f"{rows:,}", f"{cpu:.1f} s ({wall:.1f} s)", f"{peak:.0f} MB"]

    with tempfile.TemporaryDirectory() as scratch:
        cases = [(10**6, "csv"), (10**6, "parquet"), (10**7, "parquet")]
        table(
            ["Road signs, file to file", "Rows", "CPU (wall)", "Peak memory"],
            (row(scratch, *case) for case in cases),
        )


PARTS = {
    part.__name__: part
    for part in (beside_klay, beside_network_tools, one_row, two_cores, start_up, streaming)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--only", choices=PARTS, action="append")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        sys.exit(f"Skipped: there is no reference data at {arguments.data}. Name its folder with --data.")
    warnings.simplefilter("ignore")  # the peers' own
    sys.path.append(str(arguments.data.parent / "tools"))
    klay = importlib.import_module("klay_baseline")
    for name in arguments.only or PARTS:
        PARTS[name](arguments.data, klay)


if __name__ == "__main__":
    main()
