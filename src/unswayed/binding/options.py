"""The options of the verbs, as one frozen object."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from unswayed.checks import real_number
from unswayed.errors import OptionError

Names = str | Iterable[str] | None
Threshold = float | Mapping[str, float] | None
BoundMethod = Literal["auto", "lagrangian"]
Witnessed = Literal["none", "refutations", "all"]
EVERY_OTHER = "*"  # among thresholds or shifts by name
_FOR_ANY_JOB = ("query", "label", "carry", "threshold")
_FOR_INFERENCE = ("log_z", "most_probable")


def as_names(names: Names) -> tuple[str, ...]:
    """One name, several or none, as a tuple."""
    if names is None:
        return ()
    if isinstance(names, str):
        return (names,)
    if not isinstance(names, Iterable):
        raise OptionError(f"{names!r} is not a name. Pass a string, or a list of strings.")
    return tuple(map(str, names))


def as_threshold(threshold: Threshold) -> Threshold:
    """No threshold, one for all atoms, or one for each name, with each number checked."""
    if isinstance(threshold, Mapping):
        return {
            str(name): _level(level, "threshold" if name == EVERY_OTHER else f"threshold of {name}")
            for name, level in threshold.items()
        }
    return None if threshold is None else _level(threshold, "threshold")


def _level(value: float, name: str) -> float:
    level = real_number(value, name)
    if not 0 < level < 1:
        raise OptionError(f"The option {name} is {level!r}, but must be strictly between 0 and 1.")
    return level


def witnesses_wanted(path: object, of_bounds: bool) -> Witnessed:
    """Which witnesses a run over files finds, given the path that they go to."""
    if path is None and of_bounds:
        raise OptionError("All witnesses need a file to be written to. Name one in the option `witnesses`.")
    if path is None:
        return "none"
    return "all" if of_bounds else "refutations"


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a job is asked. The fields are the keywords of `Reasoner.stream`, which describes them.

    `witnessed` says which witnesses to find: none, those that refute, or those of the bounds too.
    """

    query: tuple[str, ...] = ()
    label: str | None = None
    carry: tuple[str, ...] = ()
    log_z: bool = False
    most_probable: bool = False
    attacked: tuple[str, ...] | None = None
    budget: int | None = None
    weight_shift: float = 0.0
    threshold: Threshold = None
    verdicts_only: bool = False
    largest: bool = False
    work: float = 1.0
    method: BoundMethod = "auto"
    witnessed: Witnessed = "none"
    review: bool = False

    def __post_init__(self) -> None:
        if self.log_z and self.most_probable:
            raise OptionError("Log Z comes with the marginals. Ask for it or for the most probable world.")
        if self.most_probable and self.threshold is not None:
            raise OptionError("A threshold is on a marginal. Leave it out to get the most probable world.")
        if self.verdicts_only and self.witnessed == "all":
            raise OptionError(
                "Verdicts alone have no bounds to witness. Ask for bounds, or for refutations only."
            )
        if self.budget is not None and math.isinf(real_number(self.budget, "budget")):
            raise OptionError("The option budget is infinite. Leave it out to let every sensor move.")

    @staticmethod
    def among(arguments: Mapping[str, Any], **more: Any) -> "Options":
        """The options among a verb's `locals()`, so that a verb need not list its keywords a second time."""
        chosen = {name: arguments[name] for name in _DEFAULTS.keys() & arguments.keys()} | more
        for name in ("query", "carry", "attacked"):
            names = chosen.pop(name, None)
            if names is not None:
                chosen[name] = as_names(names)
        for name in chosen.keys() & {"weight_shift", "work"}:
            chosen[name] = real_number(chosen[name], name)
        chosen["threshold"] = as_threshold(chosen.get("threshold"))
        return Options(**chosen)

    @property
    def carried(self) -> tuple[str, ...]:
        """The columns that are not evidence, whatever they are called."""
        return self.carry if self.label is None else (*self.carry, self.label)

    def refuse_unused(self, *, has_threat: bool) -> None:
        """Raise for an option that would silently have no effect."""
        for name, default in _DEFAULTS.items():
            if name in _FOR_ANY_JOB or getattr(self, name) == default:
                continue
            if has_threat and name in _FOR_INFERENCE:
                raise OptionError(f"The option {name} cannot be combined with a threat. Leave one out.")
            if not has_threat and name not in _FOR_INFERENCE:
                raise OptionError(f"The option {name} needs a threat, such as a shift of 0.1.")


_DEFAULTS = {field.name: field.default for field in fields(Options)}
