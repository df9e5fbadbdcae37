"""Smoothing: the draws that stopping early saves, and error rates.

python benchmarks/smoothing.py [--only draws|errors]
"""

import sys
from pathlib import Path

import numpy as np
from harness import parser, show, table
from scipy.special import expit, ndtr

from unswayed import Pipeline, Sensor, Smoothed, parse_rules

KINDS = {
    "Around": {"route": "around"},
    "Through, votes": {"route": "through"},
    "Through, soft": {"route": "through", "soft": True},
}


def draws():
    """On the digits example's real images. Only the lone classifier is also run to the end, which is slow."""
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    import digits

    train_images, train_digits, images, _ = next(digits.halves(0))
    alone, reasoned = digits.pipelines(train_images, train_digits)
    images, sigma = images[:300], digits.SIGMA
    full = Smoothed(alone, sigma=sigma, seed=1).certify(images, query="class").radius
    header = [
        "Pipeline",
        "r/sigma",
        "Median draws",
        "Mean draws",
        "Times fewer",
        "Certified",
        "With all 100,000",
    ]
    lines = []
    for name, pipeline, route in (
        ("Digit classifier alone", alone, "around"),
        ("With attributes, around", reasoned, "around"),
        ("With attributes, through", reasoned, "through"),
    ):
        for ratio in (0.5, 1, 2):
            found = Smoothed(pipeline, sigma=sigma, route=route, seed=1).verify(
                images, ratio * sigma, query="class"
            )
            cells = (
                *(name, ratio, f"{np.median(found.draws):,.0f}", f"{found.draws.mean():,.0f}"),
                *(f"{100_000 / found.draws.mean():.0f}", f"{found.certified.mean():.3f}"),
                f"{np.mean(full >= ratio * sigma):.3f}" if pipeline is alone else "-",
            )
            lines.append(cells)
    return table(header, lines)


def errors(rows=2000, alpha=0.1):
    """Simulated rows lie just short of a linear boundary's radius, so every certificate is an error."""
    inputs = 1 - 1e-9 * np.arange(1, rows + 1)[:, None]

    def row(name, kind):
        sensor = Sensor(expit if kind.get("soft") else ndtr, "a")
        smoothed = Smoothed(
            Pipeline(parse_rules("0 a"), sensor), sigma=1, draws=2000, alpha=alpha, seed=0, **kind
        )
        wrong = smoothed.certify(inputs).radius >= 1, smoothed.verify(inputs, 1.0).certified
        return name, *(f"{cases.mean():.4f}" for cases in wrong)

    return table(["Route", "Wrong, with all 2,000 draws", "Stopping early"], map(row, KINDS, KINDS.values()))


def main():
    parts = {"draws": draws, "errors": errors}
    for name in parser(__doc__, parts).parse_args().only or parts:
        show(parts[name]())


if __name__ == "__main__":
    main()
