"""Holds simulators and the learner to each other."""

import math
from dataclasses import dataclass, replace

WORKERS_A_FACTOR = 8
MOST_LEAD = 64
FEWEST_UPDATES = 100_000  # in a whole run, below which no crew may cut them


def lead(least: float, workers: int, most_updates: float) -> float:
    """The usual `run_ahead`. For the same updates, more data always learns more, so more workers
    are not held back. It goes by doublings, as workers come and go."""
    wanted = min(workers / WORKERS_A_FACTOR, most_updates / FEWEST_UPDATES, MOST_LEAD)
    return least * 2 ** math.floor(math.log2(max(wanted / least, 1)))


@dataclass(frozen=True)
class Pace:
    warmup: int  # the step from which the ratio counts
    ratio: float  # the most updates for each step after that
    run_ahead: float  # the ratio may fall by this factor before simulators wait
    base: int = 0  # the updates made by then

    @property
    def least_ratio(self) -> float:
        return self.ratio / self.run_ahead

    def most_updates(self, steps: int) -> int:
        return self.base + math.floor(max(steps - self.warmup, 0) * self.ratio)

    def fewest_updates(self, steps: int) -> int:
        return self.base + math.floor((self.most_updates(steps) - self.base) / self.run_ahead)

    def most_steps(self, updates: int) -> int:
        """Never short of the step that earns the next update, or both sides would wait."""
        return self.warmup + math.ceil((updates - self.base + 1) * self.run_ahead / self.ratio)

    def after(self, old: "Pace", steps: int, updates: int) -> "Pace":
        """For a resumed run. New rates count from now, or the past would be owed at them too."""
        if (old.ratio, old.run_ahead) == (self.ratio, self.run_ahead):
            return old
        return replace(self, warmup=max(steps, self.warmup), base=updates)
