"""The options of a transformer's repair, and the record of what it did."""

import math
from dataclasses import dataclass
from typing import Literal

from unswayed.errors import OptionError


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """A repair is enough when a note moves the probabilities by at most `tolerance` on average, and the
    log-loss on clean texts has risen by no more than that. With no `steps`, only the head is repaired."""

    steps: int = 200  # the most updates
    pairs: int = 16  # of a clean and a marked text, in each update
    learning_rate: float = 5e-5
    tolerance: float = 0.02

    def __post_init__(self) -> None:
        for name, valid, expected in (
            ("steps", isinstance(self.steps, int) and self.steps >= 0, "a whole number, 0 or more"),
            ("pairs", isinstance(self.pairs, int) and self.pairs >= 1, "a whole number, 1 or more"),
            ("learning_rate", 0 < self.learning_rate < math.inf, "above 0"),
            ("tolerance", 0 <= self.tolerance < 1, "from 0 to below 1"),
        ):
            if not valid:
                raise OptionError(f"The option {name} is {getattr(self, name)!r}, but must be {expected}.")


@dataclass(frozen=True)
class Progress:
    """On texts kept out of the fit: the mean change in probability under a sampled note, and the rise in
    log-loss on clean texts. Both are estimates."""

    sway: float
    harm: float

    @property
    def fault(self) -> float:
        return max(self.sway, self.harm)


@dataclass(frozen=True)
class Tuned:
    """`head` is what the closed form reached, and `reached` is the result's, after `steps` updates."""

    method: Literal["head", "fine-tuning"]
    steps: int
    head: Progress
    reached: Progress
    enough: bool

    def __str__(self) -> str:
        how = f"Fine-tuned for {self.steps} steps" if self.steps else "Repaired the head in closed form"
        outcome = (
            f"{how}: a sampled note now moves the probabilities by {self.reached.sway:.3f} on average, and "
            f"the log-loss on clean texts changed by {self.reached.harm:+.3f}."
        )
        return outcome if self.enough else f"{outcome} That is above the tolerance: more steps may help."
