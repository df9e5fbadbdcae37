"""The page of public names is the list of public names."""

import ast
import importlib
import re
from pathlib import Path

import pytest

import unswayed

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
MODULES = dict(re.findall(r"^\| `(unswayed\.\w+)` \| (.*?) \|", PAGE, re.MULTILINE))


def test_each_public_name_has_one_line_and_a_link():
    assert sorted(re.findall(r"^\| `(\w+)` \|.*\]\(.*\|$", PAGE, re.MULTILINE)) == sorted(unswayed.__all__)


def test_type_checkers_see_what_is_imported_on_first_use():
    tree = ast.parse(Path(unswayed.__file__).read_text(encoding="utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    declared = {alias.asname: node.module for node in imports for alias in node.names if alias.asname}
    assert sorted(declared) == sorted(unswayed.__all__)
    for name, module in declared.items():
        assert getattr(unswayed, name) is getattr(importlib.import_module(module), name)


@pytest.mark.parametrize("name", MODULES)
def test_each_module_holds_what_the_page_says(name):
    if name == "unswayed.nn":
        pytest.importorskip("torch")
    assert set(re.findall(r"`(\w+)`", MODULES[name])) <= set(dir(importlib.import_module(name)))
