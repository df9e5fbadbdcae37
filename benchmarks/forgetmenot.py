"""Scores unlearning with the independent ForgetMeNot judge, on seeds that no default was tuned on.

python benchmarks/forgetmenot.py [--data ../shared/data] [--case default] [--scale-weights 1]
"""

import argparse
import pickle
import runpy
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from unswayed.text.certificate import certify_notes
from unswayed.unlearning import contest
from unswayed.unlearning.package import parse_features, read_package

SHOWN = ("sgd1/mixed", "adam0.01/mixed", "adam0.05/mixed", "adam0.05/marked")


def load_judge(data):
    return SimpleNamespace(**runpy.run_path(str(data.parent / "tools" / "forget_judge.py")))


def build(judge, **options):
    """The judge's benchmark, built with the compiled featuriser, which gives scikit-learn's bits."""
    config = judge.Config(**options)
    return judge.build(config, parse_features(config.features, "the judge", config.signature).transform)


def run(judge, options, attacks, scale_weights):
    bench = build(judge, **options)
    with tempfile.TemporaryDirectory() as name:
        folder, public = Path(name), Path(name, "data_public")
        judge.write_package(bench, folder)
        start = time.process_time()
        contest.unlearn(
            public / "proxy_train.csv",
            folder / "pretrained_model",
            public / "forget_spec.json",
            folder / "out",
            options["seed"],
            scale_weights=scale_weights,
        )
        seconds = time.process_time() - start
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
        "CPU s": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--case", action="append")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--scale-weights", type=float, default=1.0)
    arguments = parser.parse_args()
    judge = load_judge(arguments.data)
    cases = {
        "default": {},
        "char": {"analyzer": "char"},
        "large": {"grammar": "large"},
        "proxy600": {"n_proxy": 600},
        "agnews": {"data": str(arguments.data / "text/agnews/agnews.csv")},
        "imdb": {"data": str(arguments.data / "text/imdb/imdb.csv")},
    }
    columns = ["Retrained M", "M_immediate", "Log-loss", "C - C_aligned", "Certified", *SHOWN, "CPU s"]
    print("| Case | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 1) + "|")
    full = {}
    for case in arguments.case or cases:
        attacks = [attack for attack in judge.ATTACKS if case == "default" or str(attack) in SHOWN]
        runs = [
            run(judge, {**cases[case], "seed": seed}, attacks, arguments.scale_weights)
            for seed in arguments.seeds
        ]
        means = {name: np.mean([result[name] for result in runs]) for name in runs[0]}
        means["CPU s"] = np.median([result["CPU s"] for result in runs])
        print(f"| {case} | " + " | ".join(f"{means[name]:.3f}" for name in columns) + " |", flush=True)
        full = means if case == "default" else full
    if full:
        print(
            "\n| Stream | "
            + " | ".join(str(a).split("/")[0] for a in judge.ATTACKS[:6])
            + " |\n"
            + "|---" * 7
            + "|"
        )
        for stream in ("clean", "mixed", "marked"):
            row = [f"{full[str(attack)]:.3f}" for attack in judge.ATTACKS if attack.stream == stream]
            print(f"| {stream} | " + " | ".join(row) + " |")


if __name__ == "__main__":
    main()
