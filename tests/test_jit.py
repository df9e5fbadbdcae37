import errno
import logging
import runpy
import subprocess
import sys

import pytest
from numba.core import caching

from unswayed import jit
from unswayed.errors import MissingExtraError
from unswayed.extras import require

SOURCE = "from unswayed.jit import kernel\n\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def compile_afresh(tmp_path):
    (tmp_path / "doubling.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(tmp_path / "doubling.py"), run_name="__main__")["double"]


def fail(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_only_the_first_compilation_is_announced(compile_afresh, caplog):
    caplog.set_level(logging.INFO, "unswayed")
    for _ in range(2):
        jit._announce_once.cache_clear()
        assert compile_afresh()(2) == 4
    assert caplog.text.count("Compiling") == 1


@pytest.mark.parametrize(
    ("owner", "method"), [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "save")]
)
def test_kernels_run_on_a_read_only_or_full_disk(compile_afresh, monkeypatch, owner, method):
    monkeypatch.setattr(owner, method, fail)
    assert compile_afresh()(2) == 4


def test_a_damaged_cache_is_rebuilt(compile_afresh):
    first = compile_afresh()
    first(2)
    with open(first._cache._cache_file._index_path, "wb"):
        pass
    assert compile_afresh()(2) == 4
    again = compile_afresh()
    assert again(2) == 4
    assert again.stats.cache_hits


def test_importing_and_help_load_nothing_heavy():
    script = (
        "import sys, unswayed, unswayed.cli; unswayed.cli.run(['--help']);"
        "print(sorted({'numba', 'scipy', 'sklearn', 'polars', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1] == "[]"


def test_a_missing_extra_gives_the_command():
    with pytest.raises(MissingExtraError, match=r'pip install "torch>=[0-9.]+"$'):
        require("a_package_that_is_not_installed", extra="torch")
