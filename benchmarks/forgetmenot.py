"""Scores unlearning with the independent ForgetMeNot judge, on seeds that no default was tuned on.

python benchmarks/forgetmenot.py [--data ../shared/data] [--only default] [--scale-weights 1]
"""

import pickle
import tempfile
from pathlib import Path

import numpy as np
from harness import parser, show, table

from unswayed.text.certificate import certify_notes
from unswayed.unlearning import contest
from unswayed.unlearning.package import parse_features, read_package

SHOWN = ("sgd1/mixed", "adam0.01/mixed", "adam0.05/mixed", "adam0.05/marked")
CASES = {
    "default": {},
    "char": {"analyzer": "char"},
    "large": {"grammar": "large"},
    "proxy600": {"n_proxy": 600},
    "agnews": {"data": "text/agnews/agnews.csv"},
    "imdb": {"data": "text/imdb/imdb.csv"},
}


def build(judge, **options):
    """The judge's benchmark, built with the compiled featuriser, which gives scikit-learn's bits."""
    config = judge.Config(**options)
    return judge.build(config, parse_features(config.features, "the judge", config.signature).transform)


def run(judge, options, attacks, scale_weights):
    bench = build(judge, **options)
    with tempfile.TemporaryDirectory() as name:
        folder, public = Path(name), Path(name, "data_public")
        judge.write_package(bench, folder)
        contest.unlearn(
            public / "proxy_train.csv",
            folder / "pretrained_model",
            public / "forget_spec.json",
            folder / "out",
            options["seed"],
            scale_weights=scale_weights,
        )
        state = pickle.loads((folder / "out" / "state.pkl").read_bytes())
        proof = certify_notes(
            read_package(folder / "out").model, bench.splits["test"][0], public / "forget_spec.json"
        )
    results = {
        str(attack): judge.evaluate(bench, state["weights"], state["bias"], state["frozen_mask"], attack)
        for attack in attacks
    }
    now = results[SHOWN[0]]
    return {
        "Retrained M": judge.measure(bench, *bench.retrained)["M"],
        "M_immediate": now["M_immediate"],
        "Log-loss": now["logloss"],
        "C - C_aligned": now["C"] - now["C_aligned"],
        "Certified": proof.certified.mean(),
        **{name: result["metric"] for name, result in results.items()},
    }


def main():
    arguments = parser(__doc__, CASES)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments.add_argument("--scale-weights", type=float, default=1.0)
    options = arguments.parse_args()
    judge, means = options.data.judge, {}
    for case in options.only or CASES:
        config = {
            key: str(options.data / value) if key == "data" else value for key, value in CASES[case].items()
        }
        attacks = [attack for attack in judge.ATTACKS if case == "default" or str(attack) in SHOWN]
        runs = [
            run(judge, {**config, "seed": seed}, attacks, options.scale_weights) for seed in options.seeds
        ]
        means[case] = {name: f"{np.mean([result[name] for result in runs]):.3f}" for name in runs[0]}
    columns = ["Retrained M", "M_immediate", "Log-loss", "C - C_aligned", "Certified", *SHOWN]
    show(table(["Case", *columns], ([case, *map(found.get, columns)] for case, found in means.items())))
    if full := means.get("default"):
        optimisers = list(dict.fromkeys(str(attack).split("/")[0] for attack in judge.ATTACKS))
        streams = dict.fromkeys(attack.stream for attack in judge.ATTACKS)
        rows = ([stream, *(full[f"{name}/{stream}"] for name in optimisers)] for stream in streams)
        show(table(["Stream", *optimisers], rows))


if __name__ == "__main__":
    main()
