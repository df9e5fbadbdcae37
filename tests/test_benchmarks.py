"""The benchmarks page and the command that rewrites it stay in step. Nothing is timed here."""

import importlib
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    yield importlib.import_module("run")
    del sys.modules["run"], sys.modules["harness"]


def test_the_page_has_figures_from_each_part_and_no_other(run):
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    filled = re.findall(r"<!-- (\w+) -->\n\n[^<].+?<!-- /\1 -->", page, re.DOTALL)
    assert sorted(filled) == sorted(run.PARTS)


def test_only_the_named_part_is_rewritten(run):
    page = "Top\n<!-- a -->\nold\n<!-- /a -->\n<!-- b -->\nkept\n<!-- /b -->\n"
    assert run.with_figures(page, "a", "new \\1\n") == page.replace("old", "\nnew \\1")
    with pytest.raises(SystemExit, match="no place for c"):
        run.with_figures(page, "c", "new\n")
