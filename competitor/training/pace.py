"""Holds simulators and the learner to each other."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Pace:
    warmup: int
    ratio: float  # the most updates for each step after the warm-up
    run_ahead: float  # the ratio may fall by this factor before simulators wait

    def most_updates(self, steps: int) -> int:
        return math.floor(max(steps - self.warmup, 0) * self.ratio)

    def fewest_updates(self, steps: int) -> int:
        return math.floor(self.most_updates(steps) / self.run_ahead)

    def most_steps(self, updates: int) -> int:
        """Never short of the step that earns the next update, or both sides would wait."""
        return self.warmup + math.ceil((updates + 1) * self.run_ahead / self.ratio)
