"""The settings of the learners whose actions are choices."""

import math
from dataclasses import dataclass

from competitor.learners.settings import ActorSettings, LearnerSettings, ReplaySettings
from competitor.settings import setting


@dataclass(frozen=True)
class ValueSettings(ReplaySettings):
    """Q-learning"""

    target_interval: int | None = setting(
        None, "copy the target after this many updates, and not by --tau", low=1, resumable=True
    )
    gradient_clip: float = setting(
        10.0, "the largest norm of a gradient; 0 for any", low=0, resumable=True
    )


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


@dataclass(frozen=True)
class SoftQSettings(ValueSettings):
    """soft Q-learning"""

    temperature: float = setting(
        0.2, "what a nat of entropy is worth, in the env's reward", low=1e-6, resumable=True
    )


@dataclass(frozen=True)
class DistralSettings(ActorSettings, ValueSettings):
    """Distral"""

    alpha: float = setting(
        0.8, "the pull towards the shared policy, against that towards entropy", low=0, high=1
    )
    beta: float = setting(5.0, "one over the temperature", low=1e-6, high=1e6)
    columns: int = setting(
        2, "2: a task's policy is the shared one, adjusted; 1: it stands alone", low=1, high=2
    )

    @property
    def temperature(self) -> float:
        return 1 / self.beta


@dataclass(frozen=True)
class PGSettings(ActorSettings, LearnerSettings):
    """policy gradient"""

    entropy_bonus: float = setting(0.01, "weight of the policy's entropy", low=0, resumable=True)
