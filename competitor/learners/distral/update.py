"""Distral (arXiv 1707.04175), in the form that alternates soft Q-learning with distillation.

Task i's policy goes with shared(a|s) ** alpha * exp(beta * Q_i(s, a)). With two columns a task's
network gives Q_i, and with one it gives the whole exponent, over beta.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from competitor.learners.adam import Adam
from competitor.learners.distral import DistralSettings
from competitor.learners.learner import View
from competitor.learners.soft_q.update import Soft
from competitor.learners.values import Tower
from competitor.memory.batches import Batches
from competitor.policy.ace import Member
from competitor.policy.network import rescaled
from competitor.policy.spec import Scoring, Weights


class Distral(Soft):
    """No network sees which task is being played: that only picks the network."""

    settings: DistralSettings

    def __init__(
        self, s: DistralSettings, inputs: int, actions: int, seed: int, device: str, view: View
    ) -> None:
        self._view = view
        self._seen = _without_task(inputs, view.window, view.tasks)
        seen = len(self._seen)
        super().__init__(s, Tower(s, seen, actions, view, seed, view.tasks), device)
        self.temperature = s.temperature
        self.shared = Tower(s, seen, actions, view, seed + 1).to(device)
        self._distiller = self.keep("shared", Adam(self.shared, s.actor_lr))
        self._columns = torch.as_tensor(self._seen, device=device)

    def q(self, network: Tower, observation: Tensor) -> Tensor:
        task = observation[:, -self._view.tasks :].argmax(1)
        own = network(observation[:, self._columns])[task, torch.arange(len(task))]
        return own if self.settings.columns == 2 else own - self._pull(observation)

    def preferences(self, q: Tensor, observation: Tensor) -> Tensor:
        return q + self._pull(observation)

    @torch.no_grad()
    def _pull(self, observation: Tensor) -> Tensor:
        logits = self.shared(observation[:, self._columns])[0]
        return self.settings.alpha * self.temperature * logits.log_softmax(1)

    def _update(
        self, batch: Batches, between: Batches | None, weight: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        seen = batch.observation
        with torch.no_grad():
            policy = (self.preferences(self.q(self.slow, seen), seen) / self.temperature).softmax(1)
        logits = self.shared(seen[:, self._columns])[0]
        self._distiller.minimise(functional.cross_entropy(logits, policy))
        return super()._update(batch, between, weight)

    def networks(self) -> dict[str, Weights]:
        s, parts = self.settings, super().networks()
        pull = np.array([s.alpha * self.temperature * (s.columns == 2)], np.float32)
        return parts | {
            "actor": self._widened(parts["actor"]),
            "shared": self._widened(self.shared.stack.weights()),
            "choice": Weights(Scoring(pulled=True), {**parts["choice"], "pull": pull}),
        }

    def adopt(self, member: Member) -> None:
        """Only the shared policy carries over, so the tasks may be new ones."""
        first, s = member.shared["weight0"], self.settings
        seen = _without_task(first.shape[1], self._view.window, member.actor.spec.count)
        shared = Weights(self.shared.stack.spec, {**member.shared, "weight0": first[:, seen]})
        self.shared.stack.adopt(shared)
        for tower in (self.network, self.slow) if s.columns == 1 else ():
            tower.stack.adopt(rescaled(shared, s.alpha * self.temperature, 0))

    def _widened(self, weights: Weights) -> Weights:
        """To take the whole window, as any agent's network does."""
        seen, *rest = weights.spec.sizes
        spec = replace(weights.spec, sizes=(seen + self._view.window * self._view.tasks, *rest))
        first = np.zeros(spec.shapes()["weight0"], np.float32)
        first[:, self._seen] = weights["weight0"]
        return Weights(spec, {**weights, "weight0": first})


def _without_task(inputs: int, window: int, tasks: int) -> np.ndarray:
    return np.arange(inputs).reshape(window, -1)[:, :-tasks].flatten()
