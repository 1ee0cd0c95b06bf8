"""Policy gradient: its settings, and what the loop must know of it."""

from dataclasses import dataclass

from competitor.learners.algorithm import CHOOSING, NOISE, Algorithm
from competitor.learners.settings import ActorSettings, LearnerSettings
from competitor.settings import setting


@dataclass(frozen=True)
class PGSettings(ActorSettings, LearnerSettings):
    """policy gradient"""

    entropy_bonus: float = setting(0.01, "weight of the policy's entropy", low=0, resumable=True)


ALGORITHMS = {
    "pg": Algorithm(
        f"{__name__}.update:PolicyGradient",
        PGSettings,
        CHOOSING | {"warmup": 0, "updates_per_step": 0.004, "actor_lr": 3e-3, "critic_lr": 3e-3},
        chooses=True,
        values=None,
        unused=(*NOISE, "noiseless_share", "recency", "heads", "mirror"),
        rank=6,
    )
}
