"""A checkpoint serves the pipeline that wrote it, in any process, and no other."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from unswayed import Pipeline, Sensor, Smoothed, parse_rules
from unswayed.errors import OptionError
from unswayed.smoothing.identity import digest_of

ORIGIN = np.zeros((1, 1))


def smoothed(model, rules="0 a", **options):
    return Smoothed(Pipeline(parse_rules(rules), Sensor(model, "a", **options)), sigma=1, draws=200)


def tree(boundary):
    return DecisionTreeClassifier(random_state=0).fit([[boundary - 1], [boundary + 1]], [0, 1])


def refused(path, pipeline, words, inputs=ORIGIN, **options):
    before = path.read_bytes()
    with pytest.raises(OptionError, match=words):
        pipeline.certify(inputs, checkpoint=path, **options)
    assert path.read_bytes() == before


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.db"


def test_a_retrained_tree_is_refused_even_where_it_answers_alike(path):
    first = smoothed(tree(10)).certify(ORIGIN, checkpoint=path)
    for boundary in (1.5, 11):
        refused(path, smoothed(tree(boundary)), "change to sensor 1")
        refused(path, smoothed(tree(boundary)), "change to sensor 1", assume_same_model=True)
    assert smoothed(tree(10), batch_size=7).certify(ORIGIN, checkpoint=path).seed == first.seed


def test_rules_options_and_preprocessing_belong_to_the_identity(path):
    def scaled(spread):
        return smoothed(tree(10), prepare=StandardScaler().fit([[-spread], [spread]]).transform)

    scaled(1).certify(ORIGIN, checkpoint=path)
    scaled(1).certify(ORIGIN, checkpoint=path)
    refused(path, scaled(2), "change to sensor 1")
    refused(path, smoothed(tree(10)), "change to sensor 1")
    refused(path, smoothed(tree(10), "1e-9 a"), "change to the rules")
    assert digest_of(Sensor(tree(1), {"a": 0})) != digest_of(Sensor(tree(1), {"a": 1}))
    assert digest_of(parse_rules("// a remark\n\n0  a")) == digest_of(parse_rules("0 a"))
    assert digest_of(parse_rules("0 a\ntrust a empty=0.1")) != digest_of(parse_rules("0 a"))


def test_the_names_of_the_inputs_belong_to_the_identity(path):
    pipeline = smoothed(lambda frame: expit(frame["x"]))
    pipeline.certify(pd.DataFrame({"x": [0.0], "y": [9.0]}), checkpoint=path)
    refused(path, pipeline, "columns", pd.DataFrame({"y": [0.0], "x": [9.0]}), assume_same_model=True)


class Callable:
    def __call__(self, batch):
        return ndtr(batch)


@pytest.mark.parametrize(
    "build",
    [
        lambda: smoothed(lambda x: ndtr(x)),
        lambda: smoothed(Callable()),
        lambda: smoothed(np.vectorize(lambda x: 0.2)),
        lambda: smoothed(tree(1), prepare=lambda x: x),
        lambda: smoothed(make_pipeline(FunctionTransformer(lambda x: x), tree(1)).fit([[0], [1]], [0, 1])),
    ],
)
def test_opaque_code_goes_on_only_on_the_users_word(path, build):
    first = build().certify(ORIGIN, checkpoint=path)
    refused(path, build(), "assume_same_model=True")
    assert build().certify(ORIGIN, checkpoint=path, assume_same_model=True).seed == first.seed


def test_a_checkpoint_that_records_no_models_goes_on_only_on_the_users_word(path):
    first = smoothed(tree(1)).certify(ORIGIN - 1, checkpoint=path)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        settings = json.loads(database.execute("SELECT settings FROM smoothing_run").fetchone()[0])
        del settings["identity"]
        database.execute("UPDATE smoothing_run SET settings = ?", [json.dumps(settings)])
    refused(path, smoothed(tree(1)), "does not record")
    resumed = smoothed(tree(1)).certify(ORIGIN - 1, checkpoint=path, assume_same_model=True)
    assert (resumed.seed, resumed.radius) == (first.seed, first.radius)
    refused(path, smoothed(tree(-20)), "answers differently", ORIGIN - 1, assume_same_model=True)


NET = """
import os, torch
import torch.nn.functional as F
SCALE = 2
def helper(x): return x + 1
class Net(torch.nn.Module):
    offset = 3
    def __init__(self):
        super().__init__()
        self.linear, self.slope = torch.nn.Linear(1, 1), 0.1
    def forward(self, x):
        return F.leaky_relu(self.linear(helper(x)), self.slope) * SCALE - self.offset
