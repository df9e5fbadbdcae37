"""What a fit says of yes-or-no decisions: the promise of its thresholds, and rates beside baselines."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from unswayed.jobs.rates import Confusion, Rate
from unswayed.names import listing
from unswayed.wording import aligned, counted

CURVE = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
MEASURES = {"recall": "recall", "false_positive_rate": "false positives", "precision": "precision"}


@dataclass(frozen=True)
class MethodRates:
    """How one way to decide did on the held-out rows.

    Attributes:
        name: The method.
        plain: Its decisions on untouched rows.
        certified: Its decisions in each row's worst case, if there is a threat.
        curve: Its recall, certified if there is a threat, at each false-positive rate of `CURVE`.
    """

    name: str
    plain: Confusion
    certified: Confusion | None
    curve: tuple[float, ...]

    @property
    def recall(self) -> Rate:
        """Certified, if there is a threat."""
        return (self.certified or self.plain).recall


@dataclass(frozen=True)
class DecisionFigures:
    """One atom's decision. The first of `methods` is the fitted model, and the others are baselines."""

    atom: str
    threshold: float
    methods: tuple[MethodRates, ...]

    def tables(self) -> Iterator[list[list[str]]]:
        """The rates on untouched rows and then under the threat, each with a line of headings."""
        for kind, words in (("plain", "untouched"), ("certified", "certified")):
            found = [(method.name, getattr(method, kind)) for method in self.methods]
            if found[0][1] is not None:
                rows = [[name, *(str(getattr(own, it)) for it in MEASURES)] for name, own in found]
                yield [[f"{self.atom}, {words}", *MEASURES.values()], *rows]

    def lines(self) -> Iterator[str]:
        plain = self.methods[0].plain
        yield (
            f"Deciding {self.atom} above {self.threshold!r}, on {plain.positives:,} true and "
            f"{plain.negatives:,} false held-out rows, with 95% intervals:"
        )
        rows = [[f"  {name}", *cells] for table in self.tables() for name, *cells in table]
        yield from aligned(rows)


@dataclass(frozen=True)
class FittedThreshold:
    """One atom's threshold.

    Attributes:
        value: The marginal above which the atom is decided to be true.
        rows: The calibration rows that it is an order statistic of.
        bound: The most false positives, or the least recall, at the promise's confidence.
    """

    value: float
    rows: int
    bound: float


@dataclass(frozen=True)
class Promise:
    """What the thresholds guarantee, each by itself, for new rows that are drawn like the labelled ones.

    Attributes:
        max_fpr: The limit on false positives among untouched rows, if that was asked for.
        min_recall: The floor on recall, if that was. Under a threat it is certified recall.
        certified: Whether there is a threat.
        on_average: Whether the goal is kept on average over calibration rows, and not with `confidence`.
        confidence: The chance, over calibration rows, that a threshold keeps its `bound`.
        thresholds: By the atom's name.
        left_out: The atoms with too few labels, or too many tied scores, for a threshold.
    """

    max_fpr: float | None
    min_recall: float | None
    certified: bool
    on_average: bool
    confidence: float
    thresholds: dict[str, FittedThreshold]
    left_out: tuple[str, ...]

    @property
    def _recall(self) -> str:
        return "certified recall" if self.certified else "recall"

    def claim(self, atom: str) -> str:
        """The guarantee for one atom, as a sentence."""
        own = self.thresholds[atom]
        sure = f"with {100 * self.confidence:g}% confidence"
        if self.max_fpr is not None:
            goal = f"The false-positive rate of {atom} on untouched rows is at most {100 * self.max_fpr:g}%"
            bound = f"at most {math.ceil(1000 * own.bound) / 10:g}%"
        else:
            goal = f"The {self._recall} of {atom} is at least {100 * (self.min_recall or 0):g}%"
            bound = f"at least {math.floor(1000 * own.bound) / 10:g}%"
        return f"{goal} on average over fits, and {bound} {sure}." if self.on_average else f"{goal}, {sure}."

    def price(self, decision: DecisionFigures) -> str:
        """The other error at that point, beside the best baseline's, as a sentence."""
        ours, *baselines = decision.methods
        rivals = baselines[1:] or baselines  # the common answer does not keep the goal
        if self.max_fpr is not None:
            best = max(rivals, key=lambda method: method.recall.hits)
            return f"There, held-out {self._recall} is {ours.recall}, against {best.recall} for {best.name}."
        best = min(rivals, key=lambda method: method.plain.false_positives)
        rates = [method.plain.false_positive_rate for method in (ours, best)]
        return f"There, the held-out false-positive rate is {rates[0]}, against {rates[1]} for {best.name}."

    def lines(self, decision: DecisionFigures) -> Iterator[str]:
        yield self.claim(decision.atom)
        yield self.price(decision)
        rows = counted(self.thresholds[decision.atom].rows, "row")
        yield f"The threshold comes from {rows} that the fit never saw, and holds for rows drawn like them."
        if self.on_average:
            yield "To keep the limit itself with a stated confidence, give the option `confidence`."
        if others := [atom for atom in self.thresholds if atom != decision.atom]:
            yield f"Thresholds for the same goal were also chosen for {listing(others)}."
        if self.left_out:
            yield f"No threshold keeps the goal for {listing(self.left_out)}: labels are too few, or tied."
