"""Monte-Carlo policy gradient (REINFORCE; Williams, 1992), with a learned baseline."""

import numpy as np
import torch
from torch.nn import functional

from competitor.learners.adam import Adam
from competitor.learners.learner import Lesson, TorchLearner, View
from competitor.learners.pg import PGSettings
from competitor.learners.values import Tower, taken
from competitor.memory.batches import Batches, Extras
from competitor.policy.ace import Member
from competitor.policy.spec import Weights
from competitor.rollout.actors import Actor, Sampled
from competitor.rollout.settings import NoiseSettings


class PolicyGradient(TorchLearner):
    """A batch holds the steps of the episodes that ended since the last, which may be none.

    Each step's reward is its return to the episode's end. Past a time limit, the baseline stands
    in for what would have followed.
    """

    def __init__(
        self, settings: PGSettings, inputs: int, actions: int, seed: int, device: str, view: View
    ) -> None:
        super().__init__(device)
        self.settings = settings
        self.actor = Tower(settings, inputs, actions, view, seed).to(device)
        self.baseline = Tower(settings, inputs, 1, view, seed + 1).to(device)
        self._actor_optimiser = self.keep("actor", Adam(self.actor, settings.actor_lr))
        self._baseline_optimiser = self.keep("baseline", Adam(self.baseline, settings.critic_lr))

    def learn(self, batches: Batches, rng: np.random.Generator, extras: Extras) -> Lesson:
        self.updates += len(batches.reward)
        figures = [self._update(batch) for batch in self.each(batches) if batches.reward.size]
        return Lesson(figures[-1] if figures else {})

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

    def explorer(self, step: int, noise: NoiseSettings, rng: np.random.Generator) -> Actor:
        return Sampled()

    def networks(self) -> dict[str, Weights]:
        return self.actor.networks(temperature=1)

    def adopt(self, member: Member) -> None:
        self.actor.adopt(member)
