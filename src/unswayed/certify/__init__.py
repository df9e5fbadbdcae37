"""Guaranteed bounds on what a perturbation of the scores can do to a model's answers, on arrays."""

from unswayed.certify.certifier import Certifier
from unswayed.certify.counting import Count, count_by_robustness
from unswayed.certify.decisions import Decision, Verdict
from unswayed.certify.perturbations import Box, Perturbation
from unswayed.certify.results import Certificates, Purpose, Request, Witnesses
from unswayed.certify.robustness import Robustness, decide_robustness

__all__ = [
    "Box",
    "Certificates",
    "Certifier",
    "Count",
    "Decision",
    "Perturbation",
    "Purpose",
    "Request",
    "Robustness",
    "Verdict",
    "Witnesses",
    "count_by_robustness",
    "decide_robustness",
]
