"""Ratio bounds: intervals on ratios between entries of one table, in which what the entries share cancels.

Intervals on Z1 and Z2 apart lose something for every sensor, related or not. A ratio of products is a product
of ratios, and a ratio of two sums over the same variable is a weighted mean of the terms' ratios, in which
uncertain weights matter only as far as those ratios differ. docs/ratio-bounds.md explains the method.

`pairing` builds a circuit and names the ratios that are wanted. `pairs` takes them apart into operations,
with `regrouping` for sums over many states. `intervals` runs those, and `bounds` applies them to goals.
"""

from unswayed.certify.routes.ratios.bounds import RatioBranching

__all__ = ["RatioBranching"]
