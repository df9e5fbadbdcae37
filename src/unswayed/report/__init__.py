"""Pages that a person can hand to a reviewer, and the plots on them.

>>> import unswayed
>>> from unswayed import report
>>> reasoner = unswayed.Reasoner(unswayed.parse_rules("dog => animal."))
>>> page = report.certify(reasoner, {"dog": [0.9, 0.6], "animal": [0.8, 0.4]}, unswayed.Shift(0.1))
>>> page.claim
'On 1 of 2 rows (50%), every decision holds when a score moves by up to 0.1.'
>>> page.save("animals.html")
"""

from unswayed.report.certificates import certify
from unswayed.report.graph import rule_graph
from unswayed.report.page import Report
from unswayed.report.results import of

__all__ = ["Report", "certify", "of", "rule_graph"]
