"""Monte-Carlo policy gradient (REINFORCE; Williams, 1992), with a learned baseline."""

import numpy as np
import torch
from torch.nn import functional

from competitor.learners.adam import Adam
from competitor.learners.choice_settings import PGSettings
from competitor.learners.learner import Tensors, View
from competitor.learners.values import Tower, taken
from competitor.memory.batches import Batches, Extras
from competitor.policy.ace import Member
from competitor.policy.network import Weights


class PolicyGradient:
    """A batch holds the steps of the episodes that ended since the last, which may be none.

    Each step's reward is its return to the episode's end. Past a time limit, the baseline stands
    in for what would have followed.
    """

    wants_between = False

    def __init__(
        self, settings: PGSettings, inputs: int, actions: int, seed: int, device: str, view: View
    ) -> None:
        self.settings = settings
        self.device = torch.device(device)
        self.path = f"torch on {device}"
        self.updates = 0
        self.errors = np.empty((0, 0), np.float32)
        self.actor = Tower(settings, inputs, actions, view, seed).to(device)
        self.baseline = Tower(settings, inputs, 1, view, seed + 1).to(device)
        self._actor_optimiser = Adam(self.actor, settings.actor_lr)
        self._baseline_optimiser = Adam(self.baseline, settings.critic_lr)
        self._tensors = Tensors()
        self._tensors.add("actor", self._actor_optimiser)
        self._tensors.add("baseline", self._baseline_optimiser)

    def learn(self, batches: Batches, rng: np.random.Generator, extras: Extras) -> dict[str, float]:
        self.updates += len(batches.reward)
        values: dict[str, float] = {}
        if batches.reward.size:
            tensors = [torch.as_tensor(array, device=self.device) for array in batches]
            for batch in zip(*tensors, strict=True):
                values = self._update(Batches(*batch))
        return values

    def _update(self, batch: Batches) -> dict[str, float]:
        with torch.no_grad():
            returns = batch.reward + batch.discount * self.baseline(batch.next_observation)[0, :, 0]
        value = self.baseline(batch.observation)[0, :, 0]
        loss = functional.huber_loss(value, returns)
        self._baseline_optimiser.minimise(loss)

        advantage = returns - value.detach()
        advantage = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
        log_policy = self.actor(batch.observation)[0].log_softmax(1)
        entropy = -(log_policy.exp() * log_policy).sum(1).mean()
        gain = (advantage * taken(log_policy, batch.action)).mean()
        self._actor_optimiser.minimise(-gain - self.settings.entropy_bonus * entropy)
        return {"Q": value.mean().item(), "critic_loss": loss.item(), "entropy": entropy.item()}

    def actor_weights(self) -> Weights:
        return self.actor.stack.weights()

    def parts(self) -> dict[str, Weights]:
        choice = {"temperature": np.ones(1, np.float32)}
        return {"encoder": self.actor.encoder.weights(), "choice": choice}

    def adopt(self, member: Member) -> None:
        self.actor.encoder.adopt(member.encoder)
        self.actor.stack.adopt(member.actor)

    def rescale_values(self, factor: float, shift: float) -> None:
        self.baseline.stack.rescale(factor, shift)

    def state(self) -> dict[str, np.ndarray]:
        return self._tensors.state(self.updates)

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.updates = self._tensors.restore(state)
