import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from unswayed import Reasoner, Shift, parse_rules
from unswayed.errors import DataError, ModelError, OptionError
from unswayed.sensors import Pipeline, Sensor

X = np.random.default_rng(0).normal(size=(40, 3))
KINDS = np.array(["cat", "dog", "fish"])[X.argmax(axis=1)]


@pytest.fixture(scope="module")
def classifier():
    return LogisticRegression().fit(X, KINDS)


def test_labels_are_matched_by_name(classifier):
    cat, dog, fish = classifier.predict_proba(X).T
    assert Sensor(classifier).atoms == ("cat", "dog", "fish")
    np.testing.assert_allclose(Sensor(classifier, ["Fish", "cat", "dog"]).scores(X), [fish, cat, dog])
    np.testing.assert_allclose(Sensor(classifier, ["kind=dog", "kind=cat"]).scores(X), [dog, cat])
    pets = Sensor(classifier, {"pet": ["cat", "dog"], "wet": "fish"})
    np.testing.assert_allclose(pets.scores(X), [cat + dog, fish])
    np.testing.assert_array_equal(pets.votes(X)[0], classifier.predict(X) != "fish")


def test_one_name_is_the_positive_class():
    model = LogisticRegression().fit(X, X[:, 0] > 0)
    np.testing.assert_allclose(Sensor(model, "big").scores(X)[0], model.predict_proba(X)[:, 1])


@pytest.mark.parametrize("model", [RandomForestClassifier(3), OneVsRestClassifier(LogisticRegression())])
def test_several_targets_vote_apart(model):
    model.fit(X, (X > 0).astype(int))
    np.testing.assert_array_equal(Sensor(model, ["a", "b", "c"]).votes(X).T, model.predict(X))


@pytest.mark.parametrize("table", [dict, pd.DataFrame])
def test_a_function_may_name_its_outputs(table):
    sensor = Sensor(lambda x: table({"b": x[:, 1], "a": x[:, 0]}), ["a", "b"], activation="sigmoid")
    np.testing.assert_allclose(sensor.scores(X), expit(X[:, :2].T))


def test_one_pass_in_batches_feeds_many_atoms():
    sizes = []

    def model(frame):
        sizes.append(len(frame))
        return frame.to_numpy()

    sensor = Sensor(model, ["dog", None, "animal"], activation="sigmoid", batch_size=32)
    rules = parse_rules("2 dog => animal")
    result = Pipeline(rules, sensor).marginals(pd.DataFrame(X, index=np.arange(40.0)[::-1]))
    expected = Reasoner(rules).marginals({"dog": expit(X[:, 0]), "animal": expit(X[:, 2])})
    np.testing.assert_allclose(result["animal"], expected["animal"])
    assert sizes == [32, 8]
    bounds = Pipeline(rules, sensor).certify(pd.DataFrame(X), Shift(0.1), query="animal")
    assert (bounds["animal:lower"] < expected["animal"]).all()
    assert sensor.scores(X[:0]).shape == (2, 0)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda c: Sensor(c, {"a": "dgo"}), OptionError, "Did you mean 'dog'"),
        (lambda c: Sensor(c, ["dog", "cat", "bird"]), OptionError, "stands where"),
        (lambda c: Sensor(c, "pet"), OptionError, "3 outputs"),
        (lambda c: Sensor(LogisticRegression().fit(X, ["bad", "good"] * 20), "rude"), OptionError, "'bad'"),
        (lambda c: Sensor(LogisticRegression()), ModelError, "fit first"),
        (lambda c: Sensor(LinearSVC().fit(X, KINDS)), ModelError, "no probabilities"),
        (lambda c: Sensor(abs), OptionError, "does not name"),
        (lambda c: Sensor(3, "a"), OptionError, "cannot be a sensor"),
        (lambda c: Sensor(abs, list("abc")).scores(X), DataError, "activation"),
        (lambda c: Sensor(lambda x: 0.5, "a").scores(X), DataError, "shape"),
        (lambda c: Sensor(abs, "a").scores("a text"), DataError, "Pass a list"),
        (lambda c: Sensor(lambda x: x * np.nan, list("abc")).votes(X), DataError, "NaN"),
        (lambda c: Pipeline(parse_rules("cat v dog v fishy."), [Sensor(c)]), OptionError, "fishy"),
        (lambda c: Pipeline(parse_rules("cat v dog v fish v ox."), [Sensor(c)]), DataError, "'ox'"),
        (lambda c: Pipeline(parse_rules("cat v dog v fish."), [Sensor(c)] * 2), OptionError, "Two sensors"),
        (lambda c: Pipeline(parse_rules("cat v dog v fish."), [c]), OptionError, "Wrap each"),
    ],
)
def test_mistakes_are_named(classifier, make, error, words):
    with pytest.raises(error, match=words):
        make(classifier)


def test_a_torch_module_runs_in_eval_mode_and_keeps_its_own():
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Dropout(0.5))
    scores = Sensor(module, ["a", "b"], activation="softmax").scores(X)
    assert module.training
    assert module[1].training
    expected = softmax(module[0](torch.tensor(X).float()).detach().numpy(), axis=1)
    np.testing.assert_allclose(scores.T, expected, rtol=1e-5)


@pytest.mark.parametrize("rows", [None, 1])
def test_an_onnx_file(tmp_path, rows):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    ends = [[onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [rows, 3])] for name in "xy"]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Sigmoid", ["x"], ["y"])], "graph", *ends)
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 15)])
    onnx.save(model, tmp_path / "model.onnx")
    sensor = pickle.loads(pickle.dumps(Sensor(tmp_path / "model.onnx", {"c": 2, "a": 0})))
    np.testing.assert_allclose(sensor.scores(X), expit(X.T[[2, 0]]), atol=1e-6)
    (tmp_path / "bad.onnx").write_text("not a model")
    with pytest.raises(ModelError, match=r"bad\.onnx"):
        Sensor(tmp_path / "bad.onnx", "a")


@pytest.mark.parametrize("problem", ["single_label_classification", "multi_label_classification"])
def test_a_hugging_face_folder(tmp_path, problem):
    transformers = pytest.importorskip("transformers")
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\nbad")
    tokenizer = transformers.BertTokenizer(str(tmp_path / "vocab.txt"), clean_up_tokenization_spaces=False)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=7, id2label={0: "calm", 1: "rude"}, problem_type=problem, initializer_range=1.0, **sizes
    )
    model = transformers.BertForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    texts = ["good", "bad bad good", "bad " * 600]
    oracle = transformers.pipeline("text-classification", model=model, tokenizer=tokenizer, device="cpu")
    answers = oracle(texts, top_k=None, truncation=True, max_length=512)
    expected = [next(part["score"] for part in row if part["label"] == "rude") for row in answers]
    for source in (tmp_path, (model, tokenizer), oracle):
        np.testing.assert_allclose(Sensor(source, "rude").scores(texts)[0], expected, atol=1e-5)
