"""Models in which the class settles how the other atoms count, as in a taxonomy or a table of attributes.

`weights` writes each class's weight as a product with one factor for each score, and `hierarchy` does the
same for ancestors that the class leaves free. `rivals` compares those products to give verdicts. Where
ancestors are free, `implications` gives bounds too, with the kernels of `passes`.
"""

from unswayed.certify.routes.classes.implications import ImplicationTree
from unswayed.certify.routes.classes.rivals import StrongestRival

__all__ = ["ImplicationTree", "StrongestRival"]
