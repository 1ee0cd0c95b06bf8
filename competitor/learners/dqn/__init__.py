"""DQN: its settings, and what the loop must know of it."""

import math
from dataclasses import dataclass

from competitor.learners.algorithm import CHOOSING, NOISE, Algorithm
from competitor.learners.settings import ValueSettings
from competitor.settings import setting


@dataclass(frozen=True)
class DQNSettings(ValueSettings):
    """DQN"""

    double: bool = setting(True, "the newest network picks the target's action", resumable=True)
    dueling: bool = setting(True, "learn a state's value apart from each action's advantage")
    epsilon_start: float = setting(
        1.0, "share of random actions at first", low=0, high=1, resumable=True
    )
    epsilon_end: float = setting(0.05, "and in the end", low=0, high=1, resumable=True)
    epsilon_steps: int = setting(
        5000, "steps of a linear fall, or an exponential one's time constant", low=1, resumable=True
    )
    epsilon_decay: str = setting(
        "linear", "how it falls", choices=("linear", "exponential"), resumable=True
    )

    def epsilon(self, step: int) -> float:
        gone = step / self.epsilon_steps
        left = max(1 - gone, 0) if self.epsilon_decay == "linear" else math.exp(-gone)
        return self.epsilon_end + (self.epsilon_start - self.epsilon_end) * left


ALGORITHMS = {
    "dqn": Algorithm(
        f"{__name__}.update:DQN",
        DQNSettings,
        CHOOSING | {"n_step": 3},
        chooses=True,
        values="actor",
        unit_rewards=False,
        unused=NOISE,
        rank=3,
    )
}
