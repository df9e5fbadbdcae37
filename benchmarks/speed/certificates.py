"""How tight certificates are, how many decisions they settle, and what they cost beside `marginals`."""

from functools import partial

import numpy as np
import pandas as pd
from fit import HIERARCHIES
from harness import duration, seconds, table, timed
from scipy.special import expit

import unswayed
from speed.rule_models import rule_model
from speed.workloads import compiled

SHIFT = unswayed.LogitShift(0.5)
SEED = 20270102  # the method was developed on other seeds


def loopy_rules(atoms=12, rules=24):
    rng = np.random.default_rng(SEED)
    return "\n".join(
        f"{rng.uniform(0.5, 3):.2f} x{a} => {rng.choice(['', '!'])}x{b}"
        for a, b in (rng.choice(atoms, 2, replace=False) for _ in range(rules))
    )


def load(data, name):
    for path in (data / f"pipelines/{name}/rules.mln", data / f"pipelines/rules_only/{name}.mln"):
        if path.exists():
            return unswayed.load(path, threads=1)
    return compiled(loopy_rules() if name == "loopy12" else rule_model(name).text)


def simulate(reasoner, rows, kind="noisy"):
    """Noisy: log-odds of +-2 by a world that obeys the rules, plus noise of s.d. 1.5. Uniform: no signal."""
    rng, names = np.random.default_rng(SEED), list(reasoner.sensors)
    shape = rows, len(names)
    if kind == "uniform":
        return pd.DataFrame(rng.uniform(0.02, 0.98, shape), columns=names)
    worlds = reasoner.most_probable(pd.DataFrame(expit(rng.normal(0, 3, shape)), columns=names))[names]
    return expit(4.0 * worlds.astype(float) - 2 + rng.normal(0, 1.5, shape))


def scores_for(data, name, reasoner, rows):
    for path in (data / "pipelines" / name).glob("scores.*"):
        return (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path)[list(reasoner.sensors)]
    return simulate(reasoner, rows)


def gaps(data):
    def line(name, classes):
        reasoner = load(data, name)
        query, scores = reasoner.columns[:classes], scores_for(data, name, reasoner, 500)
        route = reasoner.evaluate(scores[:1], SHIFT, query=query).route
        certify = partial(reasoner.certify, scores, SHIFT, query=query)
        gap, spent = certify().filter(like=":gap").max(axis=None), seconds(certify, tries=1)
        return name, str(route), f"{len(scores):,}", f"{gap:g}", duration(spent / len(scores))

    models = {"roadsign": 12, "word10": 10, "primatenet": 18}
    models |= dict.fromkeys(["guardrail", *HIERARCHIES, "tax25", "tax1000"])
    return table(["Model", "Route", "Rows", "Largest gap", "A row"], (line(*pair) for pair in models.items()))


def verdicts(data):
    def line(name, kind, rows):
        reasoner = load(data, name)
        scores = simulate(reasoner, rows, kind)
        reasoner.certify(scores[:1], SHIFT, verdicts_only=True, work=0.01)
        result, spent = timed(reasoner.certify, scores, SHIFT, verdicts_only=True)
        found = result.filter(like=":verdict").to_numpy()
        shares = (f"{(found == word).mean():.2%}" for word in ("certified", "refuted", "undecided"))
        return name, kind, f"{found.size:,}", *shares, duration(spent / found.size)

    cases = [("road_r", 100), ("awa2", 30), ("word50", 300), ("grid10", 20)]
    return table(
        ["Model", "Scores", "Decisions", "Certified", "Refuted", "Undecided", "A decision"],
        (line(name, kind, rows) for name, rows in cases for kind in ("noisy", "uniform")),
    )


def propagated(reasoner, low, high):
    """Plain intervals on Z1 and Z0: every weight at its least, or every weight at its most."""
    parts = []
    for true, false in ((low, 1 - high), (high, 1 - low)):
        result = reasoner.marginals(true / (true + false), log_z=True)
        scale = np.exp(result.pop("row:log_z") + np.log(true + false).sum(axis=1))
        parts.append((result.mul(scale, axis=0), (1 - result).mul(scale, axis=0)))
    (true_low, false_low), (true_high, false_high) = parts
    return true_low / (true_low + false_high), true_high / (true_high + false_low)


def tightness(data):
    def certified(lower, upper):
        """The share of decisions, and in brackets that of the rows on which all decisions are certified."""
        holds = (lower.to_numpy() > 0.5) | (upper.to_numpy() <= 0.5)
        return f"{holds.mean():.1%} ({holds.all(axis=1).mean():.1%})"

    def line(name, rows, shift):
        reasoner = load(data, name)
        scores = simulate(reasoner, rows)
        low, high = (expit(np.log(scores / (1 - scores)) + move) for move in (-shift, shift))
        bounds = [(low, high), propagated(reasoner, low, high)]
        for method in ("lagrangian", "auto"):
            result = reasoner.certify(scores, unswayed.LogitShift(shift), method=method)
            bounds.append((result.filter(like=":lower"), result.filter(like=":upper")))
        return name, rows, shift, *(certified(*pair) for pair in bounds)

    cases = [("loopy12", 200), ("road_r", 30), ("grid10", 4)]
    return table(
        ["Model", "Rows", "Logit shift", "Sensor alone", "Interval propagation", "Lagrangian", "unswayed"],
        (line(name, rows, shift) for name, rows in cases for shift in (0.5, 1.0)),
    )


def cost(data):
    def line(name, label, reasoner, scores, values, threat, **options):
        times = [seconds(partial(reasoner.marginals, scores))]
        times.append(seconds(partial(reasoner.certify, values, threat, **options)))
        return (
            name,
            label,
            f"{len(scores):,}",
            duration(times[1] / len(scores)),
            f"{times[1] / times[0]:.1f}",
        )

    def lines():
        for name in HIERARCHIES:
            reasoner = load(data, name)
            scores = scores_for(data, name, reasoner, 0)
            for frame in (scores, pd.concat([scores] * 20, ignore_index=True)):
                yield line(name, "all bounds", reasoner, frame, frame, SHIFT)
        reasoner = load(data, "roadsign")
        scores, votes = (pd.read_csv(data / f"pipelines/roadsign/{part}.csv") for part in ("scores", "votes"))
        options = {"query": reasoner.columns[:12], "verdicts_only": True}
        for copies in (1, 20):
            frames = (pd.concat([frame] * copies, ignore_index=True) for frame in (scores, votes))
            yield line("roadsign", "verdict", reasoner, *frames, unswayed.Smoothing(1, 1, 100_000), **options)

    return table(["Model", "Asked for", "Rows", "A row", "Times `marginals`"], lines())
