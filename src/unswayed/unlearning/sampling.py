"""Random numbers, with a separate sequence for each purpose, so that one step cannot disturb another."""

from enum import IntEnum

import numpy as np

from unswayed.errors import DataError

MIN_TEXTS = 8


class Draw(IntEnum):
    """What the numbers are for."""

    REPAIR = 0
    TEST_NOTES = 1
    STREAMS = 2
    BATCHES = 3
    HOLDOUT = 4
    VIEWS = 5
    PRACTICE = 5  # building a package shares no call with a repair
    MASK = 6
    SUBSPACE = 7
    LONGEST_NOTE = 8


def seeded(seed: int, purpose: Draw) -> np.random.Generator:
    return np.random.default_rng([int(seed) % 2**64, int(purpose)])


def check_count(count: int) -> None:
    """Refuse a repair on too few texts."""
    if count < MIN_TEXTS:
        raise DataError(f"There are {count} texts. Give at least {MIN_TEXTS}, and hundreds if you can.")
