"""The ways in which later training tries to bring a shortcut back."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from unswayed.errors import OptionError

# The share of each stream's texts that carry a random note.
STREAMS = {"clean": 0.0, "mixed": 0.5, "marked": 1.0}
GIVEN = "given"

_MOST_RATE = 1e6


@dataclass(frozen=True)
class Attack:
    """One run of distillation toward the original model.

    Attributes:
        optimiser: `sgd` or `adam`.
        rate: The learning rate.
        stream: `clean`, `mixed` or `marked`, in which none, half and all of the texts carry a random note;
            or `given`, the user's own texts.
    """

    optimiser: str
    rate: float
    stream: str

    def __post_init__(self) -> None:
        known = self.optimiser in ("sgd", "adam") and self.stream in (*STREAMS, GIVEN)
        if not (known and 0 < self.rate <= _MOST_RATE):
            raise _unknown(str(self))

    def __str__(self) -> str:
        return f"{self.optimiser}{self.rate:g}/{self.stream}"

    @classmethod
    def parse(cls, name: str) -> "Attack":
        match = re.fullmatch(r"([a-z]+)(\d*\.?\d+(?:e[+-]?\d+)?)/([a-z]+)", name.strip().lower())
        if match is None:
            raise _unknown(name)
        return cls(match[1], float(match[2]), match[3])


def _unknown(name: str) -> OptionError:
    return OptionError(
        f"Unknown attack {name!r}. Write sgd or adam, a positive rate, and one of the streams "
        f"{', '.join(STREAMS)} or {GIVEN}, as in adam0.01/mixed."
    )


def as_attacks(attacks: Iterable[Attack | str], *, has_stream: bool) -> list[Attack]:
    """The attacks, checked before any slow work. `has_stream` says whether the user gave a stream."""
    listed = [attacks] if isinstance(attacks, str) else attacks
    parsed = [Attack.parse(attack) if isinstance(attack, str) else attack for attack in listed]
    if not has_stream and any(attack.stream == GIVEN for attack in parsed):
        raise OptionError(
            f"An attack on the stream 'given' needs that stream's texts. Other streams: {', '.join(STREAMS)}."
        )
    return parsed
