import pytest

from unswayed.errors import OptionError
from unswayed.unlearning.contest.plugins import Plugin
from unswayed.unlearning.contest.submission import write_submission

FUNCTION = "def featurize(texts):\n    return texts\n"


def write(folder, adapter, include=(), **others):
    for name, code in {"adapter": adapter, "common": "SIZE = 8\n", **others}.items():
        (folder / f"{name}.py").write_text(code)
    features = Plugin.parse(f"{folder / 'adapter.py'}:featurize")
    return write_submission(folder / "entry.zip", features=features, include=[folder / f for f in include])


@pytest.mark.parametrize(
    ("adapter", "message"),
    [
        (f"import common\n{FUNCTION}", r"line 1 imports common.*Include .*common\.py"),
        ("def featurize(texts):\n    from common import SIZE\n", "line 2 imports common"),
        (f"import kept_elsewhere\n{FUNCTION}", "imports kept_elsewhere"),
        (f"from .common import SIZE\n{FUNCTION}", "leading dot"),
        (f"from unswayed.text.pipelines import as_linear\n{FUNCTION}", "leaves out"),
        (f"WORDS = open('words.txt').read()\n{FUNCTION}", "cannot be imported.*words.txt"),
        (f"common = __import__('common')\n{FUNCTION}", "cannot be imported.*common"),
        ("def outer():\n    def featurize(texts): ...\n", "cannot be imported.*featurize"),
    ],
)
def test_an_entry_that_cannot_be_imported_is_never_written(tmp_path, monkeypatch, adapter, message):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(OptionError, match=message):
        write(tmp_path, adapter)
    assert not (tmp_path / "entry.zip").exists()


def test_an_included_file_is_checked_too(tmp_path):
    with pytest.raises(OptionError, match=r"helper\.py, line 1 imports common"):
        write(tmp_path, f"import helper\n{FUNCTION}", ["helper.py"], helper="import common\n")


def test_a_whole_entry_is_written_and_names_the_packages_that_it_needs(tmp_path):
    optional = "try:\n    import absent\nexcept ImportError:\n    pass\n"
    script = "if __name__ == '__main__':\n    import absent\n"
    made = write(tmp_path, f"import common, json, numpy, lark\n{optional}{script}{FUNCTION}", ["common.py"])
    assert made.path.exists()
    assert made.needs == ("lark",)
