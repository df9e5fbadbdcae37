"""A move of each score's log-odds by up to an amount."""

from typing import final

from unswayed.certify.perturbations import LogitMove
from unswayed.threats.shift import MoveThreat


@final
class LogitShift(MoveThreat, LogitMove):
    """Each score's log-odds move by up to an amount. Scores of exactly 0 and 1 stay where they are.

    Args:
        amount: From 0 to 700.

    Raises:
        OptionError: The amount is out of range.
    """

    size_name = "shift in log-odds"

    def describe(self) -> str:
        return f"a score's log-odds move by up to {self.amount:g}"
