"""What users wrote and stored with a release keeps working. The files in v1/ are never changed."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.release.stored import DRAWS, POINTS, READERS, smoothed
from unswayed import cli

RELEASED = Path(__file__).parent / "v1"
ANSWERS = json.loads((RELEASED / "answers.json").read_text(encoding="utf-8"))
_, *SECTIONS = re.split(
    r"^## (.*)\n", (RELEASED / "manual.md").read_text(encoding="utf-8"), flags=re.MULTILINE
)
PAGES = dict(zip(SECTIONS[::2], SECTIONS[1::2], strict=True))
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", READERS)
def test_a_stored_file_gives_the_same_answers(name):
    for found, expected in zip(READERS[name](RELEASED / name), ANSWERS[name], strict=True):
        if isinstance(found, list):
            assert found == expected
        else:
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_a_stored_checkpoint_gives_the_same_radii_without_drawing_again(tmp_path):
    checkpoint = shutil.copy(RELEASED / "checkpoint.db", tmp_path)
    calls = []
    found = smoothed(calls).certify(POINTS, checkpoint=checkpoint, assume_same_model=True)
    np.testing.assert_allclose(found.radius, ANSWERS["checkpoint.db"], rtol=1e-9)
    assert sum(calls) < DRAWS


@pytest.mark.parametrize("page", PAGES)
def test_the_released_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "import torch" in PAGES[page]:
        pytest.importorskip("torch")
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(PAGES[page]):
        if language == "python":
            exec(compile(code, page, "exec"), names)
        else:
            assert cli.run(shlex.split(code)[1:]) == 0
