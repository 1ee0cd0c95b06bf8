"""The settings that learners share. Like each learner's own, `--help` reads them without torch."""

from dataclasses import dataclass

from competitor.settings import Settings, setting


@dataclass(frozen=True)
class LearnerSettings(Settings):
    """learner"""

    hidden: int = setting(128, "units in each hidden layer", low=1, high=4096)
    layers: int = setting(2, "hidden layers", low=1, high=8)
    layer_norm: bool = setting(True, "LayerNorm in each hidden layer")
    discount: float = setting(0.96, "discount for each decision", low=0, high=1)
    critic_lr: float = setting(
        1e-3, "the learning rate of the networks that give values", low=0, resumable=True
    )

    def epsilon(self, step: int) -> float:
        """The share of actions that are taken at random, in an episode that begins at `step`."""
        return 0.0


@dataclass(frozen=True)
class ActorSettings(Settings):
    """actor"""

    actor_lr: float = setting(1e-3, "the actor's learning rate", low=0, resumable=True)


@dataclass(frozen=True)
class ReplaySettings(LearnerSettings):
    """replay"""

    batch_size: int = setting(128, "transitions in an update", low=1, high=65536, resumable=True)
    n_step: int = setting(1, "rewards summed before the bootstrap", low=1, high=100)
    tau: float = setting(
        0.05, "share by which targets move at each update", low=1e-6, high=1, resumable=True
    )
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
