"""The manual's examples run: each page's `python` blocks, in order, in an empty folder."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")
PROMPT = re.compile(r"^ *>>> ", re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
SOURCES = [path for path in sorted((ROOT / "src").rglob("*.py")) if PROMPT.search(path.read_text("utf-8"))]
MODULES = [".".join(path.relative_to(ROOT / "src").with_suffix("").parts) for path in SOURCES]


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(TEXTS[p])], ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    if "import torch" in TEXTS[page]:
        pytest.importorskip("torch")
    for block in BLOCK.finditer(TEXTS[page]):
        # Blank lines in front make tracebacks point at the page.
        lines_above = "\n" * TEXTS[page].count("\n", 0, block.start(1))
        exec(compile(lines_above + block[1], str(page), "exec"), names)


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name.startswith("unswayed.nn"):
        pytest.importorskip("torch")
    failed, attempted = doctest.testmod(importlib.import_module(name.removesuffix(".__init__")))
    assert attempted > failed == 0


def test_links_lead_to_files():
    prose = {page: re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL) for page, text in TEXTS.items()}
    links = [(page, target) for page, text in prose.items() for target in LINK.findall(text)]
    assert [f"{page.name}: {target}" for page, target in links if not (page.parent / target).exists()] == []
