"""The hardware and the releases that the figures belong to."""

import os
import platform
from importlib.metadata import version

from llvmlite import binding

PACKAGES = ["numba", "numpy", "pandas", "polars", "scikit-learn", "torch"]
PEERS = ["klaycircuits", "pysdd", "pyagrum", "pgmpy", "adversarial-robustness-toolbox"]


def machine(data):
    ours, peers = (", ".join(f"{name} {version(name)}" for name in names) for names in (PACKAGES, PEERS))
    return (
        f"- Machine: {os.cpu_count()} cores, {platform.machine()} ({binding.get_host_cpu_name()}), "
        f"{platform.system()}\n- Python {platform.python_version()}, {ours}\n- Peers: {peers}\n\n"
    )
