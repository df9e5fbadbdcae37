"""`unswayed fit` on the public pipelines: fitted on the even rows, tested on the odd."""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import unswayed
from unswayed.model.formulas import Not, Or

RADII = (0.5, 1, 2, 3)
VOTES = 100_000


def fitted(folder, table, scratch, *options):
    """The fitted reasoner, and the CPU seconds of the whole command."""
    table[::2].write_parquet(scratch / "even.parquet")
    command = [sys.executable, "-m", "unswayed", "fit", folder / "rules.mln", scratch / "even.parquet"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*command, "-o", scratch / "new.mln", *map(str, options)], check=True, capture_output=True)
    return unswayed.load(scratch / "new.mln"), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def road_signs(folder, scratch):
    votes = pl.read_csv(folder / "votes.csv")

    def accuracies(reasoner):
        threats = [unswayed.Smoothing(radius, 1, VOTES) for radius in RADII]
        return [
            reasoner.evaluate(votes[1::2], t, query="class", verdicts_only=True).accuracies[0]
            for t in threats
        ]

    def show(name, shares, seconds=""):
        print(f"| {name} | {' | '.join(f'{share:.4f}' for share in shares)} | {seconds} |", flush=True)

    print(f"| Certified accuracy at r/sigma | {' | '.join(map(str, RADII))} | Seconds |\n{'|---' * 6}|")
    written = accuracies(unswayed.load(folder / "rules.mln"))
    show("Main sensor alone", [found.sensors_certified_accuracy for found in written])
    show("Rules as written", [found.certified_accuracy for found in written])
    for radius in RADII:
        reasoner, seconds = fitted(folder, votes, scratch, "--radius", radius, "--sigma", 1, "--votes", VOTES)
        show(
            f"Fitted at {radius}",
            [found.certified_accuracy for found in accuracies(reasoner)],
            f"{seconds:.1f}",
        )


def hierarchies(pipelines, scratch):
    print(
        "\n| Hierarchy | Average precision: raw | as written | fitted | Log-loss: raw | as written | fitted "
        f"| Children above parents | Seconds |\n{'|---' * 9}|"
    )
    for folder in (pipelines / name for name in ("imclef07a", "enron", "cellcycle_fun")):
        table, written = pl.read_parquet(folder / "scores.parquet"), unswayed.load(folder / "rules.mln")
        reasoner, seconds = fitted(folder, table, scratch)
        names, odd = [name for name in table.columns if not name.startswith("label:")], table[1::2]
        truth = odd.select(f"label:{name}" for name in names).to_numpy().ravel()
        frames = (odd, written.marginals(odd), reasoner.marginals(odd))
        scores = [frame.select(names).to_numpy().ravel().astype(float) for frame in frames]
        marginals, above = frames[-1].select(written.columns).to_numpy(), 0
        for rule in written.model.rules:
            match rule.formula:
                case Or((Not(child), parent)):
                    above += np.count_nonzero(marginals[:, child.variable] > marginals[:, parent.variable])
        cells = [f"{average_precision_score(truth, p):.4f}" for p in scores]
        cells += [f"{log_loss(truth, p):.5f}" for p in scores]
        print(f"| {folder.name} | {' | '.join(cells)} | {above} | {seconds:.1f} |", flush=True)


def guardrail(folder, scratch):
    table = pl.read_csv(folder / "scores.csv")
    print(f"\n| Guardrail | Flagged at 0.5 | Accuracy | Area under ROC | Log-loss |\n{'|---' * 5}|")
    for name, reasoner in (
        ("As written", unswayed.load(folder / "rules.mln")),
        ("Fitted", fitted(folder, table, scratch)[0]),
    ):
        unsafe, truth = reasoner.probability("unsafe", table[1::2]), table[1::2]["label:unsafe"].to_numpy()
        print(
            f"| {name} | {(unsafe > 0.5).sum()} of {len(truth)} | {((unsafe > 0.5) == truth).mean():.3f} "
            f"| {roc_auc_score(truth, unsafe):.3f} | {log_loss(truth, unsafe):.3f} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    pipelines = parser.parse_args().data / "pipelines"
    with tempfile.TemporaryDirectory() as scratch:
        road_signs(pipelines / "roadsign", Path(scratch))
        hierarchies(pipelines, Path(scratch))
        guardrail(pipelines / "guardrail", Path(scratch))


if __name__ == "__main__":
    main()
