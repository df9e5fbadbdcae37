"""Reasoning, certifying and smoothing on a Dask cluster, over a folder of Parquet files.

The workers must see the inputs, and any output folder, at the same paths as the caller.
"""

from unswayed.cluster.reasoning import certify, infer
from unswayed.cluster.smoothing import SmoothingSummary, smooth
from unswayed.jobs.running import run

__all__ = ["SmoothingSummary", "certify", "infer", "run", "smooth"]
