"""Certificates on public pipelines."""

import numpy as np
import polars as pl
import pytest

import unswayed

EXACT = {  # how many leading columns are classes; None where every atom is exact
    "roadsign/rules.mln": 12,
    "word10/rules.mln": 10,
    "rules_only/primatenet.mln": 18,
    "guardrail/rules.mln": None,
    "imclef07a/rules.mln": None,
    "enron/rules.mln": None,
    "cellcycle_fun/rules.mln": None,
}


def simulated(reasoner, rows):
    scores = np.random.default_rng(0).uniform(0.02, 0.98, (len(reasoner.sensors), rows))
    return pl.DataFrame(dict(zip(reasoner.sensors, scores, strict=True)))


@pytest.mark.parametrize("path", EXACT)
@pytest.mark.parametrize("threat", [unswayed.LogitShift(0.5), unswayed.Shift(0.1)])
def test_the_gap_is_zero(data, path, threat):
    reasoner = unswayed.load(data / "pipelines" / path)
    atoms = reasoner.columns[: EXACT[path]]
    result = reasoner.certify(simulated(reasoner, 20), threat, query=atoms)
    assert result.select(f"{atom}:gap" for atom in atoms).to_numpy().max() == 0


@pytest.mark.parametrize("name", ["road_r", "awa2", "word50"])
def test_loopy_and_soft_models_are_mostly_settled(data, name):
    reasoner = unswayed.load(data / "pipelines" / "rules_only" / f"{name}.mln")
    result = reasoner.certify(simulated(reasoner, 5), unswayed.LogitShift(0.5), verdicts_only=True, work=0.01)
    verdicts = result.select(pl.col("^.*:verdict$").cast(pl.String)).to_numpy()
    assert (verdicts != "undecided").mean() > 0.95


def test_road_signs_are_certified_from_votes(data):
    folder = data / "pipelines" / "roadsign"
    reasoner, votes = unswayed.load(folder / "rules.mln"), pl.read_csv(folder / "votes.csv")
    classes = reasoner.columns[:12]
    result = reasoner.certify(votes, unswayed.Smoothing(1, 1, 100_000), query=classes)
    lower = [row[f"{row['label']}:lower"] for row in result.iter_rows(named=True)]
    assert round(np.mean(np.array(lower) > 0.5), 3) == 0.824
    assert result.select(f"{name}:gap" for name in classes).to_numpy().max() == 0


@pytest.mark.parametrize(("name", "most_columns"), [("asia", 16), ("child", 15)])
def test_bounds_on_networks_contain_every_corner(data, name, most_columns):
    reasoner = unswayed.load(data / "networks" / "bif" / f"{name}.bif")
    sensed = []
    for variable in reversed(reasoner.model.variables):
        if len(sensed) + variable.size <= most_columns:
            sensed += [f"{variable.name}={state}" for state in variable.states]
    scores = np.random.default_rng(1).uniform(0.15, 0.85, len(sensed))
    moves = 0.2 * np.indices((2,) * len(sensed)).reshape(len(sensed), -1) - 0.1
    corners = reasoner.marginals(pl.DataFrame(dict(zip(sensed, scores[:, None] + moves, strict=True))))
    bounds = reasoner.certify(dict(zip(sensed, scores, strict=True)), unswayed.Shift(0.1))
    for column in reasoner.columns:
        lower, upper, gap = (bounds[f"{column}:{part}"] for part in ("lower", "upper", "gap"))
        assert lower <= corners[column].min() <= lower + gap + 1e-9
        assert upper >= corners[column].max() >= upper - gap - 1e-9
