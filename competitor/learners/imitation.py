"""Fits an actor to a teacher's actions."""

import torch
from torch import Tensor

from competitor.learners.adam import Adam
from competitor.learners.stack import Stack
from competitor.policy.spec import Perceptron, Weights

BATCH = 256


class Student:
    def __init__(self, spec: Perceptron, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self._actor = Stack(spec, self._generator)
        self._optimiser = Adam(self._actor, 0)

    def fit(self, seen: Tensor, taught: Tensor, updates: int, rate: float) -> Weights:
        """On from where it is, at a learning rate that falls from `rate` to nothing."""
        for update in range(updates):
            self._optimiser.rate = rate * (1 - update / updates)
            rows = torch.randint(len(seen), (BATCH,), generator=self._generator)
            loss = (self._actor(seen[rows])[0].tanh() - taught[rows]).square().mean()
            self._optimiser.minimise(loss)
        return self._actor.weights()
