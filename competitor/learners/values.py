"""What the Q-learners share: a network, its slow copy, and a Huber step towards a target."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from competitor.learners.adam import Adam
from competitor.learners.encoder import Encoder
from competitor.learners.learner import Lesson, TorchLearner, View, follow
from competitor.learners.settings import ValueSettings
from competitor.learners.stack import Stack
from competitor.memory.batches import Batches, Extras
from competitor.policy.ace import Member
from competitor.policy.spec import Perceptron, Scoring, Weights
from competitor.rollout.actors import Actor, Sampled
from competitor.rollout.settings import NoiseSettings


class Tower(nn.Module):
    """An encoder, and `count` perceptrons on it: [batch, inputs] to [count, batch, outputs]."""

    def __init__(
        self, s: Any, inputs: int, outputs: int, view: View, seed: int, count: int = 1
    ) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.encoder = Encoder(inputs, view, generator)
        sizes = self.encoder.size, *[s.hidden] * s.layers, outputs
        self.stack = Stack(Perceptron(sizes, s.layer_norm, count), generator)

    def forward(self, x: Tensor) -> Tensor:
        return self.stack(self.encoder(x))

    def networks(self, temperature: float) -> dict[str, Weights]:
        """As the parts of a member that scores choices."""
        choice = Weights(Scoring(), {"temperature": np.array([temperature], np.float32)})
        return {"actor": self.stack.weights(), "encoder": self.encoder.weights(), "choice": choice}

    def adopt(self, member: Member) -> None:
        self.encoder.adopt(member.encoder)
        self.stack.adopt(member.actor)


class ValueLearner(TorchLearner):
    """A subclass says what its network's outputs mean, in `q`, and what to move them to."""

    temperature = 0.0  # of its choices while it explores

    def __init__(self, settings: ValueSettings, network: Tower, device: str) -> None:
        super().__init__(device)
        self.settings = settings
        self.network = network.to(device)
        self.slow = copy.deepcopy(self.network)
        self._optimiser = self.keep("values", Adam(self.network, settings.critic_lr), self.slow)

    def q(self, network: Tower, observation: Tensor) -> Tensor:
        """[batch, actions]"""
        return network(observation)[0]

    def target(self, batch: Batches, between: Batches | None) -> Tensor:
        """[batch]"""
        raise NotImplementedError

    def learn(self, batches: Batches, rng: np.random.Generator, extras: Extras) -> Lesson:
        count = len(batches.reward)
        weights = extras.weight if extras.weight is not None else np.ones(count, np.float32)
        betweens = self.each(extras.between) if extras.between else [None] * count
        errors = []
        for batch, between, weight in zip(
            self.each(batches), betweens, torch.as_tensor(weights, device=self.device), strict=True
        ):
            q, target, loss = self._update(batch, between, weight)
            errors.append(q - target)
        figures = {"Q": q.mean().item(), "critic_loss": loss.item()}
        return Lesson(figures, torch.stack(errors).abs().cpu().numpy())

    def _update(
        self, batch: Batches, between: Batches | None, weight: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        s = self.settings
        with torch.no_grad():
            target = self.target(batch, between)
        q = taken(self.q(self.network, batch.observation), batch.action)
        loss = (weight * functional.huber_loss(q, target, reduction="none")).mean()
        self._optimiser.minimise(loss, s.gradient_clip)
        self.updates += 1
        if not s.target_interval:
            follow(self.slow, self.network, s.tau)
        elif self.updates % s.target_interval == 0:
            follow(self.slow, self.network, 1)
        return q.detach(), target, loss.detach()

    def explorer(self, step: int, noise: NoiseSettings, rng: np.random.Generator) -> Actor:
        return Sampled()

    def networks(self) -> dict[str, Weights]:
        return self.network.networks(self.temperature)

    def adopt(self, member: Member) -> None:
        for tower in (self.network, self.slow):
            tower.adopt(member)


def taken(values: Tensor, action: Tensor) -> Tensor:
    """Of [batch, actions] values, those of the choices that `action` stands for."""
    return values.gather(1, action.argmax(1, keepdim=True))[:, 0]
