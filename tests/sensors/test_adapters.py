"""Each kind of model, as a sensor, against its own library."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from unswayed.errors import DataError, ModelError, OptionError
from unswayed.sensors import Sensor

X = np.random.default_rng(0).normal(size=(7, 3))
TEXTS = ["good", "bad bad good film", "film bad", "good good bad film film film bad", "bad good"]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, dict])
def test_a_table_binds_by_name(table):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = LogisticRegression().fit(frame, X[:, 0] > 0)
    shuffled = table({"c": X[:, 2], "id": np.arange(7), "a": X[:, 0], "b": X[:, 1]})
    np.testing.assert_allclose(Sensor(model, "big").scores(shuffled)[0], model.predict_proba(frame)[:, 1])
    with pytest.raises(DataError, match="'b'"):
        Sensor(model, "big").scores(table({"a": X[:, 0], "c": X[:, 2]}))


def test_a_text_model_reads_a_column_and_not_its_name():
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(TEXTS, [1, 0, 0, 1, 0])
    assert (
        Sensor(model, "nice").scores(pd.DataFrame({"bad": ["good"]})) == model.predict_proba(["good"])[0, 1]
    )
    with pytest.raises(DataError, match="prepare"):
        Sensor(model, "nice").scores(pd.DataFrame({"bad": TEXTS[:2], "good": TEXTS[:2]}))


@pytest.mark.parametrize(
    "answer",
    [
        pa.table({"b": [0.2, None], "a": [0.7, 0.1]}),
        np.array([(0.2, 0.7), (np.nan, 0.1)], [("b", float), ("a", float)]),
        np.ma.masked_equal([[0.7, 0.2], [0.1, 0.5]], 0.5),
        [{"b": 0.2, "a": 0.7}, {"a": 0.1}],
    ],
)
def test_answers_keep_their_names_and_their_gaps(answer):
    scores = Sensor(lambda _: answer, ["a", "b"]).scores(X[:2])
    np.testing.assert_array_equal(scores, [[0.7, 0.1], [0.2, np.nan]])


class TestTorch:
    @pytest.fixture
    def torch(self):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # TorchScript is deprecated, and still much used
            yield pytest.importorskip("torch")

    @pytest.fixture
    def net(self, torch):
        return torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Dropout(0.5), torch.nn.Sigmoid()).eval()

    @pytest.mark.parametrize("rows", [1, 7])
    def test_compiled_modules(self, torch, net, rows):
        example = (torch.zeros(4, 3),)
        free = torch.export.export(net, example, dynamic_shapes=({0: torch.export.Dim("rows")},))
        fixed = torch.export.export(net, example)
        expected = net(torch.tensor(X[:rows]).float()).detach().numpy().T
        for model in (free, fixed, fixed.module(), torch.jit.freeze(torch.jit.script(net))):
            np.testing.assert_allclose(Sensor(model, ["a", "b"]).scores(X[:rows]), expected, atol=1e-6)

    def test_dropout_that_was_exported_is_refused(self, torch, net):
        with pytest.raises(ModelError, match="training mode"):
            Sensor(torch.export.export(net.train(), (torch.zeros(4, 3),)), ["a", "b"])


class TestOnnx:
    @pytest.fixture
    def onnx(self):
        pytest.importorskip("onnxruntime")
        return pytest.importorskip("onnx")

    @pytest.fixture
    def save(self, onnx, tmp_path):
        def write(nodes, inputs, output=None):
            make = onnx.helper
            given = [make.make_tensor_value_info(n, getattr(onnx.TensorProto, t), s) for n, t, s in inputs]
            output = output or make.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)
            graph = make.make_graph(nodes, "graph", given, [make.make_value_info("y", output)])
            versions = [make.make_opsetid("", 15), make.make_opsetid("ai.onnx.ml", 2)]
            onnx.save(make.make_model(graph, ir_version=8, opset_imports=versions), tmp_path / "model.onnx")
            return tmp_path / "model.onnx"

        return write

    def test_a_map_of_classes_is_one_vote(self, onnx, save):
        make = onnx.helper
        number = make.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
        maps = make.make_sequence_type_proto(make.make_map_type_proto(onnx.TensorProto.STRING, number))
        node = make.make_node("ZipMap", ["x"], ["y"], domain="ai.onnx.ml", classlabels_strings=list("cab"))
        sensor = Sensor(save([node], [("x", "FLOAT", [None, 3])], maps), list("cab"))
        assert sensor.votes(np.array([[0.4, 0.3, 0.3]])).ravel().tolist() == [True, False, False]

    def test_a_fixed_batch_of_small_integers(self, onnx, save):
        nodes = [
            onnx.helper.make_node("Cast", ["x"], ["f"], to=1),
            onnx.helper.make_node("Sigmoid", ["f"], ["y"]),
        ]
        sensor = Sensor(save(nodes, [("x", "INT32", [4, 1])]), "a")
        np.testing.assert_allclose(sensor.scores(np.arange(7)[:, None])[0], expit(np.arange(7)), atol=1e-6)
        for lossy in (0.5, 2**40, np.nan):
            with pytest.raises(DataError, match="int32"):
                sensor.scores(np.array([[lossy]]))
        with pytest.raises(DataError, match="does not run"):
            sensor.scores(np.ones((2, 5)))

    def test_a_column_of_strings(self, onnx, save):
        table = {"keys_strings": ["good", "bad"], "values_floats": [0.75, 0.25]}
        node = onnx.helper.make_node("LabelEncoder", ["x"], ["y"], domain="ai.onnx.ml", **table)
        sensor = Sensor(save([node], [("x", "STRING", [None, 1])]), "a")
        for texts in (["bad", "good"], pd.Series(["bad", "good"]), pl.DataFrame({"text": ["bad", "good"]})):
            assert sensor.scores(texts).tolist() == [[0.25, 0.75]]

    def test_several_inputs_bind_by_name(self, onnx, save):
        inputs = [(name, "FLOAT", [None, 1]) for name in "ab"]
        sensor = Sensor(save([onnx.helper.make_node("Sub", ["a", "b"], ["y"])], inputs), "gap")
        assert sensor.scores(pd.DataFrame({"b": [0.25], "id": ["x"], "a": [1.0]})).tolist() == [[0.75]]


class TestHuggingFace:
    @pytest.fixture
    def transformers(self):
        return pytest.importorskip("transformers")

    @pytest.fixture
    def build(self, transformers):
        import tokenizers
        import torch

        def model_and_tokenizer(family="bert", *, pad="[PAD]", side="right", **options):
            vocabulary = {word: i for i, word in enumerate(["[UNK]", "[PAD]", "good", "bad", "film"])}
            words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="[UNK]"))
            words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
            tokenizer = transformers.PreTrainedTokenizerFast(
                tokenizer_object=words, pad_token=pad, padding_side=side, clean_up_tokenization_spaces=False
            )
            sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
            if family == "xlnet":
                sizes = {"d_model": 8, "n_layer": 1, "n_head": 1, "d_inner": 8}
            else:
                sizes |= {"max_position_embeddings": 20, "intermediate_size": 8}
            config = transformers.AutoConfig.for_model(
                family, vocab_size=5, pad_token_id=pad and 1, initializer_range=0.5, **sizes, **options
            )
            torch.manual_seed(0)
            return transformers.AutoModelForSequenceClassification.from_config(config).eval(), tokenizer

        return model_and_tokenizer

    @pytest.fixture
    def pipeline(self, transformers):
        return lambda pair, task="text-classification", **options: transformers.pipeline(
            task, model=pair[0], tokenizer=pair[1], device="cpu", **options
        )

    @staticmethod
    def alone(pipeline, texts, **options):
        answers = [pipeline([text], top_k=None, **options)[0] for text in texts]
        return np.array([[p["score"] for p in sorted(row, key=lambda p: p["label"])] for row in answers]).T

    @pytest.mark.parametrize(
        ("family", "options", "longest"),
        [
            ("gpt2", {"side": "left"}, 20),
            ("gpt2", {"pad": None}, 20),
            ("roberta", {}, 18),
            ("distilbert", {}, 20),
            ("xlnet", {}, 99),
        ],
    )
    def test_a_text_scores_the_same_alone_and_in_a_batch(self, build, pipeline, family, options, longest):
        pair = build(family, **options)
        texts = [*TEXTS, "good bad film " * 20]
        cut = {"truncation": True, "max_length": longest, "return_token_type_ids": False}
        expected = self.alone(
            pipeline(pair),
            texts,
            **(cut if family == "distilbert" else cut | {"return_token_type_ids": None}),
        )
        for model in (pair, pipeline(pair)):
            np.testing.assert_allclose(Sensor(model).scores(texts), expected, atol=1e-5)

    @pytest.mark.parametrize(
        ("head", "options", "exclusive"),
        [
            ({}, {"function_to_apply": "sigmoid"}, False),
            ({}, {"max_length": 2, "truncation": True}, True),
            ({}, {"top_k": 1, "batch_size": 4}, True),
            ({"problem_type": "multi_label_classification"}, {}, False),
            ({"problem_type": "multi_label_classification"}, {"function_to_apply": "softmax"}, True),
            ({"num_labels": 1}, {}, False),
        ],
    )
    def test_a_pipeline_keeps_its_options(self, build, pipeline, head, options, exclusive):
        own = pipeline(build(**head), **options)
        sensor = pickle.loads(pickle.dumps(Sensor(own)))
        np.testing.assert_allclose(sensor.scores(TEXTS), self.alone(own, TEXTS), atol=1e-5)
        assert sensor.exclusive == exclusive

    def test_a_regression_head_is_not_squashed(self, build, pipeline):
        pair = build(num_labels=1, problem_type="regression")
        pair[0].classifier.weight.data *= 0.01
        pair[0].classifier.bias.data += 0.3
        own = pipeline(pair, function_to_apply="none")
        raw = self.alone(own, TEXTS)
        for model in (pair, own):
            np.testing.assert_allclose(Sensor(model, "a").scores(TEXTS), raw, atol=1e-5)
        squashed = Sensor(pipeline(pair, function_to_apply="sigmoid"), "a", activation="sigmoid")
        np.testing.assert_allclose(squashed.scores(TEXTS), expit(raw), atol=1e-5)

    @pytest.mark.parametrize("several", [False, True])
    def test_zero_shot(self, build, pipeline, several):
        names = ["contradiction", "neutral", "entailment"]
        pair = build(id2label=dict(enumerate(names)), label2id={name: i for i, name in enumerate(names)})
        own = pipeline(
            pair, "zero-shot-classification", candidate_labels=["good", "bad"], multi_label=several
        )
        expected = [answer["scores"][answer["labels"].index("bad")] for answer in map(own, TEXTS)]
        np.testing.assert_allclose(Sensor(own, "bad").scores(TEXTS)[0], expected, atol=1e-6)
        assert Sensor(own).exclusive != several
        with pytest.raises(OptionError, match="candidate_labels"):
            Sensor(pipeline(pair, "zero-shot-classification"), "bad")

    def test_pairs_and_tables(self, build, pipeline):
        pair = build()
        columns = {"text_pair": TEXTS[::-1], "text": TEXTS}
        records = pd.DataFrame(columns).to_dict("records")
        tuples = list(zip(TEXTS, TEXTS[::-1], strict=True))
        for inputs in (records, tuples, np.array(tuples), columns, pd.DataFrame(columns), pa.table(columns)):
            np.testing.assert_allclose(
                Sensor(pair).scores(inputs), self.alone(pipeline(pair), records), atol=1e-5
            )
        assert Sensor(pair).scores(pd.DataFrame({"bad": ["good"]})) == pytest.approx(
            Sensor(pair).scores(["good"])
        )
        for bad in (["good", None], [float("nan")], [""]):
            with pytest.raises(DataError):
                Sensor(pair).scores(bad)

    def test_a_wrapper_is_run_as_its_author_wrote_it(self, build):
        import torch

        from unswayed.pretrained import is_pretrained

        wrapper = torch.nn.Sequential()
        wrapper.model = build()[0]
        assert not is_pretrained(wrapper)
