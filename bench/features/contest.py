"""A comparison that is run in rounds, and its lines in a table."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from operator import truediv
from statistics import median

from bench.cache import note
from bench.engines import Rufous
from bench.report import spread

COLUMNS = ("Row", "Measured", "Against", "Speed-up")

type Figures = dict[str, float]


@dataclass(frozen=True)
class Contest:
    name: str
    description: str
    unit: str
    """`tok/s`, or a unit of time."""
    one_round: Callable[[Rufous], Figures]
    """By label: the figure in question, then those to compare it with."""

    def lines(self, rufous: Rufous, rounds: int) -> list[list[str]]:
        values: dict[str, list[float]] = {}
        for _ in range(rounds):
            figures = self.one_round(rufous)
            note(f"{self.name}: {figures}")
            for label, value in figures.items():
                values.setdefault(label, []).append(value)

        def line(ours: str, other: str) -> list[str]:
            # Drift between rounds falls on both figures of a round, so each has its own ratio.
            ratio = median(map(truediv, values[ours], values[other]))
            cells = [f"{label}: {spread(values[label], self.unit)}" for label in (ours, other)]
            return [self.name, *cells, f"{ratio if self.unit == 'tok/s' else 1 / ratio:.2f}x"]

        ours, *others = values
        return [line(ours, other) for other in others]


def timed[T](work: Callable[[], T]) -> tuple[T, float]:
    """What `work` returns, and the seconds that it took."""
    start = time.perf_counter()
    return work(), time.perf_counter() - start
