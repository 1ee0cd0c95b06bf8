"""Learning: feeds the learner's heads from one memory, and takes snapshots of them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from competitor.agents.ddpg import DDPG
from competitor.errors import Diverged, SettingsError
from competitor.memory import room
from competitor.memory.mirror import Mirror
from competitor.memory.ring import Ring, bytes_per_row
from competitor.methods.symmetry import Symmetry
from competitor.policy.ace import Ensemble, Member, under
from competitor.policy.network import Weights, depth
from competitor.policy.pipeline import Pipeline
from competitor.training.scales import Scales
from competitor.training.settings import Config

MOST_AVERAGED = 0.05  # of the updates so far, since early on the actor changes fast


def check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise SettingsError(
            "--device cuda needs a GPU and a CUDA build of torch, and torch finds none. "
            "Use --device cpu."
        )


class Learning:
    """Nothing that is not finite leaves here: such a learner raises `Diverged`."""

    def __init__(
        self,
        config: Config,
        pipeline: Pipeline,
        rng: np.random.Generator,
        symmetry: Symmetry | None = None,
    ) -> None:
        s, features, actions = config.run, pipeline.size, pipeline.scale.size
        torch.set_num_threads(s.threads)
        room.check(s.memory_size, 2 * s.steps, bytes_per_row(features, actions))
        self.memory = Ring(s.memory_size, features, actions)
        self.scales = Scales(features, config)
        self.values: dict[str, float] = {}  # the last update's, for the curves
        self._mirror = Mirror(self.memory, s.device) if s.device != "cpu" else None
        seeds = np.random.SeedSequence(s.seed).generate_state(s.heads).tolist()
        self._heads = [
            DDPG(config.learner, features * pipeline.window, actions, seed, s.device)
            for seed in seeds
        ]
        self._averages = [head.actor_weights() for head in self._heads]
        self._actors: dict[int, Ensemble] = {}  # since the last update
        self.inherited = False  # and not yet updated: the critics are in the env's reward units
        self._config = config
        self._window = pipeline.window
        self._rng = rng
        self._symmetry = symmetry

    @property
    def updates(self) -> int:
        return self._heads[0].updates

    @property
    def path(self) -> str:
        return self._heads[0].path

    def observe(self, frames: np.ndarray, rewards: np.ndarray) -> None:
        """Add to the statistics. A mirror's two sides each count as half of the frames."""
        if self._symmetry:
            swapped = self._rng.random((len(frames), 1)) < 0.5
            frames = np.where(swapped, self._symmetry.frames(frames), frames)
        self.scales.add(frames, rewards)

    def learn(self, updates: int) -> None:
        """Update each head that many times, each on batches of its own."""
        run, s, scales = self._config.run, self._config.learner, self.scales
        self._actors.clear()
        if self.inherited:  # the warm-up has now shown this run's reward units
            self.inherited = False
            for head in self._heads:
                head.rescale_critics(
                    1 / scales.reward_unit, -scales.value_offset / scales.reward_unit
                )
        for head, average in zip(self._heads, self._averages, strict=True):
            shape = updates, s.batch_size
            draw = self.memory.draw(
                shape, self._window, s.n_step, s.discount, self._rng, run.recency
            )
            draw = draw._replace(reward=scales.rewards(draw.reward, draw.discount))
            batches = (self._mirror or self.memory).gather(draw, scales.normaliser)
            if self._symmetry:
                self._symmetry.apply(batches, scales.normaliser)
            values = head.learn(batches, self._rng)
            if not all(map(math.isfinite, values.values())):
                raise self._diverged()
            share = updates / max(min(run.averaging, head.updates * MOST_AVERAGED), updates)
            for name, newest in head.actor_weights().items():
                average[name] = (1 - share) * average[name] + share * newest
        self.values = values | {"Q": scales.value_offset + scales.reward_unit * values["Q"]}

    def actor(self, head: int) -> Ensemble:
        """A head's newest actor alone, which is all that collection needs."""
        if head not in self._actors:
            weights = self._finite(self._heads[head].actor_weights())
            self._actors[head] = Ensemble([Member(self.scales.normaliser, weights)])
        return self._actors[head]

    def inherit(self, members: Sequence[Member]) -> None:
        """Start each head from one of these, in turn, with the statistics of the first."""
        self.scales.inherit(members[0].normaliser, members[0].step)
        for head, member in zip(self._heads, itertools.cycle(members)):
            head.adopt(member.actor, member.critic)
        self._averages = [head.actor_weights() for head in self._heads]
        self.inherited = True

    def snapshot(self, step: int) -> Ensemble:
        """Each head's averaged actor, and its critic."""
        members = [
            Member(self.scales.normaliser, self._finite(dict(actor)), self._critic(head), step)
            for head, actor in zip(self._heads, self._averages, strict=True)
        ]
        return Ensemble(members, self._config.run.vote)

    def _critic(self, head: DDPG) -> Weights:
        """In the env's own reward units, which all members share."""
        critic = head.critic_weights()
        if self.inherited:
            return critic
        last = depth(critic) - 1
        critic[f"weight{last}"] *= self.scales.reward_unit
        critic[f"bias{last}"] *= self.scales.reward_unit
        critic[f"bias{last}"] += self.scales.value_offset
        return self._finite(critic)

    def state(self) -> dict[str, np.ndarray]:
        state = self.scales.state() | {"inherited": np.array(self.inherited)}
        for i, (head, average) in enumerate(zip(self._heads, self._averages, strict=True)):
            state |= {f"head{i}.{name}": array for name, array in head.state().items()}
            state |= {f"average{i}.{name}": array for name, array in average.items()}
        return self._finite(state)

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.scales.restore(state)
        self.inherited = bool(state.get("inherited", False))
        for i, head in enumerate(self._heads):
            head.restore(under(f"head{i}", state))
            self._averages[i] = under(f"average{i}", state)

    def _finite(self, arrays: dict[str, Any]) -> dict[str, np.ndarray]:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged()
        return arrays

    def _diverged(self) -> Diverged:
        return Diverged(
            f"The learner diverged by update {self.updates}: its numbers are no longer finite. "
            "The last good checkpoint is kept. Resume with a lower --critic-lr and --actor-lr."
        )
