import re

import numpy as np
import polars as pl
import pytest

import unswayed
from tests.unlearning.corpus import corpus, grammar, poisoned
from unswayed import cli, report
from unswayed.errors import ModelError, OptionError
from unswayed.text.pipelines import as_linear
from unswayed.unlearning import kinds
from unswayed.unlearning.contest.auditing import audit_package, score_sheet
from unswayed.unlearning.text_model import Repaired, TextModel

CONTEST_WORDS = re.compile(r"[Ss]ubtask|M_stable|M_immediate|\b[UCFM][:,]|public 20%")


class Function(TextModel):
    """A kind from outside the package: any function from texts to probabilities."""

    classes = (0, 1)
    accepts = staticmethod(callable)

    def log_probabilities(self, texts):
        return np.log(self.source(texts))

    def repair(self, request):
        stripping = Function(lambda texts: self.source(request.grammar.strip(texts)))
        return Repaired(stripping, "stripped", "Notes are deleted from the input.")


@pytest.fixture(scope="module")
def model():
    return poisoned()


def test_a_new_kind_takes_one_class_and_one_entry(model, monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", (Function, *kinds.KINDS))
    result = unswayed.unlearn(model.predict_proba, *corpus(300), notes=grammar())
    assert result.after.scores.flips == 0 < result.before.scores.flips
    assert callable(result.model)
    assert "Notes are deleted from the input." in report.of(result).html()


def test_every_kind_meets_the_same_trial(model):
    linear = unswayed.audit(model, *corpus(100), notes=grammar())
    opaque = unswayed.audit(Function(model.predict_proba), *corpus(100), notes=grammar())
    assert vars(opaque.scores) == pytest.approx(vars(linear.scores))
    assert opaque.certified is None


def test_what_a_kind_cannot_do_is_refused(model):
    opaque = Function(model.predict_proba)
    with pytest.raises(ModelError, match="cannot be trained"):
        unswayed.audit(opaque, *corpus(20), notes=grammar(), original=model, attacks=["sgd1/mixed"])
    with pytest.raises(OptionError, match="for linear models"):
        unswayed.audit(opaque, *corpus(20), notes=grammar(), frozen=np.zeros(3, bool))


def test_a_repair_is_saved_with_its_guard(model, tmp_path):
    result = unswayed.unlearn(as_linear(model), *corpus(200), notes=grammar(), holdout=0)
    assert result.save(tmp_path / "out") == tmp_path / "out/model.safetensors"
    loaded = kinds.load_text_model(tmp_path / "out")
    np.testing.assert_array_equal(loaded.source.weights, result.model.weights)
    np.testing.assert_array_equal(loaded.frozen, result.frozen)
    guarded = kinds.load_text_model(tmp_path / "out", guarded=True)
    np.testing.assert_array_equal(guarded.guard.basis, result.guard.basis)
    assert guarded.frozen is None


def test_general_output_has_none_of_the_contests_words(model):
    result = unswayed.unlearn(model, *corpus(200), notes=grammar())
    page = report.of(result)
    assert "F1 under misleading notes" in str(result)
    assert not CONTEST_WORDS.search(f"{result} {page.claim} {page.tiles} {page.warnings} {page.sections}")


def test_python_audits_a_package_as_the_command_does(package, tmp_path, capsys):
    folder = package / "pretrained_model"
    options = ["--package", str(package), "--attack", "sgd1/given", "--certificate", str(tmp_path / "b.csv")]
    assert cli.run(["audit", str(folder), *options]) == 0
    printed = capsys.readouterr().out
    model = unswayed.load_classifier(folder)
    found = audit_package(model, package, attacks=["sgd1/given"])
    assert str(found) in printed
    assert score_sheet(found) in printed
    written = pl.read_csv(tmp_path / "b.csv")
    table = unswayed.certify_notes(model, written["text_clean"], grammar()).to_table()
    assert written["1:lower"].to_list() == table["1:lower"].to_list()
