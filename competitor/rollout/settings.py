"""How much, and in which ways, training episodes explore."""

from dataclasses import dataclass

from competitor.settings import Settings, setting


@dataclass(frozen=True)
class NoiseSettings(Settings):
    """exploration"""

    noise: float = setting(
        0.4, "each episode draws its noise level from 0 to this", low=0, high=10, resumable=True
    )
    noise_correlation: float = setting(
        0.3, "correlation of the noise from one decision to the next", low=0, high=1, resumable=True
    )
    parameter_noise_share: float = setting(
        0.0,
        "share of episodes whose noise is on the actor's weights",
        low=0,
        high=1,
        resumable=True,
    )
    noiseless_share: float = setting(
        0.0, "share of episodes without noise", low=0, high=1, resumable=True
    )
