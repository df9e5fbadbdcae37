"""Smoothing: speed beside the Adversarial Robustness Toolbox, draws saved by stopping early, and error rates.

python benchmarks/smoothing.py [--only speed|draws|errors]...
"""

import argparse
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit, ndtr

from unswayed import Pipeline, Sensor, Smoothed, parse_rules

CLASSES = [f"c{index}" for index in range(10)]
KINDS = {
    "around": {"route": "around"},
    "through, votes": {"route": "through"},
    "through, soft": {"route": "through", "soft": True},
}


def header(*titles):
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def seconds(run):
    start = time.process_time()
    run()
    return time.process_time() - start


def networks():
    """Untrained, since the time does not depend on the weights: name, network, input shape, rows, draws."""
    from torch import nn

    def convolutional(channels, side):
        layers = [nn.Conv2d(channels, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(2 * side**2, 10))

    dense = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    yield "Dense, 64 inputs", dense, (64,), 100, 1000
    yield "Dense, 64 inputs", dense, (64,), 2, 100_000
    yield "Convolutional, 28 x 28", convolutional(1, 28), (1, 28, 28), 1, 10_000
    yield "Convolutional, 3 x 64 x 64", convolutional(3, 64), (3, 64, 64), 1, 1000


def speed():
    """The toolbox gets its best batch size, and one draw to select the class. Ours are the defaults."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing

    torch.set_num_threads(1)
    torch.manual_seed(0)
    rules = parse_rules(f"exactly_one({', '.join(CLASSES)}).")
    header("Model", "Rows x draws", "Toolbox, draws/s", *(f"{kind}: times as fast" for kind in KINDS))
    for name, network, shape, rows, draws in networks():
        inputs = np.random.default_rng(0).random((rows, *shape), np.float32)
        peer = PyTorchRandomizedSmoothing(
            network.eval(),
            torch.nn.CrossEntropyLoss(),
            shape,
            10,
            sample_size=1,
            scale=0.25,
            device_type="cpu",
        )
        pipeline = Pipeline(rules, Sensor(network, CLASSES, activation="softmax"))
        runs = [partial(peer.certify, inputs, draws, size) for size in (128, 1024)] + [
            partial(
                Smoothed(pipeline, sigma=0.25, draws=draws, seed=0, **kind).certify, inputs, progress=False
            )
            for kind in KINDS.values()
        ]
        best = np.min([[seconds(run) for run in runs] for _ in range(3)], axis=0)
        theirs = best[:2].min()
        row(
            name,
            f"{rows} x {draws:,}",
            f"{rows * draws / theirs:,.0f}",
            *(f"{theirs / t:.2f}" for t in best[2:]),
        )


def draws():
    """On the digits example's real images. Only the lone classifier is also run to the end, which is slow."""
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    import digits

    train_images, train_digits, images, _ = next(digits.halves(0))
    alone, reasoned = digits.pipelines(train_images, train_digits)
    images, sigma = images[:300], digits.SIGMA
    full = Smoothed(alone, sigma=sigma, seed=1).certify(images, query="class").radius
    header(
        "Pipeline", "r/sigma", "Median draws", "Mean draws", "Times fewer", "Certified", "With all 100,000"
    )
    for name, pipeline, route in (
        ("Digit classifier alone", alone, "around"),
        ("With attributes, around", reasoned, "around"),
        ("With attributes, through", reasoned, "through"),
    ):
        for ratio in (0.5, 1, 2):
            found = Smoothed(pipeline, sigma=sigma, route=route, seed=1).verify(
                images, ratio * sigma, query="class"
            )
            row(
                *(name, ratio, f"{np.median(found.draws):,.0f}", f"{found.draws.mean():,.0f}"),
                *(f"{100_000 / found.draws.mean():.0f}", f"{found.certified.mean():.3f}"),
                f"{np.mean(full >= ratio * sigma):.3f}" if pipeline is alone else "-",
            )


def errors(rows=2000, alpha=0.1):
    """Simulated rows lie just short of a linear boundary's radius, so every certificate is an error."""
    inputs = 1 - 1e-9 * np.arange(1, rows + 1)[:, None]
    header("Route", f"Wrong at alpha {alpha}: all draws", "Stopping early")
    for name, kind in KINDS.items():
        sensor = Sensor(expit if kind.get("soft") else ndtr, "a")
        smoothed = Smoothed(
            Pipeline(parse_rules("0 a"), sensor), sigma=1, draws=2000, alpha=alpha, seed=0, **kind
        )
        wrong = smoothed.certify(inputs).radius >= 1, smoothed.verify(inputs, 1.0).certified
        row(name, *(f"{cases.mean():.4f}" for cases in wrong))


def main():
    parts = {part.__name__: part for part in (speed, draws, errors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    for name in parser.parse_args().only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