torch.manual_seed(0)
net = Net()
"""


def net_digest(source):
    pytest.importorskip("torch")
    names = {"__name__": "nets"}
    exec(source, names)
    return digest_of(Sensor(names["net"], "a", activation="sigmoid"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("seed(0)", "seed(1)"),
        ("0.1", "0.2"),
        ("leaky_relu", "elu"),
        ("SCALE = 2", "SCALE = 4"),
        ("x + 1", "x - 1"),
        ("offset = 3", "offset = 4"),
        ("Net()\n", "Net().double()\n"),
        ("Net()\n", "torch.nn.Sequential(Net(), torch.nn.Tanh())\n"),
    ],
)
def test_a_torch_module_is_its_weights_its_attributes_and_its_code(old, new):
    assert net_digest(NET) == net_digest("\n\n" + NET + "net.eval()")
    assert net_digest(NET.replace(old, new)) not in (None, net_digest(NET))


@pytest.mark.parametrize("outside", ["float(os.environ['S'])", "torch.load('s.pt')", "len(open('s').read())"])
def test_a_module_that_reaches_outside_is_opaque(outside):
    assert net_digest(NET.replace("* SCALE", f"* {outside}")) is None


def test_a_recurrent_layer_has_an_identity():
    assert net_digest(NET + "net.memory = torch.nn.LSTM(1, 1)") not in (None, net_digest(NET))


def test_a_hook_is_opaque():
    assert net_digest(NET + "net.register_forward_hook(lambda module, inputs, output: -output)") is None


class Forgetful(BaseEstimator):
    def __init__(self, boundary):
        self.boundary = boundary

    def __getstate__(self):
        return {}


def test_what_a_class_leaves_out_of_its_pickle_still_counts():
    assert digest_of(Forgetful(1)) not in (None, digest_of(Forgetful(2)))
    assert digest_of(LogisticRegression(C=1)) != digest_of(LogisticRegression(C=2))


def test_a_model_held_by_a_class_counts():
    def holder(boundary):
        return type("Holder", (BaseEstimator,), {"inner": tree(boundary)})()

    assert digest_of(holder(1)) == digest_of(holder(1))
    assert digest_of(holder(2)) not in (None, digest_of(holder(1)))


def test_an_onnx_model_is_what_was_loaded_with_its_external_weights(tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")

    def sensor(weight):
        ends = [
            [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, 1])] for name in "xy"
        ]
        weights = onnx.numpy_helper.from_array(np.full((1, 1), weight, np.float32), "w")
        graph = onnx.helper.make_graph([onnx.helper.make_node("MatMul", "xw", "y")], "net", *ends, [weights])
        model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])
        (tmp_path / "weights").unlink(missing_ok=True)
        onnx.save(
            model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0
        )
        return Sensor(tmp_path / "m.onnx", "a", activation="sigmoid")

    first, changed, again = (digest_of(it) for it in [sensor(1), sensor(2), sensor(1)])
    assert first == again
    assert changed not in (None, first)


MODELS = """
import importlib.util, json, sys
import numpy as np
from sklearn import calibration, ensemble, linear_model, model_selection, neighbors, neural_network, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from unswayed import Sensor, parse_rules
from unswayed.smoothing.identity import digest_of

X = np.random.default_rng(0).normal(size=(40, 4))
logistic = linear_model.LogisticRegression
sensors = [(Sensor(model.fit(X, X[:, 0] > 0), "a"), X) for model in (
    make_pipeline(StandardScaler(), FunctionTransformer(np.tanh), logistic()),
    ensemble.RandomForestClassifier(3, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0),
    ensemble.HistGradientBoostingClassifier(max_iter=3, random_state=0),
    neighbors.KNeighborsClassifier(),
    neural_network.MLPClassifier(3, max_iter=3, random_state=0),
    calibration.CalibratedClassifierCV(svm.SVC(random_state=0), cv=2),
    model_selection.GridSearchCV(logistic(), {"C": [1, 2]}, cv=2),
)]
if importlib.util.find_spec("transformers"):
    import torch, transformers
    exec(sys.argv[1])
    layers = torch.nn.TransformerEncoderLayer(4, 1, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 1), net
    sensors.append((Sensor(torch.nn.Sequential(*layers), "a", activation="sigmoid"), X))
    config = transformers.ViTConfig(
        hidden_size=4, num_hidden_layers=1, num_attention_heads=1, image_size=2, patch_size=1, num_channels=1
    )
    sensors.append((Sensor(transformers.ViTForImageClassification(config), "a"), X.reshape(-1, 1, 2, 2)))
if sys.argv[2] == "used":
    for sensor, inputs in sensors:
        sensor.scores(inputs)
rules = parse_rules("sensor kind = {x, y}\\n2 kind=x => a\\nexactly_one(a, b, c).\\ntrust a scale=2")
print(json.dumps([digest_of(rules), *(digest_of(sensor) for sensor, _ in sensors)]))
"""


def test_digests_are_equal_in_other_processes_and_after_use():
    def digests(hash_seed, state):
        command = [sys.executable, "-c", MODELS, NET, state]
        done = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": hash_seed}, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    fresh = digests("1", "fresh")
    assert None not in fresh
    assert len(set(fresh)) == len(fresh)
    assert fresh == digests("2", "used")
