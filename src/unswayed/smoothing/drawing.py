"""Drawing for some rows until each is settled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.smoothing.checkpoint import Checkpoint
from unswayed.smoothing.confidence import Look, Tally
from unswayed.smoothing.noise import Noise, Points
from unswayed.smoothing.routes import SmoothingRoute

_MOST_ROWS_AT_ONCE = 512
_COUNTS_AT_ONCE = 1 << 20
_COPIES_IN_A_PROBE = 4


@dataclass(frozen=True)
class NoisyRun:
    """With one look, every row gets all its draws. With more, a row stops once `radius` is settled."""

    route: SmoothingRoute
    looks: list[Look]
    radius: float
    seed: int
    checkpoint: Checkpoint | None
    advance: Callable[[float], None]

    def tallies(self, points: Points) -> Iterator[Tally]:
        """Block by block, so that memory grows with neither the rows nor the draws."""
        route = self.route
        per_row = max(route.events, len(route.pipeline.atoms)) * len(route.judge.decisions)
        rows = max(1, min(_MOST_ROWS_AT_ONCE, _COUNTS_AT_ONCE // per_row))
        batch_size = max(sensor.batch_size for sensor in route.pipeline.sensors)
        for start in range(0, max(points.count, 1), rows):
            block = range(start, min(start + rows, points.count))
            yield self._tally([Noise(points, row, route.sigma, self.seed, batch_size) for row in block])

    def _tally(self, noises: list[Noise]) -> Tally:
        counts = np.zeros((self.route.events, len(noises)))
        stops = np.zeros(len(noises), np.int64)  # the last look that each row has reached
        active = np.ones(len(noises), bool)
        probes = [self._probe(noise) for noise in noises] if self.checkpoint else []

        def finish(row: int) -> None:
            active[row] = False
            if self.checkpoint:
                self.checkpoint.save(noises[row].key, probes[row], int(stops[row]), counts[:, row])
            self.advance(1)

        for row, probe in enumerate(probes):
            if self.checkpoint and (saved := self.checkpoint.load(noises[row].key, probe)):
                stops[row], counts[:, row] = saved
                active[row] = False
                self.advance(1)
        drawn = 0
        for number, look in enumerate(self.looks):
            rows = np.flatnonzero(active)
            is_last = look is self.looks[-1]
            stops[rows] = number
            for row in rows.tolist():
                for batch in noises[row].batches(look.draws - drawn):
                    counts[:, row] += self.route.count(batch, noises[row].rounding)
                if is_last:
                    finish(row)
            if not active.any():
                break
            drawn = look.draws
            tally = self._at(counts[:, rows], stops[rows])
            certified, hopeless = self.route.settled(tally, self.radius, self.looks[-1])
            for row in rows[certified | hopeless].tolist():
                finish(row)
        return self._at(counts, stops)

    def _at(self, counts: Floats, stops: Ints) -> Tally:
        draws, alpha = np.array(self.looks)[stops].T
        return Tally(counts, draws, alpha)

    def _probe(self, noise: Noise) -> Floats:
        scores = self.route.sense(noise.probe(_COPIES_IN_A_PROBE))
        return np.vstack([scores, self.route.reason(scores)])
