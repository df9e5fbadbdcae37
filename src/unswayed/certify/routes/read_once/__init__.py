"""Trees in which every marginal is a formula that reads each score once.

Each step of such a formula is monotone in operands that share no score. So its exact interval follows from
theirs, and a budget need only be divided between them in every way.

`forests` sees a model as such a tree, `messages` writes out the formulas, `program` and `tables` run them,
and `route` applies them to a region.
"""

from unswayed.certify.routes.read_once.route import ReadOnceTree

__all__ = ["ReadOnceTree"]
