"""DQN (Mnih et al., Nature 518), with double targets (arXiv 1509.06461) and a dueling last layer
(arXiv 1511.06581)."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from competitor.learners.choice_settings import DQNSettings
from competitor.learners.learner import View
from competitor.learners.values import Tower, ValueLearner, taken
from competitor.memory.batches import Batches
from competitor.policy.ace import Member
from competitor.policy.network import Weights


class DQN(ValueLearner):
    """With `dueling`, the network's last output is the state's value, and the rest advantages."""

    settings: DQNSettings

    def __init__(
        self, settings: DQNSettings, inputs: int, actions: int, seed: int, device: str, view: View
    ) -> None:
        network = Tower(settings, inputs, actions + settings.dueling, view, seed)
        super().__init__(settings, network, device)
        self._last = f"weight{settings.layers}", f"bias{settings.layers}"

    def q(self, network: Tower, observation: Tensor) -> Tensor:
        outputs = network(observation)[0]
        return _joined(outputs) if self.settings.dueling else outputs

    def target(self, batch: Batches, between: Batches | None) -> Tensor:
        future = self.q(self.slow, batch.next_observation)
        judge = self.q(self.network, batch.next_observation) if self.settings.double else future
        return batch.reward + batch.discount * taken(future, judge)

    def actor_weights(self) -> Weights:
        """Joining value and advantages is linear, so it folds into the last layer."""
        weights = super().actor_weights()
        return weights | {n: _joined(weights[n]) for n in self._last if self.settings.dueling}

    def adopt(self, member: Member) -> None:
        last = {name: member.actor[name] for name in self._last if self.settings.dueling}
        apart = {n: np.concatenate([q, q.mean(-1, keepdims=True)], -1) for n, q in last.items()}
        super().adopt(replace(member, actor=member.actor | apart))


def _joined(outputs: Any) -> Any:
    advantages, value = outputs[..., :-1], outputs[..., -1:]
    return advantages + (value - advantages.mean(-1)[..., None])
