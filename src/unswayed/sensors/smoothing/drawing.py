"""Drawing for some rows until each is settled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.sensors.smoothing.checkpoint import Checkpoint
from unswayed.sensors.smoothing.confidence import Look, Tally
from unswayed.sensors.smoothing.noise import Noise, Points
from unswayed.sensors.smoothing.routes import Route

_MOST_ROWS_AT_ONCE, _COUNTS_AT_ONCE = 512, 1 << 20
_PROBES = 4


@dataclass(frozen=True)
class Drawing:
    """With one look, every row gets all its draws. With more, a row stops once `radius` is settled."""

    route: Route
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
        counts, stops = np.zeros((self.route.events, len(noises))), np.zeros(len(noises), np.int64)
        probes = [self._probe(noise) for noise in noises] if self.checkpoint else []

        def finish(row: int) -> None:
            if self.checkpoint:
                self.checkpoint.save(noises[row].key, probes[row], int(stops[row]), counts[:, row])
            self.advance(1)

        active = np.ones(len(noises), bool)
        for row, probe in enumerate(probes):
            if self.checkpoint and (saved := self.checkpoint.load(noises[row].key, probe)):
                (stops[row], counts[:, row]), active[row] = saved, False
                self.advance(1)
        drawn = 0
        for number, look in enumerate(self.looks):
            rows, is_last = np.flatnonzero(active), look is self.looks[-1]
            stops[rows] = number
            for row in rows.tolist():
                for batch in noises[row].batches(look.draws - drawn):
                    counts[:, row] += self.route.count(batch, noises[row].rounding)
                if is_last:
                    finish(row)
            if is_last or not len(rows):
                break
            tally, drawn = self._at(counts[:, rows], stops[rows]), look.draws
            certified, hopeless = self.route.settled(tally, self.radius, self.looks[-1])
            for row in rows[certified | hopeless].tolist():
                active[row] = False
                finish(row)
        return self._at(counts, stops)

    def _at(self, counts: Floats, stops: Ints) -> Tally:
        return Tally(counts, *np.array(self.looks)[stops].T)

    def _probe(self, noise: Noise) -> Floats:
        scores = self.route.sense(noise.probe(_PROBES))
        return np.vstack([scores, self.route.reason(scores)])
