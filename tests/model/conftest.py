import pytest

from unswayed.model import read_model


@pytest.fixture
def read(tmp_path):
    """Read a text as a file with this extension, with the text of an evidence file if there is one."""

    def read(suffix, content, evidence=None, **options):
        path, facts = tmp_path / f"model{suffix}", tmp_path / "facts.db"
        path.write_bytes(content.encode())
        facts.write_bytes((evidence or "").encode())
        return read_model(path, evidence=None if evidence is None else facts, **options)

    return read
