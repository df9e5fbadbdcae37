"""The plan: what is to be summed, and in which order. The circuit and the tensors are two ways to run it."""

from dataclasses import dataclass

from unswayed.engine.factors import FactorGraph
from unswayed.engine.ordering import WIDEST_SEARCH, Order, find_order
from unswayed.errors import TooLargeError


@dataclass(frozen=True, eq=False)
class Plan:
    """Variable elimination on a factor graph.

    Z is `exp(graph.log_scale)` times the sum, over the states of all sites, of the product of the factors,
    the unary tables and the likelihoods of the scores. A marginal is a derivative of log Z.

    Attributes:
        graph: The sites and their tables.
        order: The order in which the sites are summed out.
        thorough: Whether the search for that order was as long as a circuit is worth.
    """

    graph: FactorGraph
    order: Order
    thorough: bool

    @staticmethod
    def of(graph: FactorGraph, *, thorough: bool) -> "Plan":
        """Search for an order.

        Args:
            graph: The lowered model.
            thorough: Whether to search for as long as a circuit is worth, or only as one row of tensors is.

        Raises:
            TooLargeError: No order comes near to being narrow enough.
        """
        order = find_order(graph, thorough=thorough)
        if order is None:
            raise too_wide(f"has width more than {WIDEST_SEARCH}, or tables too large to count")
        return Plan(graph, order, thorough)

    def improved(self) -> "Plan":
        """The plan after a thorough search."""
        if self.thorough:
            return self
        order = find_order(self.graph) or self.order
        return Plan(self.graph, min(order, self.order, key=lambda order: order.entries), True)


def too_wide(finding: str) -> TooLargeError:
    """The refusal of a model whose best order has this fault."""
    return TooLargeError(
        f"The model is too wide for exact inference: the best elimination order found {finding}. "
        "Give evidence, use fewer constants or rules that link distant atoms, or ask for bounds "
        "(`unswayed certify --shift 0`) or sampled estimates: `unswayed infer --estimate`, or "
        "`unswayed.Estimator` in Python."
    )
