"""Soft Q-learning: its settings, and what the loop must know of it."""

from dataclasses import dataclass

from competitor.learners.algorithm import CHOOSING, NOISE, Algorithm
from competitor.learners.settings import ValueSettings
from competitor.settings import setting


@dataclass(frozen=True)
class SoftQSettings(ValueSettings):
    """soft Q-learning"""

    temperature: float = setting(
        0.2, "what a nat of entropy is worth, in the env's reward", low=1e-6, resumable=True
    )


ALGORITHMS = {
    "soft-q": Algorithm(
        f"{__name__}.update:SoftQ",
        SoftQSettings,
        CHOOSING | {"n_step": 3},
        chooses=True,
        values="actor",
        unit_rewards=False,
        between=True,
        unused=NOISE,
        rank=4,
    )
}
