"""`unswayed fit` on the public pipelines: fitted on the even rows, tested on the odd."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import command, parser, show, table
from operating_points import FEATURES
from scipy.special import betaincinv, ndtr, ndtri
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import unswayed
from unswayed.model.formulas import Not, Or

HIERARCHIES = ("imclef07a", "enron", "cellcycle_fun")
RADII = (0.5, 1, 2, 3)
VOTES = 100_000
ALPHA = 0.001


def fit_even_rows(folder, scores, *options):
    """The fitted reasoner, and what the command used."""
    with tempfile.TemporaryDirectory() as scratch:
        even, fitted = Path(scratch, "even.parquet"), Path(scratch, "new.mln")
        scores[::2].write_parquet(even)
        used = command("fit", folder / "rules.mln", even, "-o", fitted, *options)
        return unswayed.load(fitted), used


def stacked_accuracies(votes, features):
    """Multinomial regression, certified in closed form on intervals that share alpha."""
    counts = votes.drop("label").to_numpy()
    regression = LogisticRegression(max_iter=1000)
    regression.fit(features((counts[::2] + 0.5) / (VOTES + 1)), votes["label"][::2])
    true = np.searchsorted(regression.classes_, votes["label"][1::2].to_numpy())
    tail = ALPHA / (2 * counts.shape[1])
    lower = np.nan_to_num(betaincinv(counts[1::2], VOTES - counts[1::2] + 1, tail), nan=0.0)
    upper = np.nan_to_num(betaincinv(counts[1::2] + 1, VOTES - counts[1::2], 1 - tail), nan=1.0)
    leads = regression.coef_[true][:, None] - regression.coef_
    for radius in RADII:
        ends = [
            features(ndtr(ndtri(end) + move))[:, None] for end, move in ((lower, -radius), (upper, radius))
        ]
        margins = np.minimum(leads * ends[0], leads * ends[1]).sum(axis=2)
        margins += regression.intercept_[true][:, None] - regression.intercept_
        yield np.mean((margins > 0).sum(axis=1) == len(regression.classes_) - 1)


def road_signs(data):
    folder = data / "pipelines/roadsign"
    votes = pl.read_csv(folder / "votes.csv")

    def accuracies(reasoner):
        threats = [unswayed.Smoothing(radius, 1, VOTES) for radius in RADII]
        return [
            reasoner.evaluate(votes[1::2], t, query="class", verdicts_only=True).accuracies[0]
            for t in threats
        ]

    written = accuracies(unswayed.load(folder / "rules.mln"))
    shares = {
        "Main sensor alone": [found.sensors_certified_accuracy for found in written],
        "Rules as written": [found.certified_accuracy for found in written],
    }
    for name, features in FEATURES.items():
        shares[f"Stacking on {name}"] = list(stacked_accuracies(votes, features))
    for radius in RADII:
        reasoner, _ = fit_even_rows(folder, votes, "--radius", radius, "--sigma", 1, "--votes", VOTES)
        shares[f"Fitted at {radius}"] = [found.certified_accuracy for found in accuracies(reasoner)]
    rows = ([name, *(f"{share:.4f}" for share in line)] for name, line in shares.items())
    return table(["Certified accuracy at r/sigma", *RADII], rows)


def hierarchies(data):
    def row(name):
        folder = data / "pipelines" / name
        scores, written = pl.read_parquet(folder / "scores.parquet"), unswayed.load(folder / "rules.mln")
        reasoner, _ = fit_even_rows(folder, scores)
        atoms, odd = [atom for atom in scores.columns if not atom.startswith("label:")], scores[1::2]
        truth = odd.select(f"label:{atom}" for atom in atoms).to_numpy().ravel()
        frames = (odd, written.marginals(odd), reasoner.marginals(odd))
        answers = [frame.select(atoms).to_numpy().ravel().astype(float) for frame in frames]
        marginals, above = frames[-1].select(written.columns).to_numpy(), 0
        for rule in written.model.rules:
            match rule.formula:
                case Or((Not(child), parent)):
                    above += np.count_nonzero(marginals[:, child.variable] > marginals[:, parent.variable])
        precisions = [f"{average_precision_score(truth, p):.4f}" for p in answers]
        return name, *precisions, *(f"{log_loss(truth, p):.5f}" for p in answers), above

    others = "as written", "fitted"
    header = [
        "Hierarchy",
        "Average precision: raw",
        *others,
        "Log-loss: raw",
        *others,
        "Children above parents",
    ]
    return table(header, map(row, HIERARCHIES))


def guardrail(data):
    folder = data / "pipelines/guardrail"
    scores = pl.read_csv(folder / "scores.csv")

    def row(name, reasoner):
        unsafe, truth = reasoner.probability("unsafe", scores[1::2]), scores[1::2]["label:unsafe"].to_numpy()
        figures = ((unsafe > 0.5) == truth).mean(), roc_auc_score(truth, unsafe), log_loss(truth, unsafe)
        return name, f"{(unsafe > 0.5).sum()} of {len(truth)}", *(f"{value:.3f}" for value in figures)

    return table(
        ["Guardrail", "Flagged at 0.5", "Accuracy", "Area under ROC", "Log-loss"],
        [
            row("As written", unswayed.load(folder / "rules.mln")),
            row("Fitted", fit_even_rows(folder, scores)[0]),
        ],
    )


def main():
    parts = {part.__name__: part for part in (road_signs, hierarchies, guardrail)}
    options = parser(__doc__, parts).parse_args()
    for name in options.only or parts:
        show(parts[name](options.data))


if __name__ == "__main__":
    main()
