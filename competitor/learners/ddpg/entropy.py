"""A stochastic actor, held to an entropy by a temperature (SAC, arXiv 1812.05905).

The entropy is not added to the critics' targets, so that they stay estimates of the real return and
can vote beside any others.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from competitor.rollout.actors import LOG_MIDDLE, LOG_REACH

FIRST = 0.05  # in the critics' units, for each nat
RATE = 2e-3  # the most that its logarithm moves at each of the actor's updates


def sample(raw: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From means and then deviations: the actions, their input to the tanh, and log deviations."""
    mean, spread = raw.chunk(2, 1)
    log_deviation = LOG_MIDDLE + LOG_REACH * spread.tanh()
    drawn = mean + log_deviation.exp() * noise
    return drawn.tanh(), drawn, log_deviation


class Temperature:
    """Entropies here are for each action, and leave out the constant of a Gaussian's."""

    def __init__(self, deviation: float, device: str) -> None:
        self.target = math.log(deviation)
        self.log = torch.full((), math.log(FIRST), device=device)

    def cool(self, share: float) -> None:
        """Go that share of the way back to the first temperature, from a higher one."""
        self.log -= share * (self.log - math.log(FIRST)).clamp(min=0)

    def bonus(self, action: Tensor, drawn: Tensor, log_deviation: Tensor) -> Tensor:
        """What a `sample`'s entropy is worth. The temperature then moves towards its target."""
        # log(1 - tanh^2), but for 2 ln 2
        narrowing = -2 * (drawn + functional.softplus(-2 * drawn))
        bonus = self.log.exp() * (log_deviation + narrowing).sum(1).mean()
        entropy = (log_deviation + (1.0001 - action.square()).log()).mean().detach()
        self.log += RATE * (self.target - entropy).clamp(-1, 1)
        return bonus
