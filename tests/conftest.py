import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public reference data, which is not part of the project."""
    folder = Path(os.environ.get("UNSWAYED_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no reference data at {folder}; set UNSWAYED_DATA")
    return folder
