"""Replays the routing in a log of `RUFOUS_LOG=trace rufous ...` through an ideal expert cache.

As a program, it reads a log and prints the measures that liken a model's routing to Granite's.
"""

import re
import sys
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# What is left of a use one token later. A replay takes whichever of these suits the routing best.
DECAYS = (0.9, 0.98, 0.995, 1.0)
EVENT = re.compile(
    r"step tokens=(\d+)|expert layer=(\d+) id=(\d+) of=(\d+) uses=(\d+) bytes=(\d+)$", re.MULTILINE
)


@dataclass(frozen=True)
class Step:
    tokens: int
    layers: dict[int, dict[int, int]]
    """For each layer, how many tokens used each expert. Experts are numbered through all layers."""


@dataclass(frozen=True)
class Routing:
    steps: list[Step]
    sizes: NDArray[np.float64]
    """The bytes of each expert."""

    @staticmethod
    def parse(log: str) -> "Routing | None":
        steps: list[Step] = []
        sizes, experts = {}, 0
        for tokens, *fields in EVENT.findall(log):
            if tokens:
                steps.append(Step(int(tokens), {}))
                continue
            layer, expert, experts, uses, sizes[int(fields[1])] = map(int, fields)
            steps[-1].layers.setdefault(layer, {})[expert] = uses
        if not sizes:
            return None
        # One that was never used is taken to be as large as its neighbours.
        known = sorted(sizes)
        return Routing(steps, np.interp(range(experts), known, [sizes[each] for each in known]))

    def missed_bytes(self, capacity: float, last_steps: int) -> float:
        """What one of the last steps reads on average, from a cache that starts full."""
        replays = (self._replay(capacity, decay)[-last_steps:] for decay in DECAYS)
        return min(sum(missed) for missed in replays) / last_steps

    def _replay(self, capacity: float, decay: float) -> list[float]:
        """The bytes that each step misses, when the least used expert is the one evicted."""
        cached, heat = self.sizes.cumsum() <= capacity, np.zeros_like(self.sizes)
        held, missed = self.sizes[cached].sum(), []
        for step in self.steps:
            heat *= decay**step.tokens
            missed.append(0.0)
            for uses in step.layers.values():
                heat[list(uses)] += list(uses.values())
                absent = [expert for expert in uses if not cached[expert]]
                cached[absent] = True
                missed[-1] += self.sizes[absent].sum()
                held += self.sizes[absent].sum()
                while held > capacity:
                    coldest = np.where(cached, heat, np.inf).argmin()
                    cached[coldest] = False
                    held -= self.sizes[coldest]
        return missed


def describe(routing: Routing) -> None:
    decoded = [
        {expert for uses in step.layers.values() for expert in uses}
        for step in routing.steps
        if step.tokens == 1
    ]
    # The first quarter only teaches the cache.
    scored = len(decoded) * 3 // 4
    needed = np.mean([routing.sizes[list(experts)].sum() for experts in decoded[-scored:]])
    for share in (0.125, 0.25, 0.5):
        missed = routing.missed_bytes(share * routing.sizes.sum(), scored)
        print(f"With {share:.1%} of the experts cached, {missed / needed:.2f} of the bytes miss")
    for span in (4, 16):
        runs = [decoded[start : start + span] for start in range(len(decoded) - span)]
        shares = [len(set().union(*run)) / sum(map(len, run)) for run in runs]
        print(f"{span} tokens in a row need {np.mean(shares):.2f} of their separate reads")
    used = len(set().union(*decoded)) / len(routing.sizes)
    print(f"{len(decoded)} tokens used {used:.0%} of the experts")


if __name__ == "__main__":
    describe(Routing.parse(sys.stdin.read()) or sys.exit("the log has no routing"))
