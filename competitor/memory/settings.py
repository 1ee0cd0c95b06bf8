"""The settings of a run's memory, and of the way that a learner draws from it."""

from dataclasses import dataclass

from competitor.settings import Settings, setting


@dataclass(frozen=True)
class MemorySettings(Settings):
    """memory"""

    memory_size: int = setting(
        1_000_000, "frames that the replay memory holds", low=200, resumable=True
    )
    recency: float = setting(
        2.0,
        "how strongly replay favours new transitions; 0 is uniform",
        low=0,
        high=100,
        resumable=True,
    )
    centre_rewards: bool = setting(True, "critics learn the difference from the average return")
    # Frozen early, the statistics would clip the speeds that an agent reaches only later.
    normaliser_steps: int = setting(
        1_000_000, "steps over which observation statistics are gathered; 0 for none", low=0
    )


@dataclass(frozen=True)
class ReturnSettings(Settings):
    """learner"""

    discount: float = setting(0.96, "discount for each decision", low=0, high=1)


@dataclass(frozen=True)
class DrawSettings(ReturnSettings):
    """drawing"""

    batch_size: int = setting(128, "transitions in an update", low=1, high=65536, resumable=True)
    n_step: int = setting(1, "rewards summed before the bootstrap", low=1, high=100)
    priority: float = setting(
        0.0,
        "draw transitions by their error to this power, such as 0.6, and not by --recency",
        low=0,
        high=1,
        resumable=True,
    )
    priority_correction: float = setting(
        0.4,
        "the importance weights' power at first; it reaches 1 at --steps",
        low=0,
        high=1,
        resumable=True,
    )
    hindsight: str = setting(
        "none",
        "also learn as if a goal that was reached had been wanted",
        choices=("none", "final", "future"),
    )
    hindsight_goals: int = setting(4, "such goals for each real one", low=1, high=64)

    @property
    def relabelling(self) -> dict[str, object] | None:
        """What a rollout is told of hindsight, if that is on."""
        on = self.hindsight != "none"
        return {"strategy": self.hindsight, "count": self.hindsight_goals} if on else None
