"""The reduction from COUNTING to ROBUSTNESS: its error and its queries, and a plot of Y(beta).

python benchmarks/counting.py [--plot docs/images/tilt.svg]
"""

import argparse
import math

import numpy as np
from harness import show, table
from scipy.special import expit

from unswayed import count_by_robustness, decide_robustness, parse_rules
from unswayed.certify import Verdict


def with_odds_against(ratio):
    return parse_rules(f"latent q\n{-math.log(ratio)} q")


def largest_change(model, beta, reach):
    """Y(beta), read from the oracle by bisecting delta."""
    low, high = 0.0, 1.0
    for _ in range(12):
        delta = (low + high) / 2
        answer = decide_robustness(model, "q", {"q": expit(beta)}, epsilon=reach, delta=delta, rules=False)
        low, high = (low, delta) if answer.verdict is Verdict.CERTIFIED else (delta, high)
    return high


def plot(path, log_ratio=2.0, reach=2.0):
    from matplotlib.figure import Figure

    model, betas = parse_rules(f"{-log_ratio} q"), log_ratio + np.linspace(-7, 7, 141)
    axes = Figure(figsize=(6, 3), layout="constrained").subplots()
    axes.plot(betas, [largest_change(model, beta, reach) for beta in betas])
    axes.axhline(math.tanh(reach / 4), color="grey", linestyle=":", label=r"$\tanh(\epsilon/4)$")
    axes.axvline(log_ratio, color="grey", linestyle="--", label=r"$\ln R$")
    axes.set(xlabel=r"Tilt $\beta$", ylabel=r"$Y(\beta)$", ylim=(0, 0.5))
    axes.legend(frameon=False, loc="center right")
    axes.figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot")
    path = parser.parse_args().plot
    models = {ratio: with_odds_against(ratio) for ratio in np.logspace(-6, 6, 49)}

    def row(error):
        counts = {ratio: count_by_robustness(model, "q", error=error) for ratio, model in models.items()}
        worst = max(abs(count.estimate * (1 + ratio) - 1) for ratio, count in counts.items())
        return error, f"{worst:.4f}", max(count.queries for count in counts.values()), f"{error**-2:,.0f}"

    header = ["Error allowed", "Worst error", "Most queries", "1/error²"]
    show(table(header, map(row, (0.2, 0.1, 0.05, 0.02, 0.01))))
    if path:
        plot(path)


if __name__ == "__main__":
    main()
