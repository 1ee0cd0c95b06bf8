"""Learning: feeds the learner from memory, and takes snapshots of it."""

import math
from typing import Any

import numpy as np
import torch

from competitor.agents.ddpg import DDPG
from competitor.errors import Diverged, SettingsError
from competitor.memory.ring import Ring
from competitor.policy.ace import Ensemble, Member
from competitor.policy.network import depth
from competitor.policy.pipeline import Pipeline
from competitor.training.scales import Scales
from competitor.training.settings import Config


def check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise SettingsError(
            "--device cuda needs a GPU and a CUDA build of torch, and torch finds none. "
            "Use --device cpu."
        )


class Learning:
    """Nothing that is not finite leaves here: such a learner raises `Diverged`."""

    def __init__(self, config: Config, pipeline: Pipeline, rng: np.random.Generator) -> None:
        s, features, actions = config.run, pipeline.layout.size, pipeline.scale.size
        torch.set_num_threads(s.threads)
        self.memory = Ring(s.memory_size, features, actions)
        self.scales = Scales(features, s.normaliser_steps, s.warmup)
        self.learner = DDPG(config.learner, features * pipeline.window, actions, s.seed, s.device)
        self.values: dict[str, float] = {}  # the last update's, for the curves
        self._window = pipeline.window
        self._rng = rng

    @property
    def updates(self) -> int:
        return self.learner.updates

    def learn(self, updates: int) -> None:
        s = self.learner.settings
        shape = updates, s.batch_size
        batches = self.memory.sample(shape, self._window, s.n_step, s.discount, self._rng)
        values = self.learner.learn(self.scales(batches), self._rng)
        if not all(map(math.isfinite, values.values())):
            raise self._diverged()
        self.values = values | {"Q": values["Q"] * self.scales.reward_unit}

    def actor(self) -> Ensemble:
        """The newest actor alone, which is all that collection needs."""
        return Ensemble(
            [Member(self.scales.normaliser, self._finite(self.learner.actor_weights()))]
        )

    def snapshot(self, step: int) -> Member:
        critic = self.learner.critic_weights()
        for name in ("weight", "bias"):  # back to the env's units, which all members share
            critic[f"{name}{depth(critic) - 1}"] *= self.scales.reward_unit
        actor = self.learner.actor_weights()
        return Member(self.scales.normaliser, self._finite(actor), self._finite(critic), step)

    def state(self) -> dict[str, np.ndarray]:
        return self._finite(self.learner.state() | self.scales.state())

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.learner.restore(state)
        self.scales.restore(state)

    def _finite(self, arrays: dict[str, Any]) -> dict[str, np.ndarray]:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged()
        return arrays

    def _diverged(self) -> Diverged:
        return Diverged(
            f"The learner diverged by update {self.updates}: its numbers are no longer finite. "
            "The last good checkpoint is kept. Try a lower --critic-lr and --actor-lr."
        )
