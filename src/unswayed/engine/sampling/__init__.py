"""Sampled estimates, for models that are too wide to compile."""

from unswayed.engine.sampling.chains import CONVERGED_BELOW
from unswayed.engine.sampling.sampler import UNSOLVED, Estimate, Sampler, Sampling

__all__ = ["CONVERGED_BELOW", "UNSOLVED", "Estimate", "Sampler", "Sampling"]
