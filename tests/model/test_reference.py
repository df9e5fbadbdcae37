"""Public networks and Markov logic programs, against results from other solvers."""

import json
import math

import numpy as np
import pytest

from unswayed.engine import Engine, Status
from unswayed.errors import ModelError
from unswayed.model import from_pyagrum, read_model

BIF = (
    "alarm andes asia cancer child earthquake hailfinder hepar2 insurance pathfinder pigs sachs survey water "
    "win95pts"
)
MLN = "alarm_q1 alarm_q2 alchemy_example smokers_small smokers_test tuffy_smoke tweety_q1 tweety_q2"
UAI = {
    "Alchemy": [11],
    "CSP": [12, 13],
    "DBN": [11],
    "Grids": [11, 12, 13],
    "Pedigree": [12],
    "Promedus": [13, 15, 21, 22, 24, 26, 29],
    "Segmentation": [11, 12, 13, 14],
}
FOR_AGRUM = [
    *(f"xmlbif/{name}.bifxml" for name in ("Water", "alarm", "dog", "hailfinder", "insurance")),
    *(f"bif/dialects/agrum_{name}.bif" for name in ("alarm", "asia", "hailfinder", "insurance")),
]


def answer(engine, scores=None):
    columns, scores = list(engine.model.columns), scores or {}
    given = np.array([columns.index(name) for name in scores], np.int64)
    result = engine.run(
        np.array([*scores.values()]).reshape(-1, 1), given, np.arange(len(columns)), log_z=True
    )
    return dict(zip(columns, result.marginals[:, 0], strict=True)), result


def by_column(vectors, states):
    return {
        f"{name}={state}": value
        for name, vector in vectors.items()
        for state, value in zip(states[name], vector, strict=True)
    }


def assert_matches(found, expected, tolerance):
    assert expected
    np.testing.assert_allclose(
        [found[name] for name in expected], [*expected.values()], rtol=0, atol=tolerance
    )


@pytest.mark.parametrize("name", BIF.split())
def test_bif(data, name):
    reference = json.loads((data / f"networks/bif/reference/{name}.json").read_text())
    engine, states = Engine(read_model(data / f"networks/bif/{name}.bif")), reference["states"]
    for case in reference["cases"]:
        found, _ = answer(engine, by_column(case["likelihoods"], states))
        for peer in ("pyagrum", "pgmpy"):
            assert_matches(found, by_column(case[peer], states), 1e-6)


@pytest.mark.parametrize("name", MLN.split())
def test_markov_logic(data, name):
    folder = data / "networks/mln"
    case = json.loads((folder / f"reference/{name}.json").read_text())
    model = read_model(folder / case["mln"], evidence=folder / case["db"], closed_world=case["closed_world"])
    found, _ = answer(Engine(model))
    for peer in ("pracmln", "problog"):
        assert_matches(found, case[peer], 1e-9)


@pytest.mark.parametrize("name", [f"{family}_{number}" for family in UAI for number in UAI[family]])
def test_uai(data, name):
    path = data / f"networks/uai/uai2014/{name}.uai"
    found, result = answer(Engine(read_model(path, evidence=f"{path}.evid")))
    words = iter(path.with_suffix(".uai.MAR").read_text().split()[1:])
    expected = {
        f"{variable}={state}": float(next(words))
        for variable in range(int(next(words)))
        for state in range(int(next(words)))
    }
    assert expected.keys() == found.keys()
    assert_matches(found, expected, 1e-5)
    published = float(path.with_suffix(".uai.PR").read_text().split()[1])
    assert float(f"{result.log_z[0] / math.log(10):.6g}") == published


@pytest.mark.parametrize("name", ["ChestClinic", "cancer", "paskin", "pedigree1", "simple5", "simple6"])
def test_uai_files_with_odd_layouts(data, name):
    path = data / f"networks/uai/merlin/{name}.uai"
    model = read_model(path, evidence=path.with_suffix(".evid"))
    found, _ = answer(Engine(model))
    assert sum(found.values()) == pytest.approx(len(model.variables))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FOR_AGRUM)
def test_agreement_with_pyagrum(data, name):
    gum = pytest.importorskip("pyagrum")
    model, network = read_model(data / "networks" / name), gum.loadBN(str(data / "networks" / name))
    copy = from_pyagrum(network)
    assert copy.variables == model.variables
    inference = gum.LazyPropagation(network)
    inference.makeInference()
    posteriors = {it.name: inference.posterior(it.name).tolist() for it in model.variables}
    expected = by_column(posteriors, {it.name: it.states for it in model.variables})
    assert_matches(answer(Engine(model))[0], expected, 1e-6)


@pytest.mark.parametrize(
    ("name", "words"),
    [("bif/dialects/agrum_carpo.bif", "has a leak"), ("xmlbif/carpo.bifxml", "adds up to 0")],
)
def test_a_public_network_with_incomplete_tables_is_refused(data, name, words):
    with pytest.raises(ModelError, match=words):
        read_model(data / "networks" / name)


def test_impossible_evidence_in_asia(data):
    engine = Engine(read_model(data / "networks/bif/asia.bif"))
    _, result = answer(engine, {"either=no": 0.0, "lung=yes": 0.0, "tub=yes": 0.0})
    assert result.status[0] == Status.IMPOSSIBLE


def test_every_public_rule_file_is_read(data):
    paths = [*data.glob("pipelines/*/*.mln"), *data.glob("networks/mln/alchemy/*.mln")]
    assert all(read_model(path).rules for path in paths if path.stem != "univ")
    with pytest.raises(ModelError, match="'publication' is not declared"):
        read_model(data / "networks/mln/alchemy/univ.mln")
    programs = [
        *data.glob("networks/mln/pracmln/alarm/*.mln"),
        *data.glob("networks/mln/pracmln/tweety/*.mln"),
    ]
    assert len(programs) == 5
    assert all(read_model(path, evidence=path.with_name("query1.db")).rules for path in programs)
