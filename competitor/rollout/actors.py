"""The ways to explore, beyond noise on actions."""

from dataclasses import replace

import numpy as np

from competitor.policy.ace import Ensemble, Member
from competitor.policy.network import Network, Weights

ACTIONS, PARAMETERS, NONE = "actions", "parameters", "none"  # where an episode's noise is
EPSILON, SAMPLED = "epsilon", "sampled"  # for members that score choices
RANDOM = "random"  # it began in the warm-up; if it outlasts that, it explores as its policy does

_PROBES = 32


def choose(
    member: Member, window: np.ndarray, epsilon: float, rng: np.random.Generator
) -> np.ndarray:
    """A draw from the softmax at the member's temperature, or at random with chance `epsilon`."""
    scores = member.scores(window)
    noise = rng.gumbel(size=len(scores))
    drawn = noise if rng.random() < epsilon else scores + member.choice["temperature"] * noise
    return np.where(np.arange(len(scores)) == drawn.argmax(), 1, -1).astype(np.float32)


class ParameterNoise:
    """One nudge to the actor's weights, held for an episode (arXiv 1706.01905).

    It is sized when it first meets an actor, so that actions move by about `level`.
    The observations for that are drawn as normalised ones lie, so no history is needed.
    """

    def __init__(self, level: float, rng: np.random.Generator) -> None:
        self._level = level
        self._rng = rng
        self._nudge: Weights = {}

    def __call__(self, policy: Ensemble) -> Ensemble:
        member = policy.members[0]
        if not self._nudge:
            self._draw(member.actor)
        return Ensemble([replace(member, actor=self._nudged(member.actor))])

    def _draw(self, actor: Weights) -> None:
        self._nudge = {
            name: self._rng.standard_normal(array.shape, np.float32) * 0.01
            for name, array in actor.items()
            if name.startswith(("weight", "bias"))
        }
        seen = self._rng.standard_normal((1, _PROBES, actor["weight0"].shape[1]), np.float32)
        plain = np.tanh(Network(actor)(seen))
        for _ in range(3):  # the effect is nearly linear in the size
            moved = np.tanh(Network(self._nudged(actor))(seen)) - plain
            factor = min(self._level / (float(np.sqrt(np.mean(moved**2))) + 1e-9), 10)
            self._nudge = {name: array * factor for name, array in self._nudge.items()}

    def _nudged(self, actor: Weights) -> Weights:
        return actor | {name: actor[name] + array for name, array in self._nudge.items()}
