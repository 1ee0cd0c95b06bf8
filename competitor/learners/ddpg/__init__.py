"""DDPG: its settings, and what the loop must know of it."""

from dataclasses import dataclass
from typing import Any

from competitor.errors import SettingsError
from competitor.learners.algorithm import Algorithm, Situation
from competitor.learners.settings import ActorSettings, ReplaySettings
from competitor.settings import setting


@dataclass(frozen=True)
class DDPGSettings(ActorSettings, ReplaySettings):
    """DDPG"""

    # Networks
    critic_hidden: int | None = setting(
        None, "units in each of the critics' hidden layers (default: --hidden)", low=1, high=4096
    )
    deviation: float | None = setting(
        None,
        "make the actor stochastic, with the entropy of a Gaussian of this deviation",
        low=0.02,
        high=0.45,
    )
    critics: int = setting(2, "critics trained side by side", low=1, high=16)
    quantiles: int = setting(16, "outputs of each critic; 1 is a plain Q value", low=1, high=256)

    # Targets
    dropped_quantiles: int = setting(
        0, "highest of the critics' pooled outputs left out of the target", low=0
    )
    target_noise: float = setting(
        0.1, "noise on the target's action", low=0, high=1, resumable=True
    )
    target_actor: bool = setting(False, "bootstrap with a slow copy of the actor")

    # Optimisation
    actor_delay: int = setting(2, "critic updates for each actor update", low=1)
    saturation_penalty: float = setting(
        0.02, "penalty on the actor's squared output before the tanh", low=0, resumable=True
    )
    fused: bool = setting(True, "on a CPU, update in the C kernel, not in torch", resumable=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        pooled = self.critics * self.quantiles
        if self.dropped_quantiles >= pooled:
            raise SettingsError(
                f"--dropped-quantiles {self.dropped_quantiles} leaves none of the {pooled} that "
                f"--critics and --quantiles give. Set it below {pooled}."
            )


# DDPG as first published (arXiv 1509.02971): one plain critic and one-step targets.
CLASSIC: dict[str, Any] = {
    "layer_norm": False,
    "critics": 1,
    "quantiles": 1,
    "discount": 0.99,
    "n_step": 1,
    "dropped_quantiles": 0,
    "target_noise": 0.0,
    "target_actor": True,
    "tau": 0.001,
    "actor_lr": 1e-4,
    "actor_delay": 1,
    "saturation_penalty": 0.0,
}

# For big bodies: a stochastic actor with wide, truncated quantile critics (arXiv 2005.04269).
TQC: dict[str, Any] = {
    "critic_hidden": 256,
    "deviation": 0.08,  # with more, a cheetah learns to slide on its back
    "warmup": 10_000,
    "discount": 0.99,
    "n_step": 3,
    "dropped_quantiles": 4,
    "saturation_penalty": 0.0,
    "noise_correlation": 0.0,
}
# Whoever gives one of these has plain DDPG in mind.
_OF_DDPG = {"noise", "parameter_noise_share", "target_noise", "critics", "quantiles", "hindsight"}


def _is_big(s: Situation) -> bool:
    return (
        s.actions >= 6 and s.decisions >= 1000 and s.steps >= 50_000 and not _OF_DDPG & {*s.given}
    )


_LEARNER = f"{__name__}.update:DDPG"
_PLAIN_RUN = {"recency": 0, "centre_rewards": False, "averaging": 0}
ALGORITHMS = {
    "ddpg": Algorithm(_LEARNER, DDPGSettings, rank=1),
    "tqc": Algorithm(_LEARNER, DDPGSettings, TQC, rank=7, claims=_is_big),
    "classic-ddpg": Algorithm(_LEARNER, DDPGSettings, CLASSIC | _PLAIN_RUN, rank=2),
}
