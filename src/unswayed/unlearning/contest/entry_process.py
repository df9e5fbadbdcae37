"""Running an entry as the judge would: unpacked, in a new interpreter with only the contest's packages."""

import io
import re
import subprocess
import sys
import zipfile
from collections.abc import Collection, Sequence
from importlib.metadata import PackageNotFoundError, packages_distributions, requires
from pathlib import Path

from unswayed.errors import OptionError

_SECONDS = 600
_CONTEST_PACKAGES = ("numpy", "scipy", "sklearn")

_PROGRAM = """
import sys

class Uninstalled:
    def find_spec(self, name, *_):
        if name in {hidden!r}:
            raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)

sys.meta_path.insert(0, Uninstalled())
sys.path = [".", *sys.path, *{libraries!r}]
import solution
if {arguments!r}:
    solution.unlearn(*{arguments!r})
"""


def run_entry(archive: bytes, folder: Path, needs: Collection[str], arguments: Sequence[object] = ()) -> None:
    """Import an entry's `solution.py` in a process that does not see the user's modules, and call it.

    Args:
        archive: The ZIP.
        folder: An empty folder to unpack it in.
        needs: Installed packages that the entry may import beyond the contest's.
        arguments: Those of the task's function. Without them, the entry is only imported.

    Raises:
        OptionError: The entry fails, or does not end.
    """
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        files.extractall(folder)
    own = {path.stem for path in folder.iterdir()}
    program = _PROGRAM.format(
        hidden=_modules_beyond([*_CONTEST_PACKAGES, *needs]) - own,
        libraries=[path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")],
        arguments=list(arguments),
    )
    failure = "The entry fails on the package" if arguments else "The entry cannot be imported"
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-"],
            input=program,
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise OptionError(
            f"{failure} (it took over {_SECONDS} seconds). Make your functions quicker."
        ) from None
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2].replace(str(folder), "ENTRY")
        raise OptionError(f"{failure} ({reason:.400}). Mend your files, or include what they need.")


def _modules_beyond(modules: Collection[str]) -> set[str]:
    """The installed top-level modules that installing these would not bring."""
    homes = {module: set(map(_canonical, names)) for module, names in packages_distributions().items()}
    waiting = {name for module in modules for name in homes.get(module, ())}
    brought: set[str] = set()
    while waiting:
        brought |= waiting
        waiting = {required for name in waiting for required in _requirements(name)} - brought
    return {module for module, names in homes.items() if not names & brought} - sys.stdlib_module_names


def _requirements(distribution: str) -> list[str]:
    try:
        lines = requires(distribution) or []
    except PackageNotFoundError:  # it is required only on another platform
        return []
    return [_canonical(re.split(r"[^\w.-]", line)[0]) for line in lines if not re.search(r"extra *==", line)]


def _canonical(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()
