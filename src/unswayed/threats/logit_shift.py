"""A move of each score's log-odds by up to an amount."""

from typing import final

from unswayed.certify.perturbations import LogitMove
from unswayed.threats.shift import MoveThreat


@final
class LogitShift(MoveThreat, LogitMove):
    """Each score's log-odds move by up to an amount. Scores of exactly 0 and 1 stay where they are.

    Args:
        amount: From 0 to 700. A dict gives sensors, predicates or sources their own amounts. The others then
            stay still, unless the key `"*"` gives them one.

    Raises:
        OptionError: An amount is out of range.
    """

    size_name = "shift in log-odds"

    def describe(self) -> str:
        return f"a score's log-odds move by up to {self._amounts_in_words()}"
