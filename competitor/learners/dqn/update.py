"""DQN (Mnih et al., Nature 518), with double targets (arXiv 1509.06461) and a dueling last layer
(arXiv 1511.06581)."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from competitor.learners.dqn import DQNSettings
from competitor.learners.learner import View
from competitor.learners.values import Tower, ValueLearner, taken
from competitor.memory.batches import Batches
from competitor.policy.ace import Member
from competitor.policy.network import with_outputs
from competitor.policy.spec import Weights
from competitor.rollout.actors import Actor, Epsilon
from competitor.rollout.settings import NoiseSettings


class DQN(ValueLearner):
    """With `dueling`, the network's last output is the state's value, and the rest advantages."""

    settings: DQNSettings

    def __init__(
        self, settings: DQNSettings, inputs: int, actions: int, seed: int, device: str, view: View
    ) -> None:
        network = Tower(settings, inputs, actions + settings.dueling, view, seed)
        super().__init__(settings, network, device)

    def q(self, network: Tower, observation: Tensor) -> Tensor:
        outputs = network(observation)[0]
        return _joined(outputs) if self.settings.dueling else outputs

    def target(self, batch: Batches, between: Batches | None) -> Tensor:
        future = self.q(self.slow, batch.next_observation)
        judge = self.q(self.network, batch.next_observation) if self.settings.double else future
        return batch.reward + batch.discount * taken(future, judge)

    def explorer(self, step: int, noise: NoiseSettings, rng: np.random.Generator) -> Actor:
        return Epsilon(self.settings.epsilon(step))

    def networks(self) -> dict[str, Weights]:
        """Joining value and advantages is linear, so it folds into the last layer."""
        parts = super().networks()
        if self.settings.dueling:
            parts["actor"] = with_outputs(parts["actor"], _joined)
        return parts

    def adopt(self, member: Member) -> None:
        actor = with_outputs(member.actor, _apart) if self.settings.dueling else member.actor
        super().adopt(replace(member, actor=actor))


def _apart(q: np.ndarray) -> np.ndarray:
    return np.concatenate([q, q.mean(-1, keepdims=True)], -1)


def _joined(outputs: Any) -> Any:
    advantages, value = outputs[..., :-1], outputs[..., -1:]
    return advantages + (value - advantages.mean(-1)[..., None])
