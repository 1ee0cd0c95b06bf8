"""Distral: its settings, and what the loop must know of it."""

from dataclasses import dataclass

from competitor.learners.algorithm import CHOOSING, NOISE, Algorithm
from competitor.learners.settings import ActorSettings, ValueSettings
from competitor.settings import setting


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


ALGORITHMS = {
    "distral": Algorithm(
        f"{__name__}.update:Distral",
        DistralSettings,
        CHOOSING | {"normaliser_steps": 0},
        chooses=True,
        shares=True,
        values=None,
        unit_rewards=False,
        between=True,
        unused=NOISE,
        rank=5,
    )
}
