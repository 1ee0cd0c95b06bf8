"""Learning: feeds the learner's heads from one memory, and takes snapshots of them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from competitor.config.settings import Config
from competitor.errors import Diverged, SettingsError
from competitor.learners.learner import Learner, View
from competitor.memory.replay import Feed
from competitor.memory.scales import Scales
from competitor.memory.symmetry import Symmetry
from competitor.policy.ace import Ensemble, Member, under
from competitor.policy.network import Weights, depth
from competitor.policy.normaliser import Normaliser
from competitor.policy.pipeline import Pipeline
from envfarm.envs.views import task_count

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
        self.config = config
        self.scales = Scales(features, config)
        self.feed = Feed(config, pipeline, self.scales, rng, symmetry)
        self.memory = self.feed.memory
        self.values: dict[str, float] = {}  # the last update's, for the curves
        picture = pipeline.pixels.shape if pipeline.pixels else None
        self._view = view = View(pipeline.window, picture, task_count(pipeline.layout))
        build = config.algorithm.load()
        self._heads: list[Learner] = [
            build(config.learner, features * pipeline.window, actions, seed, s.device, view)
            for seed in np.random.SeedSequence(s.seed).generate_state(s.heads).tolist()
        ]
        self._averages = [head.actor_weights() for head in self._heads]
        self._actors: dict[int, Ensemble] = {}  # since the last update
        self.inherited = False  # and not yet updated: the critics are in the env's reward units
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
        for count in [updates] if self.feed.replays else [1] * updates:
            self._learn(count)

    def _learn(self, updates: int) -> None:
        scales = self.scales
        self._actors.clear()
        if self.inherited and self.config.algorithm.values:  # the warm-up has shown the units
            for head in self._heads:
                head.rescale_values(
                    1 / scales.reward_unit, -scales.value_offset / scales.reward_unit
                )
        self.inherited = False
        for head, average in zip(self._heads, self._averages, strict=True):
            batches, extras = self.feed.take(updates, head.wants_between)
            values = head.learn(batches, self._rng, extras)
            if not all(map(math.isfinite, values.values())):
                raise self._diverged()
            self.feed.judge(head.errors)
            if averaging := self.config.run.averaging:
                share = updates / max(min(averaging, head.updates * MOST_AVERAGED), updates)
                for name, newest in head.actor_weights().items():
                    average[name] = (1 - share) * average[name] + share * newest
        if values:
            self.values = values | {"Q": scales.value_offset + scales.reward_unit * values["Q"]}

    def actor(self, head: int) -> Ensemble:
        """A head's newest actor, without the critic, which collection does not need."""
        if head not in self._actors:
            learner = self._heads[head]
            parts = learner.parts() | {"actor": learner.actor_weights(), "critic": {}}
            self._actors[head] = Ensemble([self._member(parts, 0)])
        return self._actors[head]

    def inherit(self, members: Sequence[Member]) -> None:
        """Start each head from one of these, in turn, with the statistics of the first."""
        first = members[0]
        mean, scale = first.normaliser
        if first.shared:  # whose tasks may have been others
            old, new = len(first.actor["weight0"]), self._view.tasks
            mean, scale = np.append(mean[:-old], [0] * new), np.append(scale[:-old], [1] * new)
        self.scales.inherit(Normaliser(mean, scale), first.step)
        for head, member in zip(self._heads, itertools.cycle(members)):
            head.adopt(member)
        self._averages = [head.actor_weights() for head in self._heads]
        self.inherited = True

    def snapshot(self, step: int) -> Ensemble:
        """Each head's averaged actor and all else, with values in the env's own reward units."""
        members, valuer = [], self.config.algorithm.values
        for head, actor in zip(self._heads, self._actors_to_keep(), strict=True):
            parts = head.parts() | {"actor": dict(actor)}
            if valuer and not self.inherited:
                weights, unit = parts[valuer], self.scales.reward_unit
                weight, bias = (f"{kind}{depth(weights) - 1}" for kind in ("weight", "bias"))
                weights[weight] = weights[weight] * unit
                weights[bias] = weights[bias] * unit + self.scales.value_offset
            members.append(self._member(parts, step))
        return Ensemble(members, self.config.run.vote)

    def _actors_to_keep(self) -> list[Weights]:
        if self.config.run.averaging:
            return self._averages
        return [head.actor_weights() for head in self._heads]

    def _member(self, parts: dict[str, Weights], step: int) -> Member:
        finite = {name: self._finite(weights) for name, weights in parts.items()}
        return Member(self.scales.normaliser, step=step, **finite)

    def state(self) -> dict[str, np.ndarray]:
        state = self.scales.state() | self.feed.state() | {"inherited": np.array(self.inherited)}
        for i, (head, average) in enumerate(zip(self._heads, self._actors_to_keep(), strict=True)):
            state |= {f"head{i}.{name}": array for name, array in head.state().items()}
            state |= {f"average{i}.{name}": array for name, array in average.items()}
        return self._finite(state)

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.scales.restore(state)
        self.feed.restore(state)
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
            "The last good checkpoint is kept. Resume with a lower --critic-lr or --actor-lr."
        )
