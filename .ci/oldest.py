"""Print pip constraints that hold each dependency at its lower bound in pyproject.toml."""

import re
import tomllib
from itertools import chain
from pathlib import Path

text = (Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8")
project = tomllib.loads(text)["project"]
for requirement in sorted({*project["dependencies"], *chain(*project["optional-dependencies"].values())}):
    # A constraint may not name an extra, and the Makefile chooses torch.
    if not requirement.startswith("torch"):
        print(re.sub(r"(\[.*\])?>=", "==", requirement))
