"""What the Q-learners share: a network, its slow copy, and a Huber step towards a target."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from competitor.learners.adam import Adam
from competitor.learners.choice_settings import ValueSettings
from competitor.learners.encoder import Encoder
from competitor.learners.learner import Tensors, View, follow
from competitor.learners.stack import Stack
from competitor.memory.batches import Batches, Extras
from competitor.policy.ace import Member
from competitor.policy.network import Weights


class Tower(nn.Module):
    """An encoder, and `count` perceptrons on it: [batch, inputs] to [count, batch, outputs]."""

    def __init__(
        self, s: Any, inputs: int, outputs: int, view: View, seed: int, count: int = 1
    ) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.encoder = Encoder(inputs, view, generator)
        sizes = [self.encoder.size, *[s.hidden] * s.layers, outputs]
        self.stack = Stack(count, sizes, s.layer_norm, generator)

    def forward(self, x: Tensor) -> Tensor:
        return self.stack(self.encoder(x))


class ValueLearner:
    """A subclass says what its network's outputs mean, in `q`, and what to move them to."""

    wants_between = False
    temperature = 0.0  # of its choices while it explores

    def __init__(self, settings: ValueSettings, network: Tower, device: str) -> None:
        self.settings = settings
        self.device = torch.device(device)
        self.path = f"torch on {device}"
        self.updates = 0
        self.errors = np.empty((0, 0), np.float32)
        self.network = network.to(device)
        self.slow = copy.deepcopy(self.network)
        self._optimiser = Adam(self.network, settings.critic_lr)
        self._tensors = Tensors()
        self._tensors.add("values", self._optimiser, self.slow)

    def q(self, network: Tower, observation: Tensor) -> Tensor:
        """[batch, actions]"""
        return network(observation)[0]

    def target(self, batch: Batches, between: Batches | None) -> Tensor:
        """[batch]"""
        raise NotImplementedError

    def learn(self, batches: Batches, rng: np.random.Generator, extras: Extras) -> dict[str, float]:
        count = len(batches.reward)
        weights = extras.weight if extras.weight is not None else np.ones(count, np.float32)
        betweens = self._each(extras.between) if extras.between else [None] * count
        errors = []
        for batch, between, weight in zip(
            self._each(batches), betweens, torch.as_tensor(weights, device=self.device), strict=True
        ):
            q, target, loss = self._update(batch, between, weight)
            errors.append(q - target)
        self.errors = torch.stack(errors).abs().cpu().numpy()
        return {"Q": q.mean().item(), "critic_loss": loss.item()}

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

    def _each(self, batches: Batches) -> list[Batches]:
        tensors = [torch.as_tensor(array, device=self.device) for array in batches]
        return [Batches(*batch) for batch in zip(*tensors, strict=True)]

    def actor_weights(self) -> Weights:
        return self.network.stack.weights()

    def parts(self) -> dict[str, Weights]:
        choice = {"temperature": np.array([self.temperature], np.float32)}
        return {"encoder": self.network.encoder.weights(), "choice": choice}

    def adopt(self, member: Member) -> None:
        for tower in (self.network, self.slow):
            tower.encoder.adopt(member.encoder)
            tower.stack.adopt(member.actor)

    def rescale_values(self, factor: float, shift: float) -> None:
        for tower in (self.network, self.slow):
            tower.stack.rescale(factor, shift)

    def state(self) -> dict[str, np.ndarray]:
        return self._tensors.state(self.updates)

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.updates = self._tensors.restore(state)


def taken(values: Tensor, action: Tensor) -> Tensor:
    """Of [batch, actions] values, those of the choices that `action` stands for."""
    return values.gather(1, action.argmax(1, keepdim=True))[:, 0]
