"""Threats, and guaranteed bounds on what they can do to a model's answers."""

from unswayed.certify.certifier import Certifier
from unswayed.certify.counting import Count, count_by_robustness
from unswayed.certify.decisions import Decision, Verdict
from unswayed.certify.results import Certificates, Purpose, Request, Witnesses
from unswayed.certify.robustness import Robustness, decide_robustness
from unswayed.certify.threats import Box, LogitShift, Shift, Smoothing, Threat

__all__ = [
    "Box",
    "Certificates",
    "Certifier",
    "Count",
    "Decision",
    "LogitShift",
    "Purpose",
    "Request",
    "Robustness",
    "Shift",
    "Smoothing",
    "Threat",
    "Verdict",
    "Witnesses",
    "count_by_robustness",
    "decide_robustness",
]
