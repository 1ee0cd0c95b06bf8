"""The settings that learners share. Like each learner's own, `--help` reads them without torch."""

from dataclasses import dataclass

from competitor.memory.settings import DrawSettings, ReturnSettings
from competitor.settings import Settings, setting


@dataclass(frozen=True)
class HeadSettings(Settings):
    """learning"""

    heads: int = setting(1, "actor-critic pairs that learn from the one memory", low=1, high=32)
    averaging: int = setting(
        500,
        "a snapshot's actor averages about this many updates; 0 for the newest",
        low=0,
        resumable=True,
    )
    device: str = setting("cpu", "where the learner runs", choices=("cpu", "cuda"), resumable=True)
    threads: int | None = setting(
        None,
        "the learner's threads (default: one, or two in the kernel while that is faster)",
        low=1,
        high=256,
        resumable=True,
    )


@dataclass(frozen=True)
class LearnerSettings(ReturnSettings):
    """learner"""

    hidden: int = setting(128, "units in each hidden layer", low=1, high=4096)
    layers: int = setting(2, "hidden layers", low=1, high=8)
    layer_norm: bool = setting(True, "LayerNorm in each hidden layer")
    critic_lr: float = setting(
        1e-3, "the learning rate of the networks that give values", low=0, resumable=True
    )

    @property
    def target_rate(self) -> float:
        """The share by which its targets follow its values, at each update."""
        return 1.0


@dataclass(frozen=True)
class ActorSettings(Settings):
    """actor"""

    actor_lr: float = setting(1e-3, "the actor's learning rate", low=0, resumable=True)


@dataclass(frozen=True)
class ReplaySettings(DrawSettings, LearnerSettings):
    """replay"""

    tau: float = setting(
        0.05, "share by which targets move at each update", low=1e-6, high=1, resumable=True
    )

    @property
    def target_rate(self) -> float:
        return self.tau


@dataclass(frozen=True)
class ValueSettings(ReplaySettings):
    """Q-learning"""

    target_interval: int | None = setting(
        None, "copy the target after this many updates, and not by --tau", low=1, resumable=True
    )
    gradient_clip: float = setting(
        10.0, "the largest norm of a gradient; 0 for any", low=0, resumable=True
    )

    @property
    def target_rate(self) -> float:
        return 1 / self.target_interval if self.target_interval else self.tau
